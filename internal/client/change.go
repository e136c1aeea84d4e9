package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/oklog/ulid/v2"

	"github.com/duemq/duemq/internal/phrase"
)

// action is a change to messages that are named by id or selected by a filter.
type action struct {
	listing      listing
	method, verb string // the verb ends the path, if the method does not say it all
	tally, done  string // the word for what was done, in JSON and in a sentence
	usage        string // what to say when nothing is selected
}

var cancelling = action{
	listing: pending, method: http.MethodDelete, tally: "cancelled", done: "Cancelled",
	usage: "say what to cancel: ids, --key, or any of --exchange, --routing-key, --from and --to",
}

var firing = action{listing: pending, method: http.MethodPost, verb: "fire", tally: "fired", done: "Fired", usage: "give the ids to fire"}

// Cancel cancels pending messages, by id or by a filter that is not empty.
func (c *Client) Cancel(ctx context.Context, ids []string, f Filter) error {
	return c.apply(ctx, cancelling, ids, f, false)
}

// Fire delivers pending messages now.
func (c *Client) Fire(ctx context.Context, ids []string) error {
	return c.apply(ctx, firing, ids, Filter{}, false)
}

// Reschedule moves a pending message.
func (c *Client) Reschedule(ctx context.Context, id string, due Due) error {
	path, err := pending.pathTo(id)
	if err != nil {
		return err
	}
	body, err := json.Marshal(due)
	if err != nil {
		return err
	}
	answer, err := fetch[json.RawMessage](ctx, c, request{method: http.MethodPatch, path: path, body: body})
	if err != nil {
		return err
	}
	return c.printDue("Moved", answer)
}

func (l listing) pathTo(id string) (string, error) {
	parsed, err := ulid.ParseStrict(strings.TrimSpace(id))
	if err != nil {
		return "", fmt.Errorf("%q is not a message id, which has 26 letters and digits; a key goes after --key in `duemq list` and `duemq cancel`", id)
	}
	return l.path + "/" + parsed.String(), nil
}

func (c *Client) apply(ctx context.Context, a action, ids []string, f Filter, all bool) error {
	switch bulk := all || f != (Filter{}); {
	case bulk && len(ids) > 0:
		return errors.New("give ids or filters, not both")
	case bulk:
		return c.applyInBulk(ctx, a, f)
	case len(ids) > 0:
		return c.applyToEach(ctx, a, ids)
	}
	return errors.New(a.usage)
}

// applyToEach goes on past a message that is refused, since the others may be about to fall due.
func (c *Client) applyToEach(ctx context.Context, a action, ids []string) error {
	paths := make([]string, len(ids))
	for i, id := range ids {
		var err error
		if paths[i], err = a.listing.pathTo(id); err != nil {
			return err
		}
	}
	var done int64
	var failure error
	for _, path := range paths {
		_, err := fetch[struct{}](ctx, c, request{method: a.method, path: withVerb(path, a.verb)})
		if err == nil {
			done++
			continue
		}
		if failure != nil {
			c.remark("%v", failure)
		}
		if failure = err; !refusesContent(err) {
			break
		}
	}
	if done == 0 {
		return failure
	}
	return errors.Join(failure, c.printTally(a, map[string]int64{a.tally: done}))
}

func (c *Client) applyInBulk(ctx context.Context, a action, f Filter) error {
	query, err := c.query(f)
	if err != nil {
		return err
	}
	tally, err := fetch[map[string]int64](ctx, c, request{method: a.method, path: withVerb(a.listing.path, a.verb), query: query, bulk: true})
	if err != nil {
		return err
	}
	if err := c.printTally(a, tally); err != nil {
		return err
	}
	if left := tally["still_parked"]; left > 0 {
		return fmt.Errorf("%s could not be replayed; `duemq parked` says why", phrase.Count(left, a.listing.noun))
	}
	return nil
}

func withVerb(path, verb string) string { return strings.TrimSuffix(path+"/"+verb, "/") }

func (c *Client) printTally(a action, tally map[string]int64) error {
	return c.result(tally, "%s %s.", a.done, phrase.Count(tally[a.tally], a.listing.noun))
}
