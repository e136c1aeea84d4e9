package scheduler

import (
	"cmp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/refusal"
)

// MinEvery is the shortest interval of a recurring schedule.
const MinEvery = 100 * time.Millisecond

// maxCronBytes has room for every value of every field. An expression is parsed again at each run.
const maxCronBytes = 1024

// noRun stands for the next run of a schedule that has none. It is later than any due time that is allowed.
const noRun = 1 << 47

// Rule says when a schedule recurs. NewRule makes one.
//
// When the clocks change, a cron rule that names hours runs once for each time that it names: at the first of a
// repeated time, and at the moment of the change for a skipped one. A rule for every hour follows the clock on the
// wall, so "*/15 * * * *" runs every 15 minutes throughout.
type Rule struct {
	Cron, Timezone string
	Every          time.Duration

	spec *cron.SpecSchedule // in UTC, which stands for the clock on the wall
	zone *time.Location
}

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// NewRule checks either a cron expression with its time zone, which is UTC if it is "", or an interval.
func NewRule(expression, timezone string, every time.Duration) (Rule, error) {
	r := Rule{Cron: strings.TrimSpace(expression), Timezone: strings.TrimSpace(timezone), Every: every}
	switch {
	case (r.Cron == "") == (every == 0):
		return r, refusal.New(refusal.Invalid, "a schedule takes exactly one of cron and every")
	case r.Cron != "":
		return r, r.parseCron()
	case r.Timezone != "":
		return r, refusal.New(refusal.Invalid, "timezone goes with cron, not with every")
	case every < MinEvery || every.Milliseconds() > message.MaxDelay || every%time.Millisecond != 0:
		return r, refusal.New(refusal.Invalid, "every must be whole milliseconds from %v to 100 years, not %v", MinEvery, every)
	}
	return r, nil
}

func (r *Rule) parseCron() error {
	if r.zone = findZone(cmp.Or(r.Timezone, "UTC")); r.zone == nil {
		return refusal.New(refusal.Invalid, "unknown timezone %.64q; use a name such as Europe/Berlin", r.Timezone)
	}
	if len(r.Cron) > maxCronBytes {
		return refusal.New(refusal.Invalid, "a cron of %d bytes is longer than %d", len(r.Cron), maxCronBytes)
	}
	if strings.Contains(r.Cron, "TZ=") {
		return refusal.New(refusal.Invalid, "invalid cron %q: give the time zone as timezone", r.Cron)
	}
	parsed, err := cronParser.Parse(r.Cron)
	if err != nil {
		return refusal.New(refusal.Invalid, "invalid cron %q: %v", r.Cron, err)
	}
	var ok bool
	if r.spec, ok = parsed.(*cron.SpecSchedule); !ok {
		return refusal.New(refusal.Invalid, "invalid cron %q: give an interval as every", r.Cron)
	}
	// The parser takes a lone comma for a field, and the search for a run would then try each second of five years.
	if min(r.spec.Second, r.spec.Minute, r.spec.Hour, r.spec.Dom, r.spec.Month, r.spec.Dow) == 0 {
		return refusal.New(refusal.Invalid, "invalid cron %q: a field has no value", r.Cron)
	}
	r.spec.Location = time.UTC
	return nil
}

func (r *Rule) sameAs(other *Rule) bool {
	return r.Cron == other.Cron && r.Timezone == other.Timezone && r.Every == other.Every
}

// next is the first run after both an earlier run and now, or noRun. Intervals count from the earlier run.
func (r *Rule) next(run, now int64) int64 {
	now = max(run, now)
	if every := r.Every.Milliseconds(); every > 0 {
		return now + every - (now-run)%every
	}
	if second, ok := r.nextCron(now / 1000); ok {
		return second * 1000
	}
	return noRun
}

// nextCron goes through the stretches of time in which the zone's offset is constant. Times are Unix seconds.
func (r *Rule) nextCron(after int64) (int64, bool) {
	const allHours = 1<<24 - 1
	namesHours := r.spec.Hour&allHours != allHours
	for {
		start, end := r.stretch(after + 1)
		offset := r.offset(after + 1)
		shown := after + offset
		if lastShown := start - 1 + r.offset(start-1); namesHours && (lastShown > shown || after < start) {
			// Going on from the last time that the old clock showed passes over a repeated hour, and finds a skipped one.
			shown = lastShown
		}
		wall := r.spec.Next(time.Unix(shown, 0).UTC())
		switch {
		case wall.IsZero():
			return 0, false
		case wall.Unix()-offset < end:
			return max(wall.Unix()-offset, after+1), true
		}
		after = end - 1
	}
}

func (r *Rule) offset(at int64) int64 {
	_, seconds := time.Unix(at, 0).In(r.zone).Zone()
	return int64(seconds)
}

func (r *Rule) stretch(at int64) (start, end int64) {
	from, to := time.Unix(at, 0).In(r.zone).ZoneBounds()
	switch {
	case to.IsZero():
		return from.Unix(), noRun
	case to.Unix() <= at: // as ZoneBounds has it on the last day of a leap year
		return from.Unix(), at + day
	default:
		return from.Unix(), to.Unix()
	}
}
