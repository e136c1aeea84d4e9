package cluster

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/refusal"
)

const (
	stewardPause   = 100 * time.Millisecond
	changePatience = 10 * time.Second
)

var (
	errSingle    = refusal.New(refusal.Conflict, "this broker is a single node; restart it with --node-id and --peers to make it a cluster")
	errUnchanged = refusal.New(refusal.Unavailable, "the cluster did not confirm the change; look at its status, and try again")
)

// Add gives a place in the cluster to the node of that name at that address. The leader takes the node in once it
// answers there with an empty data folder. For a member that is out of reach, Add changes the address.
func (n *Node) Add(ctx context.Context, who *auth.Identity, name, addr string) error {
	if err := n.mayChange(who); err != nil {
		return err
	}
	name, addr = strings.TrimSpace(name), strings.TrimSpace(addr)
	if err := checkMember(name, addr); err != nil {
		return refusal.New(refusal.Invalid, "%s", err)
	}
	return n.change(ctx, func(v *view) (roster, error) {
		m, exists := v.roster.named(name)
		other, taken := v.roster.find(func(other member) bool { return n.addrOf(other) == addr })
		switch {
		case taken && other.Name == name:
			return v.roster, nil
		case taken:
			return v.roster, refusal.New(refusal.Conflict, "node %s has the address %s", other.Name, addr)
		case exists && n.reaches(v, m):
			return v.roster, refusal.New(refusal.Conflict, "node %s is running at %s; stop it before you give it another address", name, n.addrOf(m))
		case !exists && len(v.roster.Members) >= maxMembers:
			return v.roster, refusal.New(refusal.Conflict, "a cluster has at most %d nodes", maxMembers)
		}
		m.Name, m.Addr, m.Added = name, addr, true
		return v.roster.with(m), nil
	})
}

// Remove takes a node out of the cluster, unless those left would lack a majority. The leader is only marked: it hands
// over, and the next leader removes it.
func (n *Node) Remove(ctx context.Context, who *auth.Identity, name string) error {
	if err := n.mayChange(who); err != nil {
		return err
	}
	return n.change(ctx, func(v *view) (roster, error) {
		m, exists := v.roster.named(name)
		if !exists {
			return v.roster, refusal.New(refusal.NotFound, "the cluster has no node %.80q", name)
		}
		if other, busy := v.roster.find(func(other member) bool { return other.Leaving && other.Name != name }); busy && m.ID == n.id {
			return v.roster, refusal.New(refusal.Conflict, "node %s is still being removed", other.Name)
		}
		if !n.hasMajority(v, v.roster.without(name)) {
			return v.roster, refusal.New(refusal.Conflict, "without %s, the nodes that can be reached would not be a majority", name)
		}
		if m.Leaving = true; m.ID == n.id {
			return v.roster.with(m), nil
		}
		return v.roster.without(name), nil
	})
}

func (n *Node) mayChange(who *auth.Identity) error {
	if err := who.NeedTag(auth.Administrator); err != nil || n != nil {
		return err
	}
	return errSingle
}

func (n *Node) reaches(v *view, m member) bool { return m.ID == n.id || v.peers[m.ID].reachable }

func (n *Node) hasMajority(v *view, r roster) bool {
	margin := 0
	for _, m := range r.Members {
		if m.Voter && n.reaches(v, m) {
			margin++
		} else if m.Voter {
			margin--
		}
	}
	return margin > 0
}

// change replaces the roster with the one that edit makes of it, and waits until that is applied.
func (n *Node) change(ctx context.Context, edit func(*view) (roster, error)) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	v := n.view.Load()
	if v.reign == nil {
		return errUnchanged
	}
	next, err := edit(v)
	if err != nil || next.Version == v.roster.Version {
		return err
	}
	change := v.roster.confChange(next)
	if change.Context, err = json.Marshal(next); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changePatience)
	defer cancel()
	n.tell(func(g *group) {
		if !g.reigns(v.reign) || g.raft.ProposeConfChange(change) != nil {
			cancel()
		}
	})
	now := n.await(ctx, func(now *view) bool { return now.roster.Version >= next.Version || now.reign != v.reign })
	if now == nil || !reflect.DeepEqual(now.roster, next) {
		return errUnchanged
	}
	return nil
}

// steward moves each member towards being a voter, or out. It returns when ctx ends, or this node is to hand over.
func (n *Node) steward(ctx context.Context) {
	for commit := n.view.Load().commit; ctx.Err() == nil; pause(ctx, stewardPause) {
		v := n.view.Load()
		for _, m := range v.roster.Members {
			switch p := v.peers[m.ID]; {
			case m.Leaving && !n.hasMajority(v, v.roster.without(m.Name)):
			case m.Leaving && m.ID == n.id:
				pause(ctx, reportPause) // a node that has yet to apply a change of the roster will not take over
				return
			case m.Leaving:
				n.amend(ctx, m, "removed a node", func(r roster) roster { return r.without(m.Name) })
			case !n.reaches(v, m):
				n.seat(ctx, m)
			case !m.Voter && p.following && p.held >= commit:
				voter := m
				voter.Voter = true
				n.amend(ctx, m, "a node has caught up, and now votes", func(r roster) roster { return r.with(voter) })
			}
		}
		commit = v.commit
	}
}

// seat gives a member's place to an empty node that answers at its address under its name. The place's last holder is
// removed first, which costs no majority, since it is out of reach.
func (n *Node) seat(ctx context.Context, m member) {
	other, err := n.meet(ctx, m)
	if err != nil || other.Cluster != "" || other.HasData || other.ID == m.ID {
		return
	}
	vacant := member{Name: m.Name, Addr: m.Addr, Added: m.Added}
	if m.ID != 0 {
		n.amend(ctx, m, "a node is back without its data, and loses its vote until it has caught up", func(r roster) roster { return r.with(vacant) })
	}
	learner := vacant
	learner.ID = other.ID
	n.amend(ctx, vacant, "took in a node as a learner", func(r roster) roster { return r.with(learner) })
}

// amend makes a change if the member is still as it was seen. If that fails, the steward's next round tries again.
func (n *Node) amend(ctx context.Context, seen member, news string, edit func(roster) roster) {
	err := n.change(ctx, func(v *view) (roster, error) {
		if m, _ := v.roster.named(seen.Name); m != seen {
			return v.roster, errUnchanged
		}
		return edit(v.roster), nil
	})
	if err == nil {
		n.log.Info(news, "node", seen.Name)
	}
}
