package exchange

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/wire"
)

const hashedKeys = 6000

// spread binds queues given as "name=weight", and returns each key's queue.
func spread(t *testing.T, bindings ...string) []string {
	v := newVhost(t)
	v.declare("ring", ConsistentHash)
	for _, b := range bindings {
		queue, weight, _ := strings.Cut(b, "=")
		v.bind("ring", queue, weight)
	}
	queues := make([]string, hashedKeys)
	for key := range queues {
		queues[key] = v.send("ring", "order-"+strconv.Itoa(key))
	}
	return queues
}

func expectShare(t *testing.T, queues []string, queue string, want float64) {
	t.Helper()
	if got := float64(strings.Count(strings.Join(queues, ""), queue)) / hashedKeys; math.Abs(got-want) > 0.02 {
		t.Errorf("%s has %.3f of the keys, want %.3f", queue, got, want)
	}
}

func TestKeysAreSharedByWeight(t *testing.T) {
	queues := spread(t, "a=1", "b=2", "c=7")
	expectShare(t, queues, "a", 0.1)
	expectShare(t, queues, "b", 0.2)
	expectShare(t, queues, "c", 0.7)
	expectShare(t, spread(t, "a=9000000000000000000", "b=3000000000000000000"), "a", 0.75)
}

func TestTheOrderOfBindingDoesNotMoveAKey(t *testing.T) {
	expect(t, "same", strings.Join(spread(t, "a=1", "a=5", "b=2", "c=3"), "") == strings.Join(spread(t, "c=3", "b=2", "a=5", "a=1"), ""), true)
}

func TestKeysKeepTheirQueuesAcrossVersions(t *testing.T) {
	expect(t, "queues", strings.Join(spread(t, "a=1", "b=2", "c=3")[:24], ""), "bcccacaccacccabaccccbbaa")
}

func TestAJoiningQueueTakesOnlyItsOwnShare(t *testing.T) {
	before, after := spread(t, "a=1", "b=1", "c=1"), spread(t, "a=1", "b=1", "c=1", "d=1")
	expectShare(t, after, "d", 0.25)
	for key := range before {
		if after[key] != before[key] && after[key] != "d" {
			t.Fatalf("key %d moved from %s to %s", key, before[key], after[key])
		}
	}
}

func TestAHeaderOrAPropertyIsHashedInPlaceOfTheKey(t *testing.T) {
	for name, c := range map[string]struct {
		arg    string
		fields func(n int) wire.Fields
	}{
		"user": {"hash-header", func(n int) wire.Fields {
			return wire.Fields{Headers: table("user", wire.Int64(int64(n))), Present: wire.HasHeaders}
		}},
		"message_id": {"hash-property", func(n int) wire.Fields {
			return wire.Fields{MessageID: []byte{byte(n)}, Present: wire.HasMessageID}
		}},
		"correlation_id": {"hash-property", func(n int) wire.Fields {
			return wire.Fields{CorrelationID: []byte{byte(n)}, Present: wire.HasCorrelationID}
		}},
		"timestamp": {"hash-property", func(n int) wire.Fields {
			return wire.Fields{Timestamp: uint64(n), Present: wire.HasTimestamp}
		}},
	} {
		v := newVhost(t)
		v.declare("ring", ConsistentHash, c.arg, name)
		v.bind("ring", "a", "1")
		v.bind("ring", "b", "1")
		used := map[string]bool{}
		for n := range 30 {
			fields := c.fields(n)
			m := &message.Message{Properties: fields.Append(nil)}
			queue := v.route("ring", m, false)
			used[queue] = true
			m.RoutingKey = []byte{byte(n)}
			expect(t, name+" with another key", v.route("ring", m, false), queue)
		}
		expect(t, name+" uses both", used["a"] && used["b"] && len(used) == 2, true)
		expect(t, name+" absent", len(v.send("ring", "")), 1)
	}
}
