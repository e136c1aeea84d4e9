package auth

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duemq/duemq/internal/refusal"
)

const (
	defaultFailurePause = 250 * time.Millisecond
	// patience is how long a login waits for its turn.
	patience = 30 * time.Second
	// rememberedLogins is the size of the table of passwords and the sources from which they have worked.
	rememberedLogins = 1 << 14
	// maxMisses is how many recent wrong guesses from a source cost its right password the way past the line.
	maxMisses = 16
)

var errBusy = refusal.New(refusal.Unavailable, "too many logins are waiting; try again")

// source is where a login comes from.
type source [16]byte

type claimant struct {
	name string
	from source
}

// guard slows guessing, and shares out the one slow hash that may run at a time. It never bars a name: failures delay
// only attempts from their own source, and one that has worked from there before only if the failures are many.
type guard struct {
	failurePause time.Duration
	claimants    turns[claimant]
	sources      turns[source] // so that each source has one place in the line for the hasher
	hasher       turns[struct{}]

	seed maphash.Seed
	// Two logins that share a slot push each other out, which costs them their turn but no slow hash.
	remembered [rememberedLogins]memory
}

// memory is a password that has worked from a source.
type memory struct {
	mark   atomic.Uint64
	misses atomic.Int32
}

func (g *guard) init(failurePause time.Duration) {
	g.failurePause, g.seed = failurePause, maphash.MakeSeed()
}

func (g *guard) slot(p *password, from source) (*memory, uint64) {
	mark := maphash.Comparable(g.seed, claimant{p.stamp, from})
	return &g.remembered[mark%rememberedLogins], mark
}

func (g *guard) remember(p *password, from source) {
	slot, mark := g.slot(p, from)
	slot.mark.Store(mark)
}

// recognises reports whether a password has worked from a source before. It answers at once, which behind a proxy would
// let a stranger guess without limit, so it looks at no more wrong ones than a line would.
func (g *guard) recognises(p *password, plain string, from source) bool {
	slot, mark := g.slot(p, from)
	if slot.mark.Load() != mark || slot.misses.Load() >= maxMisses {
		return false
	}
	if p.isProven(plain) {
		return true
	}
	slot.misses.Add(1)
	time.AfterFunc(maxMisses*g.failurePause, func() { slot.misses.Add(-1) })
	return false
}

// pause does not end with the client's connection, or hanging up would buy the next guess.
func (g *guard) pause() { time.Sleep(g.failurePause) }

func (g *guard) slowly(ctx context.Context, from source, work func()) error {
	leaveSource, err := g.sources.take(ctx, from)
	if err != nil {
		return err
	}
	defer leaveSource()
	leaveHasher, err := g.hasher.take(ctx, struct{}{})
	if err != nil {
		return err
	}
	defer leaveHasher()
	work()
	return nil
}

// turns lets one goroutine at a time act for each key, in order of arrival. It keeps nothing for a key that nobody
// is waiting with.
type turns[K comparable] struct {
	mu    sync.Mutex
	lines map[K]*line
}

type line struct {
	turn    chan struct{}
	members int
}

func (t *turns[K]) take(ctx context.Context, key K) (leave func(), err error) {
	l := t.join(key)
	select {
	case l.turn <- struct{}{}:
		return func() {
			<-l.turn
			t.quit(key, l)
		}, nil
	case <-ctx.Done():
		t.quit(key, l)
		return nil, errBusy
	}
}

func (t *turns[K]) join(key K) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[K]*line{}
	}
	if t.lines[key] == nil {
		t.lines[key] = &line{turn: make(chan struct{}, 1)}
	}
	t.lines[key].members++
	return t.lines[key]
}

func (t *turns[K]) quit(key K, l *line) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.members--; l.members == 0 {
		delete(t.lines, key)
	}
}
