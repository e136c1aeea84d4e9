package management_test

import (
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestAQueueIsDeclaredCheckedPurgedAndDeleted(t *testing.T) {
	c := start(t)
	const declaration = `{"durable":true,"arguments":{"x-max-length":5}}`
	c.do("PUT /queues/%2F/q", declaration).is(201)
	c.do("PUT /queues/%2F/q", `{"durable":"true","auto_delete":"false","arguments":{"x-max-length":5}}`).is(204)
	c.do("PUT /queues/%2F/q", `{"durable":true}`).says(400, "inequivalent arg 'x-max-length'")
	c.fill("q", "abc", "de")
	c.get("/queues/%2F/q").has(`{"name":"q","vhost":"/","type":"classic","durable":true,"auto_delete":false,"exclusive":false,
		"arguments":{"x-max-length":5},"messages":2,"messages_ready":2,"messages_unacknowledged":0,"message_bytes":5,
		"consumers":0,"consumer_details":[],"policy":null,"effective_policy_definition":{}}`)
	c.do("DELETE /queues/%2F/q?if-empty=true", "").says(400, "not empty")
	c.do("DELETE /queues/%2F/q/contents", "").is(204)
	c.do("DELETE /queues/%2F/q?if-empty=true", "").is(204)
	for _, route := range []string{"GET /queues/%2F/q", "DELETE /queues/%2F/q", "DELETE /queues/%2F/q/contents", "GET /queues/nowhere"} {
		c.do(route, "").is(404).equals(`{"error":"Object Not Found","reason":"Not Found"}`)
	}
}

func TestABadDeclarationIsRefusedWithItsCause(t *testing.T) {
	c := start(t)
	c.do("PUT /queues/%2F/q", `{"arguments":{"x-message-ttl":"soon"}}`).says(400, "x-message-ttl")
	c.do("PUT /queues/%2F/q", `{"exclusive":true}`).says(400, "only over AMQP")
	c.do("PUT /queues/%2F/q", `{"durable":"yes"}`).says(400, "true or false")
	c.do("PUT /queues/%2F/q", `{"durable":`).is(400)
	c.do("PUT /queues/%2F/q", strings.Repeat(" ", 1<<20+1)).says(400, "size limit")
	c.do("PUT /queues/%2F/"+strings.Repeat("q", 256), "").says(400, "255 bytes")
	c.do("PUT /queues/%2F/amq.q", "").says(401, "reserved prefix")
	c.do("PUT /queues/nowhere/q", "").says(404, "vhost nowhere")
	c.do("PUT /exchanges/%2F/x", `{"type":"round"}`).says(400, "unknown exchange type")
	c.do("DELETE /exchanges/%2F/amq.default", "").is(401)
	c.get("/queues").equals(`[]`)
}

func TestAnyNameSurvivesItsPath(t *testing.T) {
	c := start(t)
	for _, name := range []string{"a/b", "100%", "%2F", "a b+c", "é?#", "detailed"} {
		path := "/queues/%2f/" + url.PathEscape(name)
		c.do("PUT "+path, "").is(201)
		c.get(path + "/").has(`{"name":"` + name + `"}`)
	}
	c.do("HEAD /queues/%2F/100%25", "").is(200)
	c.get("/exchanges/%2F/amq.default").has(`{"name":"","type":"direct"}`)
	c.do("POST /exchanges/%2F//publish", `{"routing_key":"a/b","payload":"","payload_encoding":"string"}`).equals(`{"routed":true}`)
	if allow := c.do("POST /queues/%2F/q", "").is(405).Header().Get("Allow"); allow != "GET, PUT, DELETE" {
		t.Errorf("allowed: %q", allow)
	}
}

func TestABindingIsFoundAndDeletedAtItsLocation(t *testing.T) {
	c := start(t)
	c.declare("q")
	const between = "/bindings/%2F/e/amq.topic/q/"
	for _, body := range []string{`{}`, `{"routing_key":"~"}`, `{"routing_key":"a/b.# +"}`, `{"routing_key":"k","arguments":{"n":1,"a":[2]}}`, `{"routing_key":"k"}`} {
		location := c.do("POST "+between+"q", body).is(201).Header().Get("Location")
		c.get(between + location).has(body)
		c.get("/queues/%2F/q/bindings").has(`[{"source":"","routing_key":"q","properties_key":"q"},` + body + `]`)
		c.do("DELETE "+between+location, "").is(204)
		c.do("DELETE "+between+location, "").is(404)
	}
	c.do("POST "+between+"q", `{"routing_key":"a.#"}`).is(201)
	c.get(between + "q").has(`[{"properties_key":"a.%23","destination_type":"queue"}]`)
	c.do("DELETE "+between+"q/a.%23", "").is(204)
	c.do("POST "+between+"nothing", `{}`).says(404, "no queue 'nothing'")
}

func TestBindingsAreListedByEitherEnd(t *testing.T) {
	c := start(t)
	c.declare("x")
	c.do("PUT /exchanges/%2F/x", `{"type":"fanout"}`).is(201)
	for _, ends := range []string{"amq.direct/e/x", "amq.direct/q/x", "x/q/x"} {
		c.do("POST /bindings/%2F/e/"+ends, "").is(201)
	}
	c.get("/bindings").has(`[{"source":""},{"destination_type":"exchange"},{"source":"amq.direct"},{"source":"x"}]`)
	c.get("/exchanges/%2F/x/bindings/source").has(`[{"source":"x"}]`)
	c.get("/exchanges/%2F/x/bindings/destination").has(`[{"source":"amq.direct","destination_type":"exchange"}]`)
	c.get("/exchanges/%2F/amq.default/bindings/source").has(`[{"source":"","destination":"x"}]`)
	c.get("/bindings/%2F/e/amq.direct/q/x").has(`[{"source":"amq.direct","destination_type":"queue"}]`)
	c.do("DELETE /exchanges/%2F/x?if-unused=true", "").says(400, "in use")
}

func TestAPolicyShowsOnTheQueuesThatItReaches(t *testing.T) {
	c := start(t)
	c.declare("in", "out")
	const policy = `{"pattern":"^in","apply-to":"all","priority":3,"definition":{"max-length":1}}`
	c.do("PUT /policies/%2F/p", policy).is(201)
	c.do("PUT /policies/%2F/p", policy).is(204)
	c.get("/policies/%2F/p").has(policy)
	c.get("/queues?columns=policy,effective_policy_definition").equals(
		`[{"policy":"p","effective_policy_definition":{"max-length":1}},{"effective_policy_definition":{}}]`)
	c.do("PUT /policies/%2F/all", `{"definition":{"max-length":1}}`).says(400, "pattern")
	c.do("DELETE /policies/%2F/p", "").is(204)
	c.get("/policies").equals(`[]`)
}

func TestListsArePagedFilteredSortedAndCut(t *testing.T) {
	c := start(t)
	c.declare("a.1", "a.2", "A.3", "ax4", "b")
	c.fill("a.2", "x", "x")
	c.fill("b", "x")
	c.get("/queues?page=2&page_size=2&name=a.&columns=name").equals(
		`{"filtered_count":3,"item_count":1,"page":2,"page_count":2,"page_size":2,"total_count":5,"items":[{"name":"a.2"}]}`)
	c.get("/queues?page=1&name=a.[14]|^b&use_regex=true&sort_reverse=true").has(`{"items":[{"name":"b"},{"name":"ax4"},{"name":"a.1"}]}`)
	c.get("/queues/%2F?page=1&page_size=2&sort=message_stats.publish&sort_reverse=true&columns=name,message_stats.publish").has(
		`{"total_count":5,"items":[{"name":"a.2","message_stats":{"publish":2,"ack":null}},{"name":"b","vhost":null}]}`)
	c.get("/queues/%2F/b?columns=messages,message_stats.ack_details,message_stats.ack_details.none").equals(
		`{"messages":1,"message_stats":{"ack_details":{"rate":0}}}`)
	c.get("/queues?page=1&name=none").has(`{"item_count":0,"page_count":0,"items":[]}`)
	c.get("/queues?page=9").says(400, "out of range")
	c.get("/queues?page=1&page_size=501").says(400, "500")
	c.get("/queues?page=0").is(400)
	c.get("/queues?name=(&use_regex=true").says(400, "name filter")

	c.addUser("ann", "")
	c.addUser("anton", "")
	c.get("/users?page=1&page_size=1&name=AN&sort=name&sort_reverse=true").has(`{"filtered_count":2,"total_count":3,"items":[{"name":"anton"}]}`)
}

func TestRatesAreMeasuredAndFallToZero(t *testing.T) {
	c := start(t)
	c.declare("q")
	c.fill("q", strings.Split("abcdefghij", "")...)
	c.take("q", "ack_requeue_true").is(200)
	c.take("q", "ack_requeue_false").is(200)
	c.pass(5 * time.Second)
	const busy = `{"message_stats":{"publish":10,"publish_details":{"rate":2},"deliver_get":20,"deliver_get_details":{"rate":4},"redeliver":10,"ack":10}}`
	for _, path := range []string{"/queues/%2F/q", "/vhosts/%2F", "/overview"} {
		c.get(path).has(busy)
	}
	c.pass(5 * time.Second)
	for _, path := range []string{"/queues/%2F/q", "/vhosts/%2F", "/overview"} {
		c.get(path).has(`{"message_stats":{"publish":10,"publish_details":{"rate":0}}}`)
	}
}
