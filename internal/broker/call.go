package broker

import (
	"context"
	"errors"
)

// errAgain is what a call returns to be run again in a later turn, once it has used up this one's allowance.
var errAgain = errors.New("more to do")

// call is one operation that a goroutine waits for.
type call struct {
	run  func(*core) error
	err  error
	done chan struct{}
}

// do runs an operation on the loop, and returns once all that it wrote or saw is on disk. If ctx ends first, the
// operation still runs, so its results must not be read.
func (b *Broker) do(ctx context.Context, run func(*core) error) error {
	c := &call{run: run, done: make(chan struct{})}
	b.send(arrival{call: c})
	select {
	case <-c.done:
		return c.err
	case <-b.done:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ask is do for an operation with a result.
func ask[T any](ctx context.Context, b *Broker, run func(*core) (T, error)) (T, error) {
	var result, none T
	err := b.do(ctx, func(c *core) (err error) {
		result, err = run(c)
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

func (c *core) runCalls() {
	for n := c.calls.Len(); n > 0 && !c.tx.Spent(); n-- {
		call := c.calls.Pop()
		c.tx.Spend(0)
		if call.err = call.run(c); errors.Is(call.err, errAgain) {
			c.calls.Push(call)
		} else {
			c.answered = append(c.answered, call)
		}
	}
}

func (c *core) answerCalls() {
	for _, call := range c.answered {
		c.store.AfterSync(c.tx.Committed(), func() { close(call.done) })
	}
	clear(c.answered)
	c.answered = c.answered[:0]
}
