package queue

// Queue is the queue that the consumer takes from.
func (c *Consumer) Queue() *Queue { return c.queue }
