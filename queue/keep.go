package queue

import "github.com/duemq/duemq/internal/message"

// Keep adds a message at the tail of a queue that holds it on another broker's behalf. Its expiration and its priority
// are for that broker to act on, and count for nothing here. m is copied.
func (q *Queue) Keep(m *message.Message) {
	q.set.bodies.Retain(m)
	q.level(0).append(m, unset)
}
