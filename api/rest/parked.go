package rest

import (
	"strings"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/scheduler"
)

type parkedMessage struct {
	Message
	Reason      string  `json:"reason"`
	Explanation string  `json:"explanation" doc:"The reason in plain words."`
	Queue       string  `json:"queue,omitzero" doc:"The one queue that this copy was bound for, if it got that far."`
	ParkedAt    instant `json:"parked_at"`
}

func parkedOf(p broker.Parked) parkedMessage {
	return parkedMessage{messageOf(p.Pending), p.Reason.String(), p.Reason.Explanation(), p.Queue, instant(p.ParkedAt)}
}

// ParkedFilter is the parameters that select parked messages.
type ParkedFilter struct {
	Place
	Reason string `query:"reason" example:"no_route"`
}

func (f *ParkedFilter) filter(c *call) (broker.ParkedFilter, error) {
	reason, known := scheduler.ParseReason(f.Reason)
	if !known && f.Reason != "" {
		var names []string
		for r := scheduler.Reason(1); r.String() != ""; r++ {
			names = append(names, r.String())
		}
		return broker.ParkedFilter{}, inQuery("reason", invalid("%q is none of %s", shorten(f.Reason), strings.Join(names, ", ")))
	}
	return broker.ParkedFilter{VHost: f.VHost, Exchange: c.exchange(), Reason: reason}, nil
}

type parkedQuery struct {
	ParkedFilter
	Paging
}

type replayed struct {
	Replayed    int64 `json:"replayed"`
	StillParked int64 `json:"still_parked"`
}

type discarded struct {
	Discarded int64 `json:"discarded"`
}

func (a *api) serveParked() {
	serve(a, operation("list-parked", "GET /v1/parked", "List parked messages, oldest first"), a.listParked)
	serve(a, operation("discard-all-parked", "DELETE /v1/parked", "Discard the parked messages that match"), a.discardAll)
	serve(a, operation("replay-all-parked", "POST /v1/parked/replay", "Replay the parked messages that match"), a.replayAll)
	serve(a, operation("get-parked", "GET /v1/parked/{id}", "Get a parked message"), onMessage(a.broker.GetParked, parkedOf))
	serve(a, operation("discard-parked", "DELETE /v1/parked/{id}", "Discard a parked message"), ending(a.broker.Discard))
	serve(a, operation("replay-parked", "POST /v1/parked/{id}/replay", "Send a parked message to where it was refused"), ending(a.broker.Replay))
}

func (a *api) listParked(c *call, q *parkedQuery) (*reply[page[parkedMessage]], error) {
	return listPage(c, q.filter, q.Paging, a.broker.ListParked, parkedOf)
}

func (a *api) replayAll(c *call, q *ParkedFilter) (*reply[replayed], error) {
	filter, err := q.filter(c)
	if err != nil {
		return nil, err
	}
	result, err := a.broker.ReplayAll(c, c.who, filter)
	return &reply[replayed]{replayed(result)}, err
}

func (a *api) discardAll(c *call, q *ParkedFilter) (*reply[discarded], error) {
	if len(c.query) == 0 {
		return nil, inQuery("", invalid("a bulk delete needs a filter: exchange, reason, or vhost for all that is parked in one"))
	}
	filter, err := q.filter(c)
	if err == nil {
		err = c.checkDeliberate()
	}
	if err != nil {
		return nil, err
	}
	count, err := a.broker.DiscardAll(c, c.who, filter)
	return &reply[discarded]{discarded{count}}, err
}
