package cluster

import (
	"context"
	"sync"
)

// mailbox carries work from the loop, which must never wait, to one worker. Raft's flow control bounds what it holds.
type mailbox[T any] struct {
	mu     sync.Mutex
	items  []T
	filled chan struct{}
}

func newMailbox[T any]() mailbox[T] { return mailbox[T]{filled: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

func (m *mailbox[T]) length() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.items)
}

// serve passes all that is waiting to work, again and again, until that fails or ctx ends.
func (m *mailbox[T]) serve(ctx context.Context, work func([]T) error) error {
	for {
		select {
		case <-m.filled:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		m.mu.Lock()
		items := m.items
		m.items = nil
		m.mu.Unlock()
		if err := work(items); err != nil {
			return err
		}
	}
}
