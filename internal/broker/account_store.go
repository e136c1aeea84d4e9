package broker

import (
	"fmt"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
)

// The kinds of stored definition that accounts have. A user's key has their name, and a permission's has its vhost and
// then its user.
const (
	userKind       = "u"
	permissionKind = "a"
)

func userKey(name string) []byte { return store.Definitions.Key(nil, userKind, name) }

func appendTexts[T ~string](dst []byte, texts ...T) []byte {
	for _, text := range texts {
		dst = store.AppendBytes(dst, string(text))
	}
	return dst
}

// putUser takes a user who has passed Check.
func (c *core) putUser(u auth.User) (created bool) {
	c.tx.Put(userKey(u.Name), appendTexts(appendTexts(nil, u.PasswordHash, u.Algorithm), u.Tags...))
	return c.accounts.Put(u)
}

func (c *core) deleteUser(user *auth.Identity) {
	name := user.Name()
	for _, p := range user.Permissions() {
		v := c.vhosts[p.VHost]
		c.tx.Remove(v.key(permissionKind, name))
		v.expel(name, refusal.New(refusal.Unavailable, "user '%s' is deleted", name))
	}
	c.tx.Remove(userKey(name))
	c.accounts.Delete(name)
}

// putPermission takes a grant whose user and vhost exist.
func (c *core) putPermission(g auth.Grant) (created bool) {
	v := c.vhosts[g.VHost]
	created = !c.accounts.Find(g.User).Enters(g.VHost)
	c.tx.Put(v.key(permissionKind, g.User), appendTexts(nil, g.Configure, g.Write, g.Read))
	if c.accounts.Grant(g); !created {
		v.reconsider(g.User)
	}
	return created
}

// grantAll gives a user, if there is one of that name, every right in a vhost that exists.
func (c *core) grantAll(name, vhostName string) {
	if c.hasUser(name) {
		c.putPermission(auth.Everything(name, vhostName))
	}
}

func (v *vhost) revoke(name string) {
	v.core.tx.Remove(v.key(permissionKind, name))
	v.core.accounts.Revoke(name, v.name)
}

func (v *vhost) dropPermissions() {
	for key := range v.core.definitions(permissionKind, v.name) {
		v.revoke(string(key.Bytes()))
	}
}

// loadAccounts follows the loading of the vhosts.
func (c *core) loadAccounts(o AccountOptions) error {
	c.accounts = auth.NewDirectory(auth.Options{HashRounds: o.HashRounds, FailurePause: o.FailurePause})
	for key, value := range c.definitions(userKind) {
		u := auth.User{Name: string(key.Bytes()), PasswordHash: string(value.Bytes()), Algorithm: string(value.Bytes())}
		for len(value.Rest) > 0 {
			u.Tags = append(u.Tags, auth.Tag(value.Bytes()))
		}
		c.accounts.Put(u)
	}
	for key, value := range c.definitions(permissionKind) {
		g, err := auth.Permission{
			VHost: string(key.Bytes()), User: string(key.Bytes()),
			Configure: string(value.Bytes()), Write: string(value.Bytes()), Read: string(value.Bytes()),
		}.Compile()
		if err == nil && (!c.hasUser(g.User) || c.vhosts[g.VHost] == nil) {
			err = store.ErrDamaged
		}
		if err != nil {
			return fmt.Errorf("cannot restore a permission: %w", err)
		}
		c.accounts.Grant(g)
	}
	return c.seedAccounts(o)
}
