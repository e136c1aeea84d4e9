package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/queue"
)

// DefaultVHost exists in a new data folder.
const DefaultVHost = "/"

// maxVHostTextBytes is for a vhost's description and tags together.
const maxVHostTextBytes = 4 << 10

// VHost is what an operator says of a vhost.
type VHost struct {
	Name, Description string
	Tags              []string
	// DefaultQueueType is for durable queues that are declared without x-queue-type. "" is queue.Classic.
	DefaultQueueType string
}

func (h VHost) check() error {
	if err := checkName("vhost", h.Name); err != nil {
		return err
	}
	if t := h.DefaultQueueType; t != "" && t != queue.Classic && t != queue.Quorum {
		return refusal.New(refusal.Invalid, "invalid default queue type for vhost '%s': %.64q is neither classic nor quorum", h.Name, t)
	}
	if len(h.Description)+len(strings.Join(h.Tags, ",")) > maxVHostTextBytes {
		return refusal.New(refusal.Invalid, "the description and tags of vhost '%s' are longer than %d bytes", h.Name, maxVHostTextBytes)
	}
	return nil
}

// vhost is one namespace of exchanges and queues.
type vhost struct {
	core     *core
	name     string
	about    VHost
	topology *exchange.Topology[*queue.Queue]
	queues   map[string]*queue.Queue
	owners   map[*queue.Queue]*Session // of exclusive queues
	sessions map[*Session]struct{}
	askers   map[string]*Channel // by direct reply-to address

	policies []*policy // in the order in which they are tried
	outdated outdated

	counted                 growth // its share of the broker's totals
	builtins, queueArgBytes int
	sweeping                bool // a chore is removing the bindings of what was deleted
	deleted                 bool // its name and its keys may belong to another vhost by now
}

// VHosts lists by name the vhosts that who enters, or all of them for the monitoring tag.
func (b *Broker) VHosts(ctx context.Context, who *auth.Identity) ([]VHost, error) {
	all, err := ask(ctx, b, func(c *core) (all []VHost, _ error) {
		for _, v := range c.vhosts {
			if who.Is(auth.Monitoring) || who.Enters(v.name) {
				all = append(all, v.about)
			}
		}
		return all, nil
	})
	sortVHosts(all)
	return all, err
}

func sortVHosts(all []VHost) {
	slices.SortFunc(all, func(a, b VHost) int { return cmp.Compare(a.Name, b.Name) })
}

// PutVHost makes a vhost, in which who then has every right, or changes what is said of one that exists.
func (b *Broker) PutVHost(ctx context.Context, who *auth.Identity, h VHost) (created bool, err error) {
	if err := cmp.Or(who.NeedTag(auth.Administrator), h.check()); err != nil {
		return false, err
	}
	return ask(ctx, b, func(c *core) (bool, error) {
		isNew := c.vhosts[h.Name] == nil
		if isNew {
			if err := c.checkGrowth(growth{vhosts: 1}); err != nil {
				return false, err
			}
			c.log.Info("made a vhost", "vhost", h.Name, "by", who.Name())
		}
		if c.putVHost(h); isNew {
			c.grantAll(who.Name(), h.Name)
		}
		return isNew, nil
	})
}

// DeleteVHost ends a vhost with its connections, topology, schedules and messages, pending and parked ones included.
func (b *Broker) DeleteVHost(ctx context.Context, who *auth.Identity, name string) error {
	if err := who.NeedTag(auth.Administrator); err != nil {
		return err
	}
	return b.do(ctx, func(c *core) error {
		v, err := c.findVHost(name)
		if err == nil {
			v.delete()
			c.log.Info("deleted a vhost", "vhost", name, "by", who.Name())
		}
		return err
	})
}

func (c *core) findVHost(name string) (*vhost, error) {
	if v := c.vhosts[name]; v != nil {
		return v, nil
	}
	return nil, refusal.New(refusal.NotFound, "vhost %s not found", name)
}

// home is the vhost of a queue, or nil if that was deleted and the queue's turn to go has not come yet.
func (c *core) home(q *queue.Queue) *vhost {
	if v := c.vhosts[q.Spec().VHost]; v != nil && v.queues[q.Name()] == q {
		return v
	}
	return nil
}

// putVHost takes a VHost that has passed its check.
func (c *core) putVHost(h VHost) {
	v := c.vhosts[h.Name]
	if v == nil {
		v = c.addVHost(h.Name)
	}
	h.Tags, h.DefaultQueueType = slices.Clone(h.Tags), cmp.Or(h.DefaultQueueType, queue.Classic)
	v.about = h
	v.store()
}

func (c *core) addVHost(name string) *vhost {
	v := &vhost{
		core: c, name: name, topology: exchange.New[*queue.Queue](name),
		queues: map[string]*queue.Queue{}, owners: map[*queue.Queue]*Session{},
		sessions: map[*Session]struct{}{}, askers: map[string]*Channel{},
	}
	v.builtins = v.topology.Size().Exchanges
	v.recount()
	c.vhosts[name] = v
	return v
}

// delete takes the vhost out of the store and out of reach in this turn. Its queues are ended in later ones, or by a
// restart, which clears away the messages of queues that have no definition.
func (v *vhost) delete() {
	c := v.core
	for s := range v.sessions {
		s.fail(refusal.New(refusal.Unavailable, "vhost '%s' is deleted", v.name), 0)
	}
	c.scheduler.DropVHost(v.name)
	v.dropPermissions()
	v.dropBridges()
	v.erase()
	delete(c.vhosts, v.name)
	v.deleted = true
	v.recount()
	c.chore(func() (done bool) {
		for name, q := range v.queues {
			delete(v.queues, name)
			q.Delete()
			if c.tx.Spend(0); c.tx.Spent() {
				return false
			}
		}
		return true
	})
}

// chore runs a step in each turn, within the allowance of calls, until it is done. Nobody waits for it.
func (c *core) chore(step func() (done bool)) {
	c.calls.Push(&call{done: make(chan struct{}), run: func(*core) error {
		if step() {
			return nil
		}
		return errAgain
	}})
}
