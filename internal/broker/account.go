package broker

// AccountOptions says who the first user of a new data folder is. Without a name, it is guest.
type AccountOptions struct{ FirstUser, FirstPassword string }

type accounts struct{}

func (c *core) loadAccounts(AccountOptions) {}

func (v *vhost) dropPermissions() {}
