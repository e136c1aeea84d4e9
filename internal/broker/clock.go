package broker

import "time"

// leastStep is the smallest difference between the two clocks that is taken for a step and not for drift.
const leastStep = 10 * time.Millisecond

// clock is the time of the turn that is running.
type clock struct {
	now   int64 // rounded down to the millisecond
	stamp int64 // rounded up

	wall   time.Time
	uptime time.Duration
}

// setTime also tells the queues how much further the wall clock has gone than the monotonic one since the last turn.
func (c *core) setTime(wall time.Time, uptime time.Duration) {
	wall = wall.Round(0)
	if step := wall.Sub(c.wall) - (uptime - c.uptime); step >= leastStep && !c.wall.IsZero() {
		c.queues.Skip(step.Milliseconds())
	}
	c.clock = clock{now: wall.UnixMilli(), stamp: ceilMs(wall), wall: wall, uptime: uptime}
	c.queues.SetTime(c.now, c.stamp)
}

// ceilMs rounds a time up to the millisecond, and to the start of 1970, before which the wheel has no keys.
func ceilMs(t time.Time) int64 { return max(0, t.Add(time.Millisecond-1).UnixMilli()) }

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
