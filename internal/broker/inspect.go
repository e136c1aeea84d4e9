package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/duemq/duemq/internal/auth"
)

// Search narrows a listing, and asks for a part of it.
type Search struct {
	VHost         string                 // "" is every vhost that the caller sees
	Match         func(name string) bool // nil matches all; it runs off the loop
	Reverse       bool
	Offset, Limit int // a Limit of 0 is none
}

// Listing is what a Search found, in order of vhost and then of name. A long one is gathered over several turns, so
// what came or went meanwhile may or may not be in it.
type Listing[T any] struct {
	Items   []T
	Matched int // before Offset and Limit
	Total   int // before Match
}

// sees reports whether a user may look at a vhost's topology and counts, which is not a right to its messages.
func sees(who *auth.Identity, vhost string) bool { return who.Enters(vhost) || who.Is(auth.Monitoring) }

func (c *core) seenVHost(who *auth.Identity, name string) (*vhost, error) {
	if sees(who, name) {
		return c.findVHost(name)
	}
	return c.enter(who, name) // which words the refusal
}

// seenVHosts is the vhost of that name, or for "" all that the user sees.
func (c *core) seenVHosts(who *auth.Identity, name string) (seen []*vhost, err error) {
	if name != "" {
		v, err := c.seenVHost(who, name)
		return []*vhost{v}, err
	}
	for _, v := range c.vhosts {
		if sees(who, v.name) {
			seen = append(seen, v)
		}
	}
	return seen, nil
}

// gatherChunk is how many items share a slice while they are gathered, so that the loop never copies a long one.
const gatherChunk = 1024

// gather collects what a walk yields in each vhost that seenVHosts names.
func gather[T any](ctx context.Context, b *Broker, who *auth.Identity, name string, walk func(*vhost) iter.Seq[T]) ([]T, error) {
	var chunks [][]T
	var open []T
	err := b.survey(ctx, func(c *core, step func() bool) error {
		vhosts, err := c.seenVHosts(who, name)
		if err != nil {
			return err
		}
		for _, v := range vhosts {
			for item := range walk(v) {
				if open = append(open, item); len(open) == gatherChunk {
					chunks, open = append(chunks, open), make([]T, 0, gatherChunk)
				}
				if !step() {
					return nil
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(append(chunks, open)...), nil
}

// arrange applies a Search to what was gathered. Items that compare equal are one that was met twice.
func arrange[T any](items []T, s Search, name func(T) string, compare func(a, b T) int) Listing[T] {
	gathered := len(items)
	if s.Match != nil {
		items = slices.DeleteFunc(items, func(item T) bool { return !s.Match(name(item)) })
	}
	unmatched := gathered - len(items)
	slices.SortFunc(items, compare)
	items = slices.CompactFunc(items, func(a, b T) bool { return compare(a, b) == 0 })
	if s.Reverse {
		slices.Reverse(items)
	}
	listing := Listing[T]{Items: items[min(max(s.Offset, 0), len(items)):], Matched: len(items), Total: len(items) + unmatched}
	if s.Limit > 0 {
		listing.Items = listing.Items[:min(s.Limit, len(listing.Items))]
	}
	return listing
}

// address names a queue or an exchange.
type address struct {
	vhost *vhost
	name  string
}

func (a address) compare(b address) int {
	if a.vhost != b.vhost {
		return cmp.Compare(a.vhost.name, b.vhost.name)
	}
	return cmp.Compare(a.name, b.name)
}

// catalogue lists things that can be very many. It gathers only their names, and then describes those on the page.
func catalogue[T any](ctx context.Context, b *Broker, who *auth.Identity, s Search,
	names func(*vhost) iter.Seq[string], describe func(*vhost, string) (T, error),
) (Listing[T], error) {
	all, err := gather(ctx, b, who, s.VHost, func(v *vhost) iter.Seq[address] {
		return func(yield func(address) bool) {
			names(v)(func(name string) bool { return yield(address{v, name}) })
		}
	})
	if err != nil {
		return Listing[T]{}, err
	}
	page := arrange(all, s, func(a address) string { return a.name }, address.compare)
	items := make([]T, 0, len(page.Items))
	err = b.survey(ctx, func(_ *core, step func() bool) error {
		for i := 0; i < len(page.Items) && step(); i++ {
			if item, err := describe(page.Items[i].vhost, page.Items[i].name); err == nil { // or else it has gone since
				items = append(items, item)
			}
		}
		return nil
	})
	if err != nil {
		return Listing[T]{}, err
	}
	return Listing[T]{items, page.Matched, page.Total}, nil
}

// lookUp describes one thing in a vhost that the user sees.
func lookUp[T any](ctx context.Context, b *Broker, who *auth.Identity, vhostName, name string, describe func(*vhost, string) (T, error)) (T, error) {
	return ask(ctx, b, func(c *core) (none T, _ error) {
		v, err := c.seenVHost(who, vhostName)
		if err != nil {
			return none, err
		}
		return describe(v, name)
	})
}
