package broker

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/outbox"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/queue"
)

// simRig runs the real core on the test's goroutine. The test moves the clock, takes each turn, and says when the disk
// syncs and when the power fails.
type simRig struct {
	t       *testing.T
	options Options
	now     int64
	log     bytes.Buffer

	files   *vfs.MemFS
	disk    *simDisk
	store   *store.Store
	broker  *Broker
	clients []*simClient
}

// simDisk lets a sync through only while the test has the gate unlocked.
type simDisk struct {
	store.Journal
	gate sync.RWMutex
}

func (d *simDisk) Sync() error {
	d.gate.RLock()
	defer d.gate.RUnlock()
	return d.Journal.Sync()
}

func newSimRig(t *testing.T, o Options) *simRig {
	r := &simRig{t: t, options: o, now: 1_800_000_000_000, files: vfs.NewCrashableMem()}
	r.options.Now = func() time.Time { return time.UnixMilli(r.now) }
	r.options.Log = slog.New(slog.NewTextHandler(&r.log, nil))
	r.start()
	t.Cleanup(r.closeStore)
	return r
}

func (r *simRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *simRig) start() {
	disk := &simDisk{}
	disk.gate.Lock()
	st, err := store.Open(store.Options{Dir: "data", FS: r.files, Journal: func(local store.Journal) store.Journal {
		disk.Journal = local
		return disk
	}})
	r.must(err)
	r.disk, r.store, r.clients = disk, st, nil
	r.broker, err = newBroker(st, r.options)
	r.must(err)
}

func (r *simRig) closeStore() {
	if st := r.store; st != nil {
		r.store = nil
		r.disk.gate.Unlock()
		r.must(st.Close())
	}
}

// cutPower loses what is not synced. The broker is down until start.
func (r *simRig) cutPower() {
	r.files = r.files.CrashClone(vfs.CrashCloneCfg{})
	r.closeStore()
}

// stop is a clean stop. The broker is down until start.
func (r *simRig) stop() {
	r.call(r.broker.Drain)
	for _, c := range r.clients {
		c.session.Release()
	}
	r.work()
	r.closeStore()
}

func (r *simRig) turn() {
	for _, c := range r.clients {
		if c.batch != nil && len(c.session.room) < batchesInFlight {
			r.must(c.session.Submit(c.batch))
			c.batch = nil
		}
	}
	r.clients = slices.DeleteFunc(r.clients, func(c *simClient) bool { return c.lost && c.batch == nil })
	r.must(r.broker.turn())
}

// work takes turns until the loop would sleep.
func (r *simRig) work() {
	for range 10_000 {
		if r.turn(); r.broker.core.sleep(r.options.Now()) > 0 {
			return
		}
	}
	r.t.Fatal("the loop spins")
}

func (r *simRig) sync() {
	synced := make(chan struct{})
	r.store.AfterSync(r.store.Tx().Committed(), func() { close(synced) })
	r.disk.gate.Unlock()
	<-synced
	r.disk.gate.Lock()
}

// read hands each client the events that may be sent, and reports whether there were any.
func (r *simRig) read() (heard bool) {
	for _, c := range r.clients {
		for !c.lost && !c.deaf {
			chunk := c.session.Take()
			if chunk == nil {
				break
			}
			for _, e := range chunk.Events {
				c.hear(e)
			}
			c.session.Done([]*outbox.Chunk{chunk}, true)
			heard = true
		}
	}
	return heard
}

// rest goes on until everything is done, on disk and heard.
func (r *simRig) rest() {
	for more := true; more; more = r.read() {
		r.work()
		r.sync()
	}
}

func (r *simRig) pass(d time.Duration) {
	r.rest()
	r.now += d.Milliseconds()
	r.rest()
}

// call serves one of the broker's methods, which waits for the loop.
func (r *simRig) call(method func()) {
	done := make(chan struct{})
	select {
	case <-r.broker.nudged:
	default:
	}
	r.work()
	go func() {
		defer close(done)
		method()
	}()
	for {
		select {
		case <-r.broker.nudged:
			r.rest()
		case <-done:
			return
		}
	}
}

func (r *simRig) stats() Stats {
	r.rest()
	var stats Stats
	var err error
	r.call(func() { stats, err = r.broker.Stats(r.t.Context()) })
	r.must(err)
	return stats
}

func (r *simRig) queue(name string) *queue.Queue {
	return r.broker.core.vhosts[catalog.DefaultVHost].queues[name]
}

// expectNoMessageKeys lets the housekeeping finish, and fails if the store then holds more than its definitions.
func (r *simRig) expectNoMessageKeys() {
	r.t.Helper()
	for range 3 {
		r.pass(time.Hour)
	}
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	r.must(store.Scan(snapshot, nil, nil, func(key, _ []byte) bool {
		if space := store.Space(key[1]); space != store.Meta && space != store.Definitions {
			r.t.Errorf("a key is left behind in space %c: %x", space, key)
		}
		return !r.t.Failed()
	}))
}

// simClient is a session with one channel.
type simClient struct {
	rig        *simRig
	session    *Session
	channel    *Channel
	batch      *Batch
	hear       func(outbox.Event)
	events     []outbox.Event // what it has heard, unless hear is replaced
	lost, deaf bool
}

func (r *simRig) connect(vhost string) *simClient {
	session, err := r.broker.connect(Client{Who: auth.System, VHost: vhost})
	r.must(err)
	c := &simClient{rig: r, session: session, channel: session.NewChannel(1)}
	c.hear = func(e outbox.Event) { c.events = append(c.events, e) }
	r.clients = append(r.clients, c)
	c.do(func(ch *Channel) error {
		ch.Open()
		return nil
	})
	return c
}

func (c *simClient) commands() *Batch {
	if c.batch == nil {
		c.batch = NewBatch()
	}
	return c.batch
}

// do adds a method that must succeed.
func (c *simClient) do(method func(*Channel) error) {
	c.commands().Run(c.channel, 0, 0, func() error {
		c.rig.must(method(c.channel))
		return nil
	})
}

// lose drops the connection with its events unwritten.
func (c *simClient) lose() {
	c.lost = true
	c.do(func(*Channel) error {
		c.session.Close(nil)
		c.session.Release()
		return nil
	})
}

// simArgs builds a table from names and values, which are strings or ints.
func simArgs(pairs ...any) (table wire.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		if text, ok := pair[1].(string); ok {
			table = table.Append(pair[0].(string), wire.String(text))
		} else {
			table = table.Append(pair[0].(string), wire.Int64(int64(pair[1].(int))))
		}
	}
	return table
}

func (c *simClient) declareQueue(name string, args wire.Table, boundTo ...string) {
	c.do(func(ch *Channel) error {
		_, err := ch.DeclareQueue(queue.Spec{Name: name, Durable: true, Args: args}, false)
		for _, source := range boundTo {
			c.rig.must(ch.Bind(exchange.Binding{Source: source, Destination: name}))
		}
		return err
	})
}

// declareDelayed declares a delayed fanout exchange.
func (c *simClient) declareDelayed(name string) {
	c.do(func(ch *Channel) error {
		return ch.DeclareExchange(exchange.Spec{Name: name, Type: "x-delayed-message", Durable: true, Args: simArgs("x-delayed-type", "fanout")}, false)
	})
}

func (c *simClient) consume(name string, prefetch int, autoAck bool) {
	c.do(func(ch *Channel) error {
		ch.Qos(prefetch, false)
		_, err := ch.Consume(name, queue.Subscription{Tag: name, AutoAck: autoAck}, nil)
		return err
	})
}

func (r *simRig) message(exchangeName, key string, fields wire.Fields, body []byte) *message.Message {
	m := &message.Message{Exchange: []byte(exchangeName), RoutingKey: []byte(key), Properties: fields.Append(nil), Body: body}
	r.must(m.Admit("guest"))
	return m
}

// publish sends a mandatory message with the headers given as to simArgs.
func (c *simClient) publish(exchangeName, key string, body []byte, headers ...any) {
	fields := wire.Fields{Present: wire.HasHeaders, Headers: simArgs(headers...)}
	c.commands().Publish(c.channel, c.rig.message(exchangeName, key, fields, body), true)
}

func (c *simClient) settle(tag uint64, multiple bool, outcome queue.Outcome) {
	c.commands().Settle(c.channel, 0, tag, multiple, outcome)
}

// heard counts the events of a kind.
func (c *simClient) heard(kind outbox.Kind) (count int) {
	for _, e := range c.events {
		if e.Kind == kind {
			count++
		}
	}
	return count
}
