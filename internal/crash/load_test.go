package crash

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/duemq/duemq/internal/server"
)

const (
	exchangeName = "later"
	queueName    = "work"
	crashes      = 4
)

func openChannel(t *testing.T, addr string) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial("amqp://guest:guest@" + addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

func declare(t *testing.T, ch *amqp.Channel) {
	t.Helper()
	must(t, ch.ExchangeDeclare(exchangeName, "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	_, err := ch.QueueDeclare(queueName, true, false, false, false, nil)
	must(t, err)
	must(t, ch.QueueBind(queueName, "", exchangeName, false, nil))
}

func publish(t *testing.T, ch *amqp.Channel) *amqp.DeferredConfirmation {
	t.Helper()
	confirmation, err := ch.PublishWithDeferredConfirm(exchangeName, "", false, false, amqp.Publishing{Body: []byte("hello")})
	must(t, err)
	return confirmation
}

func startServer(t *testing.T, c server.Config) *server.Server {
	t.Helper()
	c.DataDir, c.AMQPAddr, c.HTTPAddr = "data", anyPort, anyPort
	s, err := server.Start(c)
	must(t, err)
	return s
}

// load publishes and consumes through one life of the broker after another, and keeps account of every message.
type load struct {
	t       *testing.T
	clients sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond
	life     int // what is heard from an earlier one does not count
	due      []time.Time
	arrived  map[uint32]bool
	owed     map[uint32]bool // confirmed, and yet to arrive
	confirms int
}

func newLoad(t *testing.T) *load {
	l := &load{t: t, arrived: map[uint32]bool{}, owed: map[uint32]bool{}}
	l.changed = sync.NewCond(&l.mu)
	return l
}

// note records something that was heard in a life, unless that life is over.
func (l *load) note(life int, record func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if life == l.life {
		record()
		l.changed.Broadcast()
	}
}

func (l *load) consume(addr string) {
	ch, life := openChannel(l.t, addr), l.life
	if life == 0 {
		declare(l.t, ch)
	}
	must(l.t, ch.Qos(100, 0, false))
	deliveries, err := ch.Consume(queueName, "", false, false, false, false, nil)
	must(l.t, err)
	l.clients.Go(func() {
		for d := range deliveries {
			id, now := binary.BigEndian.Uint32(d.Body), time.Now()
			l.note(life, func() {
				if early := l.due[id].Sub(now); early > 0 {
					l.t.Errorf("message %d came %v early", id, early)
				}
				if l.arrived[id] && !d.Redelivered {
					l.t.Errorf("message %d came again, and not as redelivered", id)
				}
				l.arrived[id] = true
				delete(l.owed, id)
			})
			_ = d.Ack(false) // the broker may be dead
		}
	})
}

// publish sends plain and delayed messages, some of them large, until the connection ends.
func (l *load) publish(addr string) {
	ch, life := openChannel(l.t, addr), l.life
	must(l.t, ch.Confirm(false))
	for range 32 {
		l.clients.Go(func() {
			for {
				delay, body := max(0, rand.Int32N(800)-400), make([]byte, 4+rand.IntN(9)*rand.IntN(1200))
				l.mu.Lock()
				id := uint32(len(l.due))
				l.due = append(l.due, time.Now().Add(time.Duration(delay)*time.Millisecond))
				l.mu.Unlock()
				binary.BigEndian.PutUint32(body, id)
				confirmation, err := ch.PublishWithDeferredConfirm(exchangeName, "", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": delay}, Body: body})
				if err != nil || !confirmation.Wait() {
					return
				}
				l.note(life, func() {
					if l.confirms++; !l.arrived[id] {
						l.owed[id] = true
					}
				})
			}
		})
	}
}

// when waits for a condition, and then acts while the clients can record nothing.
func (l *load) when(condition func() bool, act func()) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	deadline := time.Now().Add(patience)
	defer time.AfterFunc(patience, l.changed.Broadcast).Stop()
	for ; !condition(); l.changed.Wait() {
		if time.Now().After(deadline) {
			l.t.Fatalf("gave up with %d of %d confirmed messages missing", len(l.owed), l.confirms)
		}
	}
	act()
	l.life++
}

// runUntil puts the broker under load, and crashes it in the midst of that.
func (l *load) runUntil(addr string, crash func()) {
	enough := l.confirms + 300 + rand.IntN(700)
	l.consume(addr)
	l.publish(addr)
	l.when(func() bool { return l.confirms >= enough }, crash)
}

func (l *load) expectTheRest(addr string) {
	if len(l.owed) == 0 {
		l.t.Error("no confirmed message was left to survive the last crash")
	}
	l.consume(addr)
	l.when(func() bool { return len(l.owed) == 0 }, func() {})
}

func TestEveryConfirmedMessageSurvivesSIGKILL(t *testing.T) {
	l, folder := newLoad(t), t.TempDir()
	for range crashes {
		p := serveFolder(t, folder).start(t)
		l.runUntil(p.amqpAddr, func() { must(t, p.Process.Kill()) })
		_ = p.Wait() // it reports the kill
		l.clients.Wait()
	}
	l.expectTheRest(serveFolder(t, folder).start(t).amqpAddr)
}

func TestEveryConfirmedMessageSurvivesAPowerCut(t *testing.T) {
	l, files := newLoad(t), vfs.NewCrashableMem()
	for range crashes {
		s := startServer(t, server.Config{FS: files})
		l.runUntil(s.AMQPAddr().String(), func() { files = files.CrashClone(vfs.CrashCloneCfg{}) })
		must(t, s.Close())
		l.clients.Wait()
	}
	s := startServer(t, server.Config{FS: files})
	l.expectTheRest(s.AMQPAddr().String())
	must(t, s.Close())
}
