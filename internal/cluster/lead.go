package cluster

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// requestGrace is how long HTTP requests have to finish when a leader resigns.
	requestGrace = 500 * time.Millisecond
	// handOverPatience covers two attempts, each of which Raft gives an election's time.
	handOverPatience = 2 * (electionTicks + heartbeatTicks) * tick
)

// serving is a running broker.
type serving struct {
	reign   *reign
	service Service
	amqp    *handoff
	// Each HTTP request holds a read lock. Stopping takes the write lock for good.
	requests sync.RWMutex
}

// Service returns the broker's service if it is on this node now, or nil.
func (n *Node) Service() Service {
	if s := n.view.Load().local; s != nil {
		return s.service
	}
	return nil
}

// lead runs a broker for each reign, one after the other, until the node resigns.
func (n *Node) lead() {
	defer close(n.resigned)
	for n.resigning.Err() == nil {
		v := n.await(n.resigning, func(v *view) bool { return v.reign != nil && v.reign.ctx.Err() == nil })
		if v == nil {
			break
		}
		if err := n.govern(v.reign); err != nil {
			n.fail(err)
		}
		if v.reign.ctx.Err() == nil {
			n.handOver()
			n.tell(func(g *group) {
				if g.reign == v.reign { // nobody took over, so the next broker gets a reign of its own
					g.endReign()
				}
			})
			<-v.reign.ctx.Done()
		}
	}
	n.handOver()
}

// govern serves until the reign ends, the node resigns, or it is to leave the cluster.
func (n *Node) govern(r *reign) error {
	ctx, cancel := context.WithCancel(r.ctx)
	defer context.AfterFunc(n.resigning, cancel)()
	var steward sync.WaitGroup
	defer steward.Wait()
	defer cancel()
	steward.Go(func() {
		defer cancel()
		n.steward(ctx)
	})
	if n.await(ctx, func(v *view) bool { return !v.roster.Forming }) == nil {
		return nil
	}
	n.reading.RLock()
	defer n.reading.RUnlock()
	n.steady.Lock()
	release := sync.OnceFunc(n.steady.Unlock)
	defer release()
	led := n.store.Lead(r)
	s := &serving{reign: r, amqp: newHandoff(n.config.AMQP.Addr())}
	var err error
	if s.service, err = n.config.Serve(n, led, s.amqp); err == nil {
		n.log.Info("serving as the leader", "term", r.term)
		closed := make(chan struct{})
		defer close(closed)
		go func() { // closing its clients takes far longer than ending its turns
			select {
			case <-s.service.Done():
				release()
			case <-closed:
			}
		}()
		err = n.serve(ctx, s)
	}
	if err = errors.Join(err, led.Close()); errors.Is(err, errDeposed) {
		n.log.Warn("closed all clients, since this node no longer leads", "term", r.term)
		return nil
	}
	return err
}

func (n *Node) serve(ctx context.Context, s *serving) error {
	n.tell(func(g *group) { g.local, g.stale = s, true })
	select {
	case <-ctx.Done():
	case <-s.service.Done():
	}
	n.tell(func(g *group) { g.local, g.stale = nil, true })
	idle := make(chan struct{})
	go func() {
		s.requests.Lock()
		defer close(idle)
	}()
	select {
	case <-idle:
	case <-s.reign.ctx.Done():
	case <-time.After(requestGrace):
	}
	return s.service.Close()
}

// handOver returns once another node leads, or none will.
func (n *Node) handOver() {
	ctx, cancel := context.WithTimeout(n.life, handOverPatience)
	defer cancel()
	if n.view.Load().leader != n.id {
		return
	}
	n.await(ctx, func(v *view) bool {
		if v.leader == n.id {
			n.tell(func(g *group) {
				if g.leader == g.id && g.raft.BasicStatus().LeadTransferee == 0 && !g.transfer() {
					cancel()
				}
			})
		}
		return v.leader != n.id && v.leader != 0 || !n.hasMajority(v, v.roster) // until then, its vote may be needed
	})
}
