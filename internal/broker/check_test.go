package broker

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/bridge/handoff"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/queue"
	"github.com/duemq/duemq/scheduler"
)

// copyFixture returns a rig whose broker is down, with a copy of a fixture on its disk.
func copyFixture(t *testing.T, name string) desk {
	d := desk{newSimRig(t, Options{})}
	d.closeStore()
	d.files, d.now = vfs.NewCrashableMem(), fixtureStartMs+fixtureAgeMs
	found, err := vfs.Clone(vfs.Default, d.files, fixtures+name, "data")
	if d.must(err); !found {
		t.Fatalf("there is no fixture %s", name)
	}
	return d
}

func (d desk) checkFolder() (Report, error) {
	return Check(d.t.Context(), store.Options{Dir: "data", FS: d.files}, func(int) {})
}

// records returns the keys in the store of a running broker.
func (d desk) records() (keys [][]byte) {
	for _, space := range store.Spaces() {
		for key := range d.store.Tx().Scan(space.Bounds()) {
			keys = append(keys, bytes.Clone(key))
		}
	}
	return keys
}

func TestTheFirstFixtureOpensWhole(t *testing.T) { copyFixture(t, "format-1").expectFixture() }

func (d desk) expectFixture() {
	report, err := d.checkFolder()
	d.must(err)
	d.expect("faults", report.Faults, []string{})
	d.expect("holdings", report.Holdings, scheduler.Holdings{Pending: 4, Parked: 1, Recurring: 1})
	d.expect("queued messages and large bodies", []int64{report.Queued, report.LargeBodies}, []int64{5, 2})
	d.start()
	d.expectFixtureDefinitions()
	d.expectFixtureScheduler()

	d.expect("ranked", d.takeAll("ranked"), []string{"urgent", string(fixtureLarge), "expiring", "overdue"})
	d.expect("before its retry", d.takeAll("retried"), []string{})
	d.pass(time.Minute)
	d.expect("after its retry", d.takeAll("retried"), []string{"retried"})
	for _, body := range []string{"keyed", "moved", string(fixtureLarge), "unfolded"} {
		d.pass(24 * time.Hour)
		d.expect("a day's messages", d.takeAll("q"), []string{body})
	}
	d.pass(200 * 24 * time.Hour)
	d.expect("the schedule's run", d.takeAll("q"), []string{"recurring"})
}

func (d desk) takeAll(name string) (taken []string) {
	for _, m := range answer(d, func(ctx context.Context) ([]QueuedMessage, error) {
		return d.broker.GetMessages(ctx, auth.System, catalog.DefaultVHost, name, 10, queue.Acked)
	}) {
		taken = append(taken, string(m.Body))
	}
	return taken
}

func (d desk) expectFixtureDefinitions() {
	c := d.broker.core
	about := c.vhosts["shop"].about
	d.expect("the vhost", []any{about.Description, about.Tags, about.DefaultQueueType}, "[The shop [live] quorum]")
	users := c.accounts.Users()
	app := users[slices.IndexFunc(users, func(u auth.User) bool { return u.Name == "app" })]
	d.expect("the user", []any{len(users), app.Tags, app.PasswordHash}, []any{2, "[policymaker]", fixtureHash})
	d.expect("its rights", c.accounts.Find("app").Permissions(), []auth.Permission{{User: "app", VHost: "shop", Configure: "^c", Write: "^w", Read: "^r"}})
	d.expect("the policy's limit", d.queue("q").Rules().MaxLength, 99)
	bridge := answer(d, func(ctx context.Context) (handoff.Status, error) {
		return d.broker.GetBridge(ctx, auth.System, "shop", "old")
	})
	d.expect("the bridge", []any{bridge.Queue, bridge.Exchange, len(bridge.URIs)}, "[in out 1]")
}

func (d desk) expectFixtureScheduler() {
	again, err := d.schedule("batch-1", d.fixtureBatch()...)
	d.must(err)
	d.expect("the receipt", again[0].Duplicate, true)
	moved := answer(d, func(ctx context.Context) (Pending, error) { return d.broker.Get(ctx, auth.System, again[1].ID) })
	d.expect("the moved message's time", moved.DeliverAt, timeOf(fixtureStartMs+2*dayMs))
	keyed := answer(d, func(ctx context.Context) (Page[Pending], error) {
		return d.broker.List(ctx, auth.System, Filter{VHost: catalog.DefaultVHost, Key: "order-1"}, Paging{})
	})
	d.expect("the keyed message", keyed.Messages[0].ID, again[0].ID)
	parked := answer(d, func(ctx context.Context) (Page[Parked], error) {
		return d.broker.ListParked(ctx, auth.System, ParkedFilter{VHost: catalog.DefaultVHost}, Paging{})
	}).Messages[0]
	d.expect("the parked message", []any{string(parked.Message.Body), parked.Reason}, []any{"parked", scheduler.NoRoute})
}

// declared reads letters from the source, so that a new constant cannot be forgotten.
func declared(t *testing.T, files, pattern string) (letters []string) {
	paths, _ := filepath.Glob(files) // only a bad pattern fails
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(source, -1) {
			letters = append(letters, string(match[1]))
		}
	}
	return slices.Sorted(slices.Values(letters))
}

func TestTheFixturesHoldEveryKeySpaceAndKindOfDefinition(t *testing.T) {
	folders, _ := filepath.Glob(fixtures + "format-*") // only a bad pattern fails
	var spaces, kinds []string
	for _, folder := range folders {
		d := copyFixture(t, filepath.Base(folder))
		d.start()
		for _, key := range d.records() {
			if spaces = append(spaces, string(key[1:2])); store.Space(key[1]) == store.Definitions {
				kinds = append(kinds, string((&store.Record{Rest: key[store.PrefixBytes:]}).Bytes()))
			}
		}
	}
	for _, set := range [][2][]string{
		{spaces, declared(t, "../store/*.go", `Space = '(.)'`)},
		{kinds, declared(t, "../catalog/*.go", `[a-z]Kind +?= "(.)"`)},
	} {
		if got := slices.Compact(slices.Sorted(slices.Values(set[0]))); len(got) == 0 || !slices.Equal(got, set[1]) {
			t.Errorf("the fixtures hold %v, and the source declares %v", got, set[1])
		}
	}
}

func TestCheckMissesNoLostOrStrayRecord(t *testing.T) {
	d := copyFixture(t, "format-1")
	d.start()
	keys := d.records()
	d.pass(2 * time.Second)
	swept := d.records()
	keys = slices.DeleteFunc(keys, func(key []byte) bool { // a timer that has fired is not missed
		return store.Space(key[1]) == store.QueueTimers && !slices.ContainsFunc(swept, func(kept []byte) bool { return bytes.Equal(kept, key) })
	})
	expectFault := func(what string, key []byte, change func(*store.Tx)) {
		d := copyFixture(t, "format-1")
		st, err := store.Open(store.Options{Dir: "data", FS: d.files})
		d.must(err)
		change(st.Tx())
		d.must(st.Tx().Commit())
		d.must(st.Close())
		if report, err := d.checkFolder(); err == nil && len(report.Faults) == 0 {
			t.Errorf("a %s record went unnoticed: %q", what, key)
		}
	}
	for _, key := range keys {
		// Nothing else tells of a definition or a setting.
		if space := store.Space(key[1]); space != store.Definitions && space != store.Meta {
			expectFault("lost", key, func(tx *store.Tx) { tx.Remove(key) })
		}
	}
	for _, space := range append(store.Spaces(), 'z') {
		if key := space.Prefix(nil, 77, 77); space != store.Meta {
			expectFault("stray", key, func(tx *store.Tx) { tx.Put(key, []byte{1}) })
		}
	}
}
