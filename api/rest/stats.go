package rest

import (
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/when"
)

type statsQuery struct {
	VHost    string `query:"vhost" doc:"Leave it out for each of your vhosts."`
	Exchange string `query:"exchange" doc:"Empty or amq.default is the default exchange. Leave it out for every exchange."`
	Span     string `query:"span" default:"24h" doc:"How far the timeline looks ahead, written as a delay. 0 leaves it out."`
}

// Tally counts messages.
type Tally struct {
	Pending int64 `json:"pending"`
	Overdue int64 `json:"overdue" doc:"Of the pending ones, those that were due before the current second."`
	Parked  int64 `json:"parked"`
}

type exchangeTally struct {
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Tally
}

type bar struct {
	From  instant `json:"from"`
	To    instant `json:"to"`
	Count int64   `json:"count"`
}

type parking struct {
	Bytes   int64 `json:"bytes"`
	Evicted int64 `json:"evicted" doc:"Parked messages that were dropped for being past the time or byte budget."`
	Alarm   bool  `json:"alarm" doc:"Half of the time or byte budget is used."`
}

type stats struct {
	Tally
	Exchanges []exchangeTally `json:"exchanges" nullable:"false"`
	Timeline  []bar           `json:"timeline" nullable:"false"`
	Parking   *parking        `json:"parking,omitzero" doc:"Of the whole broker, and so only for users with the monitoring tag."`
}

func (a *api) serveStats() {
	serve(a, operation("get-stats", "GET /v1/stats", "Count pending and parked messages, and show when they fall due"), a.stats)
}

func (a *api) stats(c *call, q *statsQuery) (*reply[stats], error) {
	span, err := when.ParseDelay(q.Span)
	if err != nil {
		return nil, inQuery("span", invalid("%v", err))
	}
	o, err := a.broker.Outlook(c, c.who, broker.OutlookQuery{VHost: q.VHost, Exchange: c.exchange(), Span: delay(span).duration()})
	var totals *parking
	if o.HasParking {
		totals = &parking{o.Parking.Bytes, o.Parking.Evicted, o.Parking.Alarm}
	}
	return &reply[stats]{stats{
		Tally: Tally(o.Tally),
		Exchanges: mapped(o.Exchanges, func(x broker.ExchangeTally) exchangeTally {
			return exchangeTally{x.VHost, x.Exchange, Tally(x.Tally)}
		}),
		Timeline: mapped(o.Timeline, func(b broker.Bar) bar { return bar{instant(b.From), instant(b.To), b.Count} }),
		Parking:  totals,
	}}, err
}
