package queue

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// unset stands for a limit or a time that is not given.
const unset = -1

// quorumDeliveryLimit applies to a quorum-typed queue that sets none.
const quorumDeliveryLimit = 20

// Rules are what a queue's arguments ask for. A number that is not given is -1, and times are in milliseconds.
type Rules struct {
	Quorum       bool
	MaxPriority  uint8
	SingleActive bool

	MaxLength, MaxBytes int64
	Overflow            Overflow
	MessageTTL, Expires int64

	DeadLetterExchange, DeadLetterKey       string
	HasDeadLetterExchange, HasDeadLetterKey bool

	DeliveryLimit   int64
	ConsumerTimeout int64
	Retry           Retry
}

// The arguments that only one type of queue takes.
var (
	classicOnly = []string{"x-max-priority", "x-queue-mode", "x-queue-version"}
	quorumOnly  = []string{"x-delivery-limit", "x-dead-letter-strategy"}
)

// comparedArgs must be the same when a queue is declared again. RabbitMQ ignores the rest.
var comparedArgs = slices.Concat(classicOnly, quorumOnly, []string{
	"x-expires", "x-message-ttl", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-max-length",
	"x-max-length-bytes", "x-overflow", "x-single-active-consumer", "x-quorum-initial-group-size",
	"x-delayed-retry-type", "x-delayed-retry-min", "x-delayed-retry-max",
})

// ParseRules reads and checks the values of a queue's arguments. Unknown arguments are ignored.
func ParseRules(spec Spec) (Rules, error) {
	a := arguments{table: spec.Args, resource: spec.Resource()}
	r := Rules{
		Quorum:          a.queueType(),
		MaxPriority:     uint8(max(0, a.integer("x-max-priority", 0, math.MaxUint8))),
		SingleActive:    a.boolean("x-single-active-consumer"),
		MaxLength:       a.integer("x-max-length", 0, math.MaxInt64),
		MaxBytes:        a.integer("x-max-length-bytes", 0, math.MaxInt64),
		Overflow:        Overflow(a.choice("x-overflow", "drop-head", "reject-publish", "reject-publish-dlx")),
		MessageTTL:      a.integer("x-message-ttl", 0, message.MaxTTL),
		Expires:         a.integer("x-expires", 1, message.MaxTTL),
		DeliveryLimit:   max(unset, a.integer("x-delivery-limit", math.MinInt64, math.MaxInt64)),
		ConsumerTimeout: a.integer("x-consumer-timeout", 0, message.MaxDelay),
		Retry:           a.retry(),
	}
	r.DeadLetterExchange, r.HasDeadLetterExchange = a.name("x-dead-letter-exchange")
	r.DeadLetterKey, r.HasDeadLetterKey = a.name("x-dead-letter-routing-key")
	if r.HasDeadLetterKey && !r.HasDeadLetterExchange {
		a.refuse("x-dead-letter-routing-key", "it needs x-dead-letter-exchange")
	}
	if r.Quorum && !a.has("x-delivery-limit") {
		r.DeliveryLimit = quorumDeliveryLimit
	}
	// These change nothing: every queue pages to disk, and dead-letters exactly once.
	a.choice("x-queue-mode", "default", "lazy")
	a.choice("x-dead-letter-strategy", "at-most-once", "at-least-once")
	a.choice("x-queue-leader-locator", "client-local", "balanced", "random", "least-leaders")
	a.integer("x-quorum-initial-group-size", 1, math.MaxInt64)
	a.integer("x-queue-version", 1, 2)
	return r, a.err
}

func (r *Rules) typeName() string {
	if r.Quorum {
		return "quorum"
	}
	return "classic"
}

// CheckType refuses a new queue whose properties or arguments belong to the other type of queue.
func (r *Rules) CheckType(spec Spec) error {
	foreign := quorumOnly
	if r.Quorum {
		foreign = classicOnly
	}
	for _, name := range foreign {
		if _, present := spec.Args.Get(name); present {
			return refusal.New(refusal.Invalid, "invalid arg '%s' for %s of queue type rabbit_%s_queue", name, spec.Resource(), r.typeName())
		}
	}
	var property string
	switch {
	case !r.Quorum:
		return nil
	case spec.AutoDelete:
		property = "auto-delete"
	case spec.Exclusive:
		property = "exclusive-owner"
	case !spec.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return refusal.New(refusal.Invalid, "invalid property '%s' for %s", property, spec.Resource())
}

// CheckEquivalent refuses a second declaration that differs from the first.
func (q *Queue) CheckEquivalent(spec Spec, rules Rules) error {
	resource := spec.Resource()
	// RabbitMQ makes an exclusive queue transient, whatever is asked.
	if err := refusal.CompareField("durable", resource, spec.Lasts(), q.spec.Lasts()); err != nil {
		return err
	}
	if err := refusal.CompareField("auto_delete", resource, spec.AutoDelete, q.spec.AutoDelete); err != nil {
		return err
	}
	if err := refusal.CompareField("x-queue-type", resource, rules.typeName(), q.rules.typeName()); err != nil {
		return err
	}
	for _, name := range comparedArgs {
		if err := refusal.CompareArg(name, resource, spec.Args, q.spec.Args); err != nil {
			return err
		}
	}
	return nil
}

// ReadArgs takes a consumer's priority and timeout from the arguments of its consume.
func (sub *Subscription) ReadArgs(args wire.Table, q *Queue) error {
	a := arguments{table: args, resource: q.spec.Resource()}
	if a.has("x-priority") {
		sub.Priority = a.integer("x-priority", math.MinInt64, math.MaxInt64)
	}
	sub.TimeoutMs = max(0, a.integer("x-consumer-timeout", 0, message.MaxDelay))
	return a.err
}

// arguments reads typed values out of a table, and keeps the first refusal.
type arguments struct {
	table    wire.Table
	resource string
	err      error
}

func (a *arguments) refuse(name, format string, args ...any) {
	if a.err == nil {
		a.err = refusal.New(refusal.Invalid, "invalid arg '%s' for %s: %s", name, a.resource, fmt.Sprintf(format, args...))
	}
}

func (a *arguments) has(name string) bool {
	_, present := a.table.Get(name)
	return present
}

func (a *arguments) integer(name string, lowest, highest int64) int64 {
	v, present := a.table.Get(name)
	n, ok := v.Int()
	switch {
	case !present:
		return unset
	case !ok:
		a.refuse(name, "expected integer, got %s", v.TypeName())
	case n < lowest:
		a.refuse(name, "%d is below %d", n, lowest)
	case n > highest:
		a.refuse(name, "%d is above %d", n, highest)
	}
	return n
}

func (a *arguments) boolean(name string) bool {
	v, present := a.table.Get(name)
	b, ok := v.Bool()
	if present && !ok {
		a.refuse(name, "expected bool, got %s", v.TypeName())
	}
	return b
}

// choice returns the index of the word given, or 0 if none is.
func (a *arguments) choice(name string, words ...string) int {
	v, present := a.table.Get(name)
	text, _ := v.Text()
	i := slices.Index(words, string(text))
	if present && i < 0 {
		a.refuse(name, "%s is not one of %s", v, strings.Join(words, ", "))
	}
	return max(i, 0)
}

// name reads an exchange name or a routing key.
func (a *arguments) name(name string) (string, bool) {
	v, present := a.table.Get(name)
	text, ok := v.Text()
	if present && !ok && a.err == nil {
		a.err = refusal.WrongType(name, a.resource, v)
	}
	if len(text) > wire.MaxShortString {
		a.refuse(name, "longer than %d bytes", wire.MaxShortString)
	}
	return string(text), present
}

func (a *arguments) queueType() (quorum bool) {
	const classic, stream = 0, 2
	kind := a.choice("x-queue-type", "classic", "quorum", "stream")
	if kind == stream {
		a.refuse("x-queue-type", "DueMQ has no stream queues; use classic or quorum")
	}
	return kind != classic
}

func (a *arguments) retry() Retry {
	const disabled, failed, returned = 0, 2, 3
	kind := a.choice("x-delayed-retry-type", "disabled", "all", "failed", "returned")
	lowest, highest := a.integer("x-delayed-retry-min", 0, message.MaxTTL), a.integer("x-delayed-retry-max", 0, message.MaxTTL)
	if highest == unset {
		highest = lowest
	}
	switch {
	case kind == disabled:
	case lowest <= 0:
		a.refuse("x-delayed-retry-type", "it needs an x-delayed-retry-min above 0")
	case highest < lowest:
		a.refuse("x-delayed-retry-max", "%d is below x-delayed-retry-min", highest)
	default:
		return Retry{AfterReturned: kind != failed, AfterFailed: kind != returned, MinMs: lowest, MaxMs: highest}
	}
	return Retry{}
}
