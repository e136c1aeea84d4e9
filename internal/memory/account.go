package memory

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// SmallBytes is what an account may hold without ever waiting.
	SmallBytes = 32 << 10
	// bufferBytes is what a connection may go on holding between messages.
	bufferBytes = 160 << 10
	// steadyBytesASecond is the rate below which a peer counts as stalled, so that a trickle does not pass for progress.
	steadyBytesASecond = 256 << 10
)

// ErrNoRoom ends a wait for bytes that was given up.
var ErrNoRoom = errors.New("gave up waiting for memory")

// Account is what one peer holds of a pool. Take, Await and Moved are for one goroutine, and the rest for any.
type Account struct {
	pool *Pool
	drop func()
	held atomic.Int64 // written under the pool's lock

	awaitedAt, debt atomic.Int64 // in nanoseconds; the first since the pool was born, plus one, or 0

	line            *line
	wanted          int64 // while it waits
	answer          chan error
	heldBefore      int64 // its overdraft
	dropped, closed bool
}

// Open returns an empty account. If its peer stalls while the pool is short, the pool calls drop, which must lead to a
// Close but may neither wait nor use the pool itself.
func (p *Pool) Open(drop func()) *Account {
	a := &Account{pool: p, drop: drop, line: &p.lines[0]}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accounts[a] = struct{}{}
	return a
}

// Close frees all that the account holds. Nothing is charged to it afterwards, and drop is not called.
func (a *Account) Close() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.charge(-a.held.Load())
	a.closed = true
	delete(a.pool.accounts, a)
	a.endOverdraft()
	a.pool.serve()
}

// Held is how many bytes the account holds.
func (a *Account) Held() int64 { return a.held.Load() }

func (a *Account) charge(bytes int64) {
	if !a.closed {
		a.held.Add(bytes)
		a.pool.used.Add(bytes)
	}
}

// Take charges bytes that are about to be allocated, and waits until there is room for them or giveUp is closed.
func (a *Account) Take(bytes int64, giveUp <-chan struct{}) error {
	p := a.pool
	p.mu.Lock()
	if bytes == 0 || a.held.Load()+bytes <= SmallBytes || p.waiters() == 0 && bytes <= p.Free() {
		a.charge(bytes)
		p.mu.Unlock()
		return nil
	}
	if a.wanted = bytes; a.answer == nil {
		a.answer = make(chan error, 1)
	}
	a.line.waiting = append(a.line.waiting, a)
	p.press()
	p.serve()
	p.mu.Unlock()
	select {
	case err := <-a.answer:
		return err
	case <-giveUp:
		p.mu.Lock()
		defer p.mu.Unlock()
		if a.wanted > 0 {
			a.endWait(ErrNoRoom)
			p.serve()
		}
		return <-a.answer
	}
}

func (a *Account) endWait(err error) {
	if i := slices.Index(a.line.waiting, a); i >= 0 {
		a.line.waiting = slices.Delete(a.line.waiting, i, i+1)
	}
	if err == nil {
		a.charge(a.wanted)
	}
	a.wanted = 0
	a.answer <- err
}

// TakeSpare charges bytes that would only make things faster, if the pool has plenty.
func (a *Account) TakeSpare(bytes int64) bool {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiters() > 0 || p.Free()-bytes < p.size/2 {
		p.press()
		return false
	}
	a.charge(bytes)
	return true
}

// Add charges bytes that exist already, whether or not there is room.
func (a *Account) Add(bytes int64) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if a.charge(bytes); a.pool.Free() <= 0 {
		a.pool.press()
	}
}

// Give frees bytes.
func (a *Account) Give(bytes int64) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if a.charge(-bytes); a.held.Load() == 0 {
		a.endOverdraft()
	}
	a.pool.serve()
}

// Pass hands whole messages to the loop, which frees them with Pool.Give. A large one makes the account established.
func (a *Account) Pass(bytes int64, large bool) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	a.charge(-bytes)
	p.passed += bytes
	p.used.Add(bytes)
	if a.held.Load() <= max(a.heldBefore, bufferBytes) {
		if a.endOverdraft(); large {
			a.line = &p.lines[1]
		}
	}
	p.serve()
}

func (a *Account) endOverdraft() {
	if a.line.overdrawn == a {
		a.line.overdrawn, a.heldBefore = nil, 0
	}
}

func (a *Account) now() int64 { return int64(time.Since(a.pool.born)) + 1 }

// Await says that from now on only the peer is being waited for.
func (a *Account) Await() { a.awaitedAt.Store(a.now()) }

// Moved ends an Await, in which the peer has sent or taken so many bytes.
func (a *Account) Moved(bytes int) {
	debt := a.Stalled() - time.Duration(bytes)*time.Second/steadyBytesASecond
	if a.held.Load() == 0 {
		debt = 0
	}
	a.awaitedAt.Store(0)
	a.debt.Store(int64(min(max(debt, 0), 2*a.pool.patience)))
}

// Waited is how long the current Await has lasted, or 0.
func (a *Account) Waited() time.Duration {
	if since := a.awaitedAt.Load(); since != 0 {
		return time.Duration(a.now() - since)
	}
	return 0
}

// Stalled is how far the peer has fallen behind a steady rate, or 0 if it is not being waited for.
func (a *Account) Stalled() time.Duration {
	if a.awaitedAt.Load() == 0 {
		return 0
	}
	return a.Waited() + time.Duration(a.debt.Load())
}
