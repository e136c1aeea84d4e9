// Package receipt makes a repeated request harmless. A batch of messages, and each message in it, may claim an
// idempotency key. The first to claim one leaves a receipt with its answer, which the scheduler keeps for a day.
//
// Invariants:
//   - A receipt is stored in the same batch as its messages.
//   - Each user has keys of their own in each vhost, and a key answers only the very request that it first came with.
package receipt

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/scheduler"
)

// MaxKey is the longest idempotency key, in bytes.
const MaxKey = 255

var errKeyReused = refusal.New(refusal.Conflict, "the idempotency key was used for a different request in the last 24 hours")

// CheckKey refuses a key that is too long.
func CheckKey(key string) error {
	if len(key) > MaxKey {
		return refusal.New(refusal.Invalid, "an idempotency key of %d bytes is longer than %d", len(key), MaxKey)
	}
	return nil
}

// Answer is what came of scheduling a message.
type Answer struct {
	ID        scheduler.ID
	DeliverAt time.Time
	Kept      bool // an earlier message with the key was kept instead, and ID and DeliverAt are its own
	Duplicate bool // an idempotency key was seen before: nothing was stored, and this is the first answer again
}

type digest = [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

// claim is an idempotency key with a digest of what it was sent with.
type claim struct {
	id      scheduler.ReceiptID
	request digest
	first   int // the earliest message of the batch with this key
}

// Claims are those of one batch. Add and Seal do the hashing, off the loop. Load, the recalls and Keep share one turn.
type Claims struct {
	user     string
	batch    *claim
	messages map[int]*claim
	firsts   map[scheduler.ReceiptID]int
	digests  []byte                // of all the messages
	ids      []scheduler.ReceiptID // of all the claims, sorted
	stored   map[scheduler.ReceiptID][]byte
}

// NewClaims begins with the key of the batch itself, which may be "".
func NewClaims(user, vhost, batchKey string) *Claims {
	cs := &Claims{user: user}
	if batchKey != "" {
		cs.batch = &claim{id: cs.idOf("batch", vhost, batchKey)}
		cs.ids = append(cs.ids, cs.batch.id)
	}
	return cs
}

func (cs *Claims) idOf(kind, vhost, key string) scheduler.ReceiptID {
	return digestOf(store.Receipts.Key(nil, kind, cs.user, vhost, key))
}

// Add takes the i-th message, as bytes that differ if anything about it does. It is for each message that has a key, and
// for all if the batch has one.
func (cs *Claims) Add(i int, vhost, key string, record []byte) {
	request := digestOf(record)
	if cs.digests = append(cs.digests, request[:]...); key == "" {
		return
	}
	if cs.messages == nil {
		cs.messages, cs.firsts = map[int]*claim{}, map[scheduler.ReceiptID]int{}
	}
	id := cs.idOf("message", vhost, key)
	if _, seen := cs.firsts[id]; !seen {
		cs.firsts[id], cs.ids = i, append(cs.ids, id)
	}
	cs.messages[i] = &claim{id, request, cs.firsts[id]}
}

// Seal follows the last Add.
func (cs *Claims) Seal() {
	if cs.batch != nil {
		cs.batch.request = digestOf(cs.digests)
	}
	slices.SortFunc(cs.ids, func(a, b scheduler.ReceiptID) int { return bytes.Compare(a[:], b[:]) })
}

// Load reads the receipts that earlier requests have left.
func (cs *Claims) Load(s *scheduler.Scheduler) { cs.stored = s.Receipts(cs.ids) }

// RecallBatch returns the answers that the batch got before, or a refusal if its key then came with another.
func (cs *Claims) RecallBatch(tx *store.Tx) (answers []Answer, seen bool, err error) {
	return cs.recall(tx, cs.batch)
}

// Recall reports whether the i-th message repeats an earlier one, and then marks its answer as a duplicate.
func (cs *Claims) Recall(tx *store.Tx, i int, answer *Answer) (repeat bool, err error) {
	c := cs.messages[i]
	if c != nil && c.first != i {
		if answer.Duplicate = true; cs.messages[c.first].request != c.request {
			return true, errKeyReused
		}
		return true, nil
	}
	answers, seen, err := cs.recall(tx, c)
	if len(answers) > 0 {
		*answer = answers[0]
	}
	return seen, err
}

func (cs *Claims) recall(tx *store.Tx, c *claim) (answers []Answer, seen bool, err error) {
	if c == nil {
		return nil, false, nil
	}
	value, seen := cs.stored[c.id]
	if !seen {
		return nil, false, nil
	}
	rest, same := bytes.CutPrefix(value, c.request[:])
	if !same {
		return nil, true, errKeyReused
	}
	r := store.Record{Rest: rest}
	for len(r.Rest) > 0 {
		a := Answer{Kept: r.Uint() == 1, DeliverAt: time.UnixMilli(int64(r.Uint())).UTC(), Duplicate: true}
		copy(a.ID[:], r.Bytes())
		answers = append(answers, a)
	}
	if tx.Check(r.Err()); len(answers) == 0 {
		return nil, true, store.ErrDamaged
	}
	return answers, true, nil
}

// Keep gives the repeats within the batch the answers of their originals, and stores a receipt for each new claim.
func (cs *Claims) Keep(s *scheduler.Scheduler, answers []Answer) {
	var fresh []scheduler.Receipt
	for i := range answers {
		switch c := cs.messages[i]; {
		case c == nil:
		case c.first != i:
			answers[i] = answers[c.first]
			answers[i].Duplicate = true
		case !answers[i].Duplicate:
			fresh = append(fresh, c.receiptFor(answers[i:i+1]))
		}
	}
	if cs.batch != nil {
		fresh = append(fresh, cs.batch.receiptFor(answers))
	}
	s.KeepReceipts(fresh)
}

func (c *claim) receiptFor(answers []Answer) scheduler.Receipt {
	value := bytes.Clone(c.request[:])
	for _, a := range answers {
		var kept uint64
		if a.Kept {
			kept = 1
		}
		value = store.AppendBytes(store.AppendUints(value, kept, uint64(a.DeliverAt.UnixMilli())), a.ID[:])
	}
	return scheduler.Receipt{ID: c.id, Value: value}
}
