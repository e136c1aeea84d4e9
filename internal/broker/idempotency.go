package broker

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/scheduler"
)

// MaxIdempotencyKey is the longest idempotency key, in bytes.
const MaxIdempotencyKey = 255

var errKeyReused = refusal.New(refusal.Conflict, "the idempotency key was used for a different request in the last 24 hours")

func checkIdempotencyKey(key string) error {
	if len(key) > MaxIdempotencyKey {
		return refusal.New(refusal.Invalid, "an idempotency key of %d bytes is longer than %d", len(key), MaxIdempotencyKey)
	}
	return nil
}

type digest = [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

// claim is an idempotency key with a digest of what it was sent with. Each user has keys of their own in each vhost.
type claim struct {
	receipt scheduler.ReceiptID
	request digest
	first   int // the earliest message of the batch with this key
}

// claims are those of one call of Schedule. They are worked out off the loop.
type claims struct {
	batch    *claim
	messages map[int]*claim
	receipts []scheduler.ReceiptID // of them all, sorted
}

// receipts are the values that the store has for some claims.
type receipts = map[scheduler.ReceiptID][]byte

func newClaims(user, batchKey string, requests []Request) (cs claims) {
	var record, all []byte
	firsts := map[scheduler.ReceiptID]int{}
	for i := range requests {
		r := &requests[i]
		if batchKey == "" && r.IdempotencyKey == "" {
			continue
		}
		record = r.append(record[:0])
		request := digestOf(record)
		if all = append(all, request[:]...); r.IdempotencyKey == "" {
			continue
		}
		receipt := receiptOf("message", user, r.VHost, r.IdempotencyKey)
		if _, seen := firsts[receipt]; !seen {
			firsts[receipt], cs.receipts = i, append(cs.receipts, receipt)
		}
		if cs.messages == nil {
			cs.messages = map[int]*claim{}
		}
		cs.messages[i] = &claim{receipt, request, firsts[receipt]}
	}
	if batchKey != "" {
		cs.batch = &claim{receipt: receiptOf("batch", user, requests[0].VHost, batchKey), request: digestOf(all)}
		cs.receipts = append(cs.receipts, cs.batch.receipt)
	}
	slices.SortFunc(cs.receipts, func(a, b scheduler.ReceiptID) int { return bytes.Compare(a[:], b[:]) })
	return cs
}

func receiptOf(kind, user, vhostName, key string) scheduler.ReceiptID {
	return digestOf(store.Receipts.Key(nil, kind, user, vhostName, key))
}

func (r *Request) append(dst []byte) []byte {
	for _, text := range [...]string{r.VHost, r.Exchange, r.Key, r.IdempotencyKey} {
		dst = store.AppendBytes(dst, text)
	}
	return r.Message.Append(store.AppendUints(dst, uint64(r.OnConflict), uint64(r.When.DelayMs), uint64(r.When.At.UnixMilli())))
}

// recall returns the answers that a claim got before, or a refusal if it then came with another request.
func (c *core) recall(kept receipts, cl *claim) (answers []Scheduled, seen bool, err error) {
	if cl == nil {
		return nil, false, nil
	}
	value, seen := kept[cl.receipt]
	if !seen {
		return nil, false, nil
	}
	rest, same := bytes.CutPrefix(value, cl.request[:])
	if !same {
		return nil, true, errKeyReused
	}
	r := store.Record{Rest: rest}
	for len(r.Rest) > 0 {
		a := Scheduled{Kept: r.Uint() == 1, DeliverAt: timeOf(int64(r.Uint())), Duplicate: true}
		copy(a.ID[:], r.Bytes())
		answers = append(answers, a)
	}
	if c.tx.Check(r.Err()); len(answers) == 0 {
		return nil, true, store.ErrDamaged
	}
	return answers, true, nil
}

// recallOne reports whether a message repeats an earlier one, and then marks its answer as a duplicate.
func (c *core) recallOne(kept receipts, cs claims, i int, answer *Scheduled) (repeat bool, err error) {
	cl := cs.messages[i]
	if cl != nil && cl.first != i {
		if answer.Duplicate = true; cs.messages[cl.first].request != cl.request {
			return true, errKeyReused
		}
		return true, nil
	}
	answers, seen, err := c.recall(kept, cl)
	if len(answers) > 0 {
		*answer = answers[0]
	}
	return seen, err
}

// remember gives the repeats within a batch the answers of their originals, and keeps a receipt for each new claim.
func (c *core) remember(cs claims, answers []Scheduled) {
	var fresh []scheduler.Receipt
	for i := range answers {
		switch cl := cs.messages[i]; {
		case cl == nil:
		case cl.first != i:
			answers[i] = answers[cl.first]
			answers[i].Duplicate = true
		case !answers[i].Duplicate:
			fresh = append(fresh, cl.receiptFor(answers[i:i+1]))
		}
	}
	if cs.batch != nil {
		fresh = append(fresh, cs.batch.receiptFor(answers))
	}
	c.scheduler.KeepReceipts(fresh)
}

func (cl *claim) receiptFor(answers []Scheduled) scheduler.Receipt {
	value := bytes.Clone(cl.request[:])
	for _, a := range answers {
		value = store.AppendBytes(store.AppendUints(value, flag(a.Kept, 1), uint64(a.DeliverAt.UnixMilli())), a.ID[:])
	}
	return scheduler.Receipt{ID: cl.receipt, Value: value}
}
