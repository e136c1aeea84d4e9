package broker

import "context"

// ReplacePublicGuest lets a named first user take the place of a guest who has come since the broker was opened. It may
// hash a password on the loop, so it is for the start, before anybody is served.
func (b *Broker) ReplacePublicGuest(ctx context.Context, o AccountOptions) error {
	if !b.HasPublicGuest() {
		return nil
	}
	return b.do(ctx, func(c *core) error { return c.seedAccounts(o) })
}
