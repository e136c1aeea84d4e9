package broker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/policy"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/queue"
)

// The fingerprints of the accounts and of the policies that a start last imported.
var (
	importedAccountsKey = store.Meta.Key(nil, "imported accounts")
	importedPoliciesKey = store.Meta.Key(nil, "imported policies")
)

// ImportAtStart is Import for a file that is given at every start, before anybody is served. What has been done since
// the last start must neither stop this one nor be undone by it. So a queue or an exchange that exists stays as it is,
// and the accounts and the policies are each imported only if the file has changed them. But a vhost that is made again
// gets its policies, and the permissions of the users who are still there.
func (b *Broker) ImportAtStart(ctx context.Context, d catalog.Definitions) error {
	accounts := fingerprint(d.Users, d.Permissions)
	if len(d.Passwords) > 0 {
		accounts = b.core.accounts.Fingerprint(fmt.Sprintf("%x %x", accounts, d.Passwords))
	}
	policies := fingerprint(d.Policies)
	d, err := ask(ctx, b, func(c *core) (catalog.Definitions, error) {
		news, remade := c.withoutExisting(d), map[string]bool{}
		for _, h := range d.VHosts {
			remade[h.Name] = c.vhosts[h.Name] == nil
		}
		if last, _ := c.tx.Read(importedAccountsKey); bytes.Equal(last, accounts) {
			news.Users = nil
			news.Permissions = slices.DeleteFunc(slices.Clone(d.Permissions), func(p auth.Permission) bool {
				return !remade[p.VHost] || !c.hasUser(p.User)
			})
		}
		if last, _ := c.tx.Read(importedPoliciesKey); bytes.Equal(last, policies) {
			news.Policies = slices.DeleteFunc(slices.Clone(d.Policies), func(p policy.Policy) bool { return !remade[p.VHost] })
		}
		return news, nil
	})
	if err != nil {
		return err
	}
	if _, err := b.Import(ctx, auth.System, d); err != nil {
		return err
	}
	return b.do(ctx, func(c *core) error {
		c.tx.Put(accountsSeededKey, nil)
		c.tx.Put(importedAccountsKey, accounts)
		c.tx.Put(importedPoliciesKey, policies)
		return nil
	})
}

// fingerprint takes plain data, with no pointers.
func fingerprint(definitions ...any) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x", definitions))
	return sum[:]
}

// withoutExisting leaves out the queues and exchanges that exist, and logs those that differ.
func (c *core) withoutExisting(d catalog.Definitions) catalog.Definitions {
	note := func(difference error) {
		if difference != nil {
			c.log.Warn("kept what exists, although the definitions differ", "difference", difference)
		}
	}
	d.Exchanges = slices.DeleteFunc(slices.Clone(d.Exchanges), func(x catalog.Exchange) bool {
		v := c.vhosts[x.VHost]
		if v == nil || x.Name == "" || v.topology.Lookup([]byte(x.Name)) == nil {
			return false
		}
		_, difference := v.topology.Declare(x.Spec)
		note(difference)
		return true
	})
	d.Queues = slices.DeleteFunc(slices.Clone(d.Queues), func(spec queue.Spec) bool {
		v := c.vhosts[spec.VHost]
		if v == nil || v.queues[spec.Name] == nil {
			return false
		}
		existing := v.queues[spec.Name]
		note(existing.Spec().CheckEquivalent(v.about.Typed(spec, existing)))
		return true
	})
	return d
}
