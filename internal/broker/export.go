package broker

import (
	"context"
	"slices"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/policy"
	"github.com/duemq/duemq/internal/store"
)

// Export returns the definitions that would outlive a restart: those of one vhost, without users and permissions, or
// with "" all of them. Bridges are not among them.
func (b *Broker) Export(ctx context.Context, who *auth.Identity, vhostName string) (catalog.Definitions, error) {
	var d catalog.Definitions
	if err := who.NeedTag(auth.Administrator); err != nil {
		return d, err
	}
	err := b.view(ctx, func(c *core) error {
		for _, v := range c.vhosts {
			if vhostName == "" || v.name == vhostName {
				d.VHosts, d.Policies = append(d.VHosts, v.about), v.policies.AppendTo(d.Policies)
			}
		}
		if vhostName != "" {
			_, err := c.findVHost(vhostName)
			return err
		}
		d.Users, d.Permissions = c.accounts.Users(), c.accounts.Permissions()
		return nil
	}, func(snapshot store.Reader) error {
		slices.SortFunc(d.VHosts, catalog.CompareVHosts)
		slices.SortFunc(d.Policies, policy.Compare)
		for _, h := range d.VHosts {
			if err := d.ReadTopology(snapshot, h.Name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return catalog.Definitions{}, err
	}
	return d, nil
}
