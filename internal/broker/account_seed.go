package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/store"
)

// AccountOptions says who the first user of a new data folder is. Without a name, it is guest.
type AccountOptions struct {
	FirstUser, FirstPassword string

	// Seams for tests, as in auth.Options.
	HashRounds   int
	FailurePause time.Duration
}

// accountsSeededKey keeps guest from coming back to a folder whose users have all been deleted.
var accountsSeededKey = store.Meta.Key(nil, "accounts")

// seedAccounts makes the first administrator. One who is named later still takes the place of a guest who is the only
// user and has the public password, since an operator who names one believes that guest is gone. Beyond that the
// options change nothing, or a restart would undo a change of password.
func (c *core) seedAccounts(o AccountOptions) error {
	if o.FirstUser != "" && o.FirstPassword == "" {
		return errors.New("the default user needs a password")
	}
	name := cmp.Or(o.FirstUser, auth.Guest)
	isGuest := name == auth.Guest && cmp.Or(o.FirstPassword, auth.Guest) == auth.Guest
	_, seeded := c.tx.Read(accountsSeededKey)
	if seeded && (isGuest || !c.onlyFactoryGuest()) {
		if !isGuest {
			c.log.Info("the default user and password are not used: the data folder already has its users")
		}
		return nil
	}
	first := auth.NewGuest()
	if !isGuest {
		var err error
		first.Name = name
		first.PasswordHash, first.Algorithm, err = c.accounts.HashPassword(context.Background(), o.FirstPassword)
		if err = cmp.Or(err, first.Check()); err != nil {
			return err
		}
	}
	c.tx.Put(accountsSeededKey, nil)
	c.putUser(first)
	if seeded {
		c.succeedGuest(name)
	} else if c.vhosts[catalog.DefaultVHost] != nil {
		c.grantAll(name, catalog.DefaultVHost)
	}
	return nil
}

func (c *core) onlyFactoryGuest() bool {
	users := c.accounts.Users()
	return len(users) == 1 && users[0].Name == auth.Guest && users[0].PasswordHash == auth.NewGuest().PasswordHash
}

func (c *core) succeedGuest(name string) {
	c.log.Warn("the default user replaces guest, who was the only user and had the public password", "user", name)
	if guest := c.accounts.Find(auth.Guest); name != auth.Guest {
		for _, p := range guest.Permissions() {
			c.grantAll(name, p.VHost)
		}
		c.deleteUser(guest)
	}
}
