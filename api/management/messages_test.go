package management_test

import (
	"strings"
	"testing"
	"time"
)

const publishToDefault = "POST /exchanges/%2F/amq.default/publish"

func TestAMessageComesBackAsItWasPublished(t *testing.T) {
	c := start(t)
	c.declare("q")
	const properties = `{"content_type":"a/b","delivery_mode":2,"priority":0,"timestamp":1700000000,"user_id":"guest","expiration":"60000",
		"headers":{"n":-7,"f":1.5,"list":[true,"x"],"table":{"k":"é"}}}`
	c.do(publishToDefault, `{"routing_key":"q","payload":"/wAB","payload_encoding":"base64","properties":`+properties+`}`).equals(`{"routed":true}`)
	c.fill("q", "hello")
	c.do("POST /queues/%2F/q/get", `{"count":"1","encoding":"auto","ackmode":"ack_requeue_false"}`).equals(`[{"exchange":"","routing_key":"q",
		"redelivered":false,"message_count":1,"payload":"/wAB","payload_bytes":3,"payload_encoding":"base64","properties":` + properties + `}]`)
	c.do("POST /queues/%2F/q/get", `{"count":9,"encoding":"auto","ackmode":"ack_requeue_false","truncate":2}`).has(
		`[{"payload":"he","payload_bytes":5,"payload_encoding":"string"}]`)
}

func TestEachAckModeLeavesTheMessagesWhereItSays(t *testing.T) {
	c := start(t)
	c.declare("dead")
	c.do("PUT /queues/%2F/q", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`).is(201)
	c.fill("q", "1", "2")
	c.take("q", "ack_requeue_true").has(`[{"payload":"1","redelivered":false},{"payload":"2"}]`)
	c.take("q", "reject_requeue_true").has(`[{"payload":"1","redelivered":true},{"payload":"2"}]`)
	c.take("q", "reject_requeue_false").has(`[{"payload":"1"},{"payload":"2"}]`)
	c.take("dead", "ack_requeue_false").has(`[{"properties":{"headers":{"x-death":[{"reason":"rejected"}]}}},{"payload":"2"}]`)
	c.get("/queues").has(`[{"messages":0},{"messages":0}]`)
	c.take("q", "ack_requeue_true").equals(`[]`)
	c.take("q", "keep").says(400, "ackmode")
	c.take("nothing", "ack_requeue_true").says(404, "no queue")
}

func TestAPublishWithADelayWaitsInItsExchange(t *testing.T) {
	c := start(t)
	c.declare("q")
	c.do("PUT /exchanges/%2F/later", `{"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`).is(201)
	c.do("POST /bindings/%2F/e/later/q/q", "").is(201)
	publish := func(delay string) response {
		return c.do("POST /exchanges/%2F/later/publish", `{"routing_key":"","payload":"x","payload_encoding":"string","properties":{"headers":{"x-delay":`+delay+`}}}`)
	}
	publish(`"soon"`).says(400, "x-delay")
	publish("60000").equals(`{"routed":true}`)
	c.pass(time.Minute - time.Millisecond)
	c.get("/exchanges/%2F/later").has(`{"messages_delayed":1}`)
	c.get("/overview").has(`{"messages_delayed":1,"queue_totals":{"messages":0}}`)
	c.pass(time.Millisecond)
	c.get("/exchanges/%2F/later").has(`{"messages_delayed":0}`)
	c.take("q", "ack_requeue_false").has(`[{"properties":{"headers":{"x-delay":-60000}}}]`)
}

func TestAPublishThatNoQueueTakesSaysSo(t *testing.T) {
	c := start(t)
	c.do("PUT /queues/%2F/full", `{"arguments":{"x-max-length":0,"x-overflow":"reject-publish"}}`).is(201)
	c.do(publishToDefault, `{"routing_key":"nothing","payload":"","payload_encoding":"string"}`).equals(`{"routed":false}`)
	c.do("POST /exchanges/%2F/nothing/publish", `{"routing_key":"","payload":"","payload_encoding":"string"}`).says(404, "no exchange")
	const plain = `"routing_key":"full","payload":"","payload_encoding":"string"`
	for fields, reason := range map[string]string{
		plain: "queue limits",
		`"payload":"","payload_encoding":"string"`:                                       "routing_key",
		`"routing_key":"","payload":"*","payload_encoding":"base64"`:                     "base64",
		`"routing_key":"","payload":""`:                                                  "payload_encoding",
		plain + `,"properties":{"priority":256}`:                                         "priority",
		plain + `,"properties":{"expiration":5}`:                                         "expiration",
		plain + `,"properties":{"user_id":"ann"}`:                                        "user_id",
		plain + `,"properties":{"headers":{"h":"` + strings.Repeat("x", 128<<10) + `"}}`: "one AMQP frame",
	} {
		c.do(publishToDefault, "{"+fields+"}").says(400, reason)
	}
}
