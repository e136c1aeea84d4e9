package store

// Counter hands out numbers from 1 that are never used twice. It stores only the end of a reserved block, in the
// batch that uses the block's first number; a restart skips the rest.
type Counter struct {
	tx             *Tx
	key            []byte
	last, reserved uint64
	block          uint64
}

// NewCounter loads the named counter.
func NewCounter(tx *Tx, name string, block uint64) *Counter {
	c := &Counter{tx: tx, key: Meta.Key(nil, "counter", name), block: block}
	if stored, ok := tx.Read(c.key); ok {
		r := Record{Rest: stored}
		c.reserved = r.Uint()
		c.last = c.reserved
		tx.Check(r.Err())
	}
	return c
}

// Next returns a new number.
func (c *Counter) Next() uint64 {
	if c.last == c.reserved {
		c.reserved += c.block
		c.tx.Put(c.key, AppendUints(nil, c.reserved))
	}
	c.last++
	return c.last
}

// Skip leaves out so many numbers.
func (c *Counter) Skip(count uint64) {
	c.reserved += count
	c.last = c.reserved
	c.tx.Put(c.key, AppendUints(nil, c.reserved))
}
