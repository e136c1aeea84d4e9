package console

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/phrase"
	"github.com/duemq/duemq/internal/when"
)

// moment is a time on a page. The script writes it again, in the browser's zone or as a countdown.
type moment struct {
	At   time.Time
	Form string
}

// layouts has the forms of a moment, besides "relative". console.js has the same.
var layouts = map[string]string{
	"clock":   "15:04",
	"seconds": "15:04:05",
	"minute":  "2006-01-02 15:04",
	"second":  time.DateTime,
	"exact":   "2006-01-02 15:04:05.000",
}

func (m moment) String() string {
	if layout, ok := layouts[m.Form]; ok {
		return m.At.UTC().Format(layout)
	}
	switch ahead := time.Until(m.At); {
	case ahead.Abs() < time.Second:
		return "now"
	case ahead > 0:
		return "in " + phrase.Span(ahead.Truncate(time.Second), 2)
	default:
		return phrase.Span(-ahead.Truncate(time.Second), 2) + " ago"
	}
}

// Stamp is the time as it goes into a link.
func (m moment) Stamp() string { return stamp(m.At) }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

const day = 24 * time.Hour

// startsAsDate tells a time from a delay.
var startsAsDate = regexp.MustCompile(`^\d+[-/]\d|^\d+\.\d+\.\d|^\d+:\d`)

// parseWhen reads a delay or a time. A time that has no zone is in the named one.
func parseWhen(text, zone string) (broker.When, error) {
	switch {
	case text == "":
		return broker.When{}, errors.New("give a delay such as 15m, or a time such as 2030-01-31 09:00")
	case strings.EqualFold(text, "now"):
		return broker.When{}, nil
	case startsAsDate.MatchString(text):
		at, err := parseTime(text, zone)
		return broker.When{At: at}, err
	}
	ms, err := when.ParseDelay(text)
	return broker.When{DelayMs: ms}, cmp.Or(err, when.NeedUnit(text))
}

func parseTime(text, zone string) (time.Time, error) {
	at, refused := when.ParseTime(text)
	if refused == nil {
		return at, nil
	}
	wall, err := when.ParseTime(text + "Z")
	if err != nil {
		if wall, err = when.ParseTime(text + " 00:00Z"); err != nil {
			return time.Time{}, refused
		}
	}
	location, err := time.LoadLocation(zone) // "" is UTC
	if err != nil {
		return time.Time{}, refused
	}
	return onClocksOf(location, wall)
}

// onClocksOf finds the one time at which a zone's clocks show what those of UTC show at wall.
func onClocksOf(zone *time.Location, wall time.Time) (time.Time, error) {
	offset := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	var found time.Time
	for _, near := range []time.Time{wall.Add(-day), wall.Add(day)} {
		at := wall.Add(-offset(near))
		if offset(at) != offset(near) {
			continue
		}
		if !found.IsZero() && !found.Equal(at) {
			return time.Time{}, fmt.Errorf("the clocks of %s show %s twice; add %s for the first or %s for the second",
				zone, wall.Format(layouts["minute"]), found.In(zone).Format("-07:00"), at.In(zone).Format("-07:00"))
		}
		found = at
	}
	if found.IsZero() {
		return found, fmt.Errorf("the clocks of %s skip %s", zone, wall.Format(layouts["minute"]))
	}
	return found, nil
}
