package rest_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// fill schedules a, b, c and d, due in that order.
func (c *client) fill() {
	c.send("POST /v1/messages/batch", batch(
		`{"exchange":"","routing_key":"jobs","body":"d","deliver_at":"2090-01-04T00:00:00Z"}`,
		order(`"body":"b","key":"k 1/é","deliver_at":"2090-01-02T00:00:00Z"`),
		`{"exchange":"orders","body":"c","deliver_at":"2090-01-03T00:00:00Z"}`,
	)).expect(201)
	c.publish("orders", amqp.Publishing{Body: []byte("a"), Headers: amqp.Table{"x-delay": 3_600_000}})
}

func TestAListingIsFilteredAndPagedInDueOrder(t *testing.T) {
	c := start(t)
	c.send("GET /v1/messages", "").has(`{"messages":[],"next_cursor":null}`)
	c.fill()
	for query, want := range map[string]string{
		"": "a b c d", "limit=1": "a b c d", "vhost=%2F&limit=3": "a b c d", "exchange=orders": "a b c", "exchange=": "d",
		"exchange=amq.default": "d", "routing_key=late": "a b", "routing_key=": "c", "key=k+1/%C3%A9": "b", "key=none": "",
		"from=2090-01-02T02:00:00+02:00&to=2090-01-04%2000:00:00Z": "b c", "to=0001-01-01T00:00:00Z": "",
	} {
		c.equal(query, c.bodies(query), want)
	}
	c.equal("page size", len(decode[page](c.send("GET /v1/messages?limit=3", "")).Messages), 3)
	for query, word := range map[string]string{
		"limit=0": "limit", "limit=10001": "limit", "limit=ten": "limit", "cursor=x": "cursor", "from=2090-01-01T00:00:00": "from: ",
		"exchnge=orders": "exchnge: unknown query parameter", "key=a&key=b": "key: duplicate",
	} {
		c.send("GET /v1/messages?"+query, "").refused(422, word)
	}
	c.send("GET /v1/messages?vhost=other", "").refused(404, "other")
}

func TestABulkCancelTakesOnlyWhatADeliberateFilterNames(t *testing.T) {
	c := start(t)
	c.fill()
	for _, query := range []string{
		"", "vhost=/", "key=", "exchange=", "routing_key=", "exchange=&routing_key=", "exchange=orders&key=", "from=",
		"exchange=orders&vhost=", "exchange=orders&kee=k", "exchange=orders&limit=1", "exchange=orders&to=soon",
	} {
		c.send("DELETE /v1/messages?"+query, "").refused(422)
	}
	c.send("DELETE /v1/messages?exchange=orders&key=a;b", "").refused(400, "query")
	c.send("DELETE /v1/messages?exchange=orders&key=100%", "").refused(400, "query")
	c.send("DELETE /v1/messages?exchange=orders", `{"key":"k"}`).refused(422, "takes no body")
	c.equal("pending", c.bodies(""), "a b c d")

	c.send("DELETE /v1/messages?exchange=orders&key=k+1/%C3%A9", "").has(`{"cancelled":1}`)
	c.send("DELETE /v1/messages?exchange=amq.default", "").has(`{"cancelled":1}`)
	c.equal("pending", c.bodies(""), "a c")
}

func TestAMessageKeepsItsIDWhenMovedAndArrivesWhenFired(t *testing.T) {
	c := start(t)
	id := c.schedule(order(`"delay":"1h","body":"x","key":"k"`)).ID
	path := " /v1/messages/" + strings.ToLower(id)
	moved := `{"id":"` + id + `","vhost":"/","exchange":"orders","key":"k","body":"x","deliver_at":"2090-01-01T00:00:00.000Z"}`
	c.send("PATCH"+path, `{"deliver_at":"2090-01-01T00:00:00Z"}`).expect(200).has(moved)
	c.send("PATCH"+path, `{}`).refused(422, "delay")
	c.send("PATCH"+path, `{"delay":1,"body":"y"}`).refused(422, "body: unknown field")
	c.send("GET"+path, "").expect(200).has(moved)
	c.send("POST"+path+"/fire", "{}").expect(200).has(`{"id":"` + id + `"}`)
	c.equal("body", string(c.receive().Body), "x")

	c.send("DELETE"+path, "").refused(404, "fired")
	c.send("GET"+path, "").refused(404)
	c.send("PATCH"+path, `{"delay":1}`).refused(404)
	c.send("POST"+path+"/fire", "").refused(404)
	c.send("GET /v1/messages/order-123", "").refused(404, "ULID")
}

func TestACancelledMessageIsGone(t *testing.T) {
	c := start(t)
	route := "DELETE /v1/messages/" + c.schedule(order(`"delay":"1h"`)).ID
	c.send(route, "").expect(204)
	c.send(route, "").refused(404, "cancelled")
	c.nothingStored()
}

func TestParkedMessagesAreListedReplayedAndDiscarded(t *testing.T) {
	c := start(t)
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		c.schedule(`{"exchange":"orders","delay":0,"routing_key":"` + key + `","body":"` + key + `"}`)
	}
	c.drain()
	parked := decode[page](c.send("GET /v1/parked?exchange=orders&reason=no_route", "").expect(200)).Messages
	if len(parked) != 5 {
		t.Fatalf("parked: %v", parked)
	}
	first := " /v1/parked/" + parked[0].ID
	c.send("GET"+first, "").has(`{"body":"a","reason":"no_route","explanation":"…","parked_at":"2…"}`)
	c.send("GET /v1/parked?limit=1", "").has(`{"messages":[{"body":"a"}],"next_cursor":"…"}`)
	c.send("GET /v1/parked?reason=cycle", "").has(`{"messages":[],"next_cursor":null}`)
	c.send("GET /v1/parked?reason=lost", "").refused(422, "reason", "no_route")

	c.send("POST"+first+"/replay", "").refused(409, "binding")
	c.bind("a")
	c.bind("b")
	c.send("POST"+first+"/replay", "").expect(204)
	c.send("GET"+first, "").refused(404)
	c.send("POST /v1/parked/replay?exchange=orders", "").has(`{"replayed":1,"still_parked":3}`)
	c.equal("arrived", string(c.receive().Body)+string(c.receive().Body), "ab")

	c.send("DELETE /v1/parked/"+parked[2].ID, "").expect(204)
	for _, query := range []string{"", "exchange=", "vhost=/&reason=", "why=no_route"} {
		c.send("DELETE /v1/parked?"+query, "").refused(422)
	}
	c.send("DELETE /v1/parked?vhost=/", "").has(`{"discarded":2}`)
	c.nothingStored()
}

func TestARecurringScheduleIsMadePausedResumedAndDeleted(t *testing.T) {
	c := start(t)
	const path = " /v1/schedules/eu%2Freport"
	c.send("GET /v1/schedules", "").has(`{"schedules":[]}`)
	c.send("PUT"+path, order(`"cron":"0 9 1 1 *","timezone":"Asia/Tokyo","body":"x"`)).expect(201).
		has(`{"name":"eu/report","vhost":"/","cron":"0 9 1 1 *","timezone":"Asia/Tokyo","paused":false}`)
	runs := decode[struct {
		Next []string `json:"next_runs"`
	}](c.send("GET"+path, "").expect(200)).Next
	c.equal("the first run", runs[0][4:], "-01-01T00:00:00.000Z")
	c.send("POST"+path+"/pause", "").has(`{"paused":true,"next_runs":[]}`)
	c.send("PUT"+path, order(`"every":"100ms","body":"tick"`)).expect(200).has(`{"every":"100ms","paused":true}`)
	c.send("POST"+path+"/resume", "").has(`{"paused":false}`)
	c.equal("body", string(c.receive().Body), "tick")
	c.send("GET /v1/schedules", "").has(`{"schedules":[{"name":"eu/report","body":"tick"}]}`)
	c.send("DELETE"+path, "").expect(204)
	for _, route := range []string{"GET" + path, "DELETE" + path, "POST" + path + "/pause", "POST" + path + "/resume"} {
		c.send(route, "").refused(404, "eu/report")
	}

	for fields, word := range map[string]string{
		`"body":1`: "cron", `"cron":"soon"`: "cron", `"cron":"@daily","every":"1h"`: "every", `"every":0`: "every",
		`"every":"P1M"`: "every", `"cron":"@daily","timezone":"Mars/Olympus"`: "Mars/Olympus", `"delay":1`: "unknown field",
		`"cron":", * * * *"`: "no value", `"cron":"@daily","timezone":"localtime"`: "localtime",
		`"cron":"` + strings.Repeat("1,", 600) + `1 * * * *"`: "longer",
	} {
		c.send("PUT"+path, order(fields)).refused(422, word)
	}
	c.send("PUT"+path, `{"exchange":"nowhere","every":"1h"}`).refused(404, "nowhere")
	c.send("PUT"+path+strings.Repeat("x", 250), order(`"every":"1h"`)).refused(422, "name")
	c.send("GET /v1/schedules", "").has(`{"schedules":[]}`)
}

func TestStatsCountByExchangeAndOverTime(t *testing.T) {
	c := start(t)
	c.fill()
	c.send("GET /v1/stats?span=0", "").has(`{"pending":4,"overdue":0,"parked":0,"timeline":[],"parking":{"bytes":0,"evicted":0,"alarm":false},
		"exchanges":[{"vhost":"/","exchange":"","pending":1},{"exchange":"orders","pending":3,"overdue":0,"parked":0}]}`)
	soon := 0
	answer := c.send("GET /v1/stats?vhost=/&exchange=orders&span=7d", "").has(`{"pending":3}`)
	for _, bar := range decode[struct{ Timeline []struct{ Count int } }](answer).Timeline {
		soon += bar.Count
	}
	c.equal("due within a week", soon, 1)
	c.send("GET /v1/stats?span=long", "").refused(422, "span")
	c.send("GET /v1/stats?span=1000d", "").refused(422, "span")
}
