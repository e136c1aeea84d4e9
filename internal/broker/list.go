package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/scheduler"
)

// The number of messages on a page.
const (
	DefaultPageMessages = 100
	MaxPageMessages     = 10_000
)

// Filter selects pending messages of one vhost. A field that is nil or zero selects everything.
type Filter struct {
	VHost      string
	Exchange   *string // "" is the default exchange
	RoutingKey *string
	Key        string
	From, To   time.Time // due at or after From, and before To
}

// Paging asks for one page of a listing.
type Paging struct {
	Limit  int    // 0 means DefaultPageMessages
	Cursor string // "" for the first page, then the Next of the one before
}

// Page is part of a listing. It is bounded in bytes and in messages looked at, so it may be short, or empty, and still
// not be the last.
type Page[T any] struct {
	Messages []T
	Next     string // "" on the last page
}

// List returns pending messages in due order. It reads a snapshot, and holds up nothing else.
func (b *Broker) List(ctx context.Context, f Filter, p Paging) (Page[Pending], error) {
	return list(ctx, b, f.query(), p, pendingOf)
}

func (f Filter) query() scheduler.Query {
	q := scheduler.Query{VHost: f.VHost, Exchange: f.Exchange, RoutingKey: f.RoutingKey, Key: []byte(f.Key), From: ceilMs(f.From)}
	if !f.To.IsZero() {
		q.To = new(ceilMs(f.To))
	}
	return q
}

func list[T any](ctx context.Context, b *Broker, q scheduler.Query, p Paging, convert func(*scheduler.Entry) T) (page Page[T], err error) {
	if p.Limit < 0 || p.Limit > MaxPageMessages {
		return page, refusal.New(refusal.Invalid, "limit must be from 1 to %d, not %d", MaxPageMessages, p.Limit)
	}
	err = b.viewSelection(ctx, q, func(r store.Reader, selection *scheduler.Selection) (err error) {
		page.Next, err = selection.Page(r, p.Cursor, cmp.Or(p.Limit, DefaultPageMessages), func(e *scheduler.Entry) {
			page.Messages = append(page.Messages, convert(e))
		})
		return err
	})
	return page, err
}

func (b *Broker) viewSelection(ctx context.Context, q scheduler.Query, read func(store.Reader, *scheduler.Selection) error) error {
	var selection *scheduler.Selection
	return b.view(ctx, func(c *core) (err error) {
		selection, err = c.selectMessages(q)
		return err
	}, func(r store.Reader) error { return read(r, selection) })
}

func (c *core) selectMessages(q scheduler.Query) (*scheduler.Selection, error) {
	if _, err := c.findVHost(q.VHost); err != nil {
		return nil, err
	}
	return c.scheduler.Select(q)
}
