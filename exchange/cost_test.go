package exchange

import (
	"strconv"
	"strings"
	"testing"
)

// crowded returns exchanges with that many bindings each, and for each one a
// function that routes a message to one queue.
func crowded(t testing.TB, bindings int) (*vhost, map[string]func()) {
	v := newVhost(t)
	v.delayLevels()
	v.declare("ring", ConsistentHash)
	for i := range bindings {
		n := strconv.Itoa(i)
		v.bind("amq.direct", n, n)
		v.bind("amq.topic", n, "order."+n+".*.#")
		v.bind("amq.headers", n, "", "kind", "order", "n", n)
		if i < 16 {
			v.bind("ring", n, "1")
		}
	}
	v.bind("amq.fanout", "7", "")
	routes := map[string]func(){}
	for from, key := range map[string]string{
		"": "7", "amq.direct": "7", "amq.fanout": "", "amq.topic": "order.7.paid.eu", "amq.headers": "", "ring": "order-7",
		"level0": strings.Repeat("0.", 28) + "work",
	} {
		name, m := []byte(from), v.message(key, "kind", "order", "n", "7")
		routes[from] = func() {
			if v.Route(v.Lookup(name), m, false, &v.out); len(v.out.Queues) != 1 {
				t.Errorf("%q routed to %v", from, v.out.Queues)
			}
		}
	}
	return v, routes
}

func TestRoutingDoesNotAllocate(t *testing.T) {
	_, routes := crowded(t, 100)
	for from, route := range routes {
		expect(t, "from "+from, testing.AllocsPerRun(20, route), 0)
	}
}

func BenchmarkWith100000Bindings(b *testing.B) {
	v, routes := crowded(b, 100_000)
	for from, route := range routes {
		b.Run("Route/"+from, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				route()
			}
		})
	}
	for _, source := range []string{"amq.direct", "amq.topic", "amq.headers"} {
		b.Run("BindAndRemoveQueue/"+source, func(b *testing.B) {
			for b.Loop() {
				v.bind(source, "new", "order.new", "kind", "order", "n", "new")
				v.RemoveQueue("new")
			}
		})
	}
}
