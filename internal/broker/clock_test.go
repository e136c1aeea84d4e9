package broker

import (
	"testing"
	"time"
	"unsafe"
)

// stepped is a reading taken just after the wall clock has jumped. Package time has no way to make one, so this puts
// the old monotonic reading, which is a Time's second word, into a later Time.
func stepped(t *testing.T, before time.Time, step time.Duration) time.Time {
	after := before.Add(step)
	(*[2]int64)(unsafe.Pointer(&after))[1] = (*[2]int64)(unsafe.Pointer(&before))[1]
	if after.Sub(before) != 0 || after.Round(0).Sub(before.Round(0)) != step {
		t.Skip("this Go lays out a Time in another way")
	}
	return after
}

func TestAForwardStepOfTheClockDoesNotCountTowardsAQueuesExpiry(t *testing.T) {
	r, now := newSimRig(t, Options{}), time.Now()
	r.stop()
	r.options.Now = func() time.Time { return now }
	r.start()
	r.connect(DefaultVHost).declareQueue("q", simArgs("x-expires", 1000))
	r.rest()
	now = now.Add(500 * time.Millisecond)
	r.rest()
	now = stepped(t, now, time.Hour)
	r.rest()
	now = now.Add(499 * time.Millisecond)
	if r.rest(); r.queue("q") == nil {
		t.Fatal("the queue has expired")
	}
	now = now.Add(2 * time.Millisecond)
	if r.rest(); r.queue("q") != nil {
		t.Fatal("the queue has not expired")
	}
}
