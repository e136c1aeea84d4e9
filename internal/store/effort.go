package store

// A turn is kept short, and its batch small, by metering work in steps: one for each message handled, and one for each
// stepBytes that are read or written. Work that can be long asks Spent as it goes, and carries on in the next turn.
const stepBytes = 512

// Allow grants the work that follows so many steps.
func (t *Tx) Allow(steps int) { t.allowance = t.used() + steps*stepBytes }

// Spend meters one step, and bytes that are handled but are not yet in the batch.
func (t *Tx) Spend(bytes int) { t.effort += stepBytes + bytes }

// Spent reports whether the allowance is used up, or the batch has failed.
func (t *Tx) Spent() bool { return t.used() >= t.allowance || t.err != nil }

// Aside runs work on an allowance of its own, and then restores what was left of the current one.
func (t *Tx) Aside(steps int, work func()) {
	left := t.allowance - t.used()
	t.Allow(steps)
	work()
	t.allowance = t.used() + left
}

// Borrow runs work on an allowance of its own, and charges what it spends to the current one.
func (t *Tx) Borrow(steps int, work func()) {
	allowance := t.allowance
	t.Allow(steps)
	work()
	t.allowance = allowance
}

func (t *Tx) used() int { return t.effort + t.batch.Len() }
