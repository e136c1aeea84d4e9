package auth

import (
	"regexp"
	"slices"

	"github.com/duemq/duemq/internal/refusal"
)

// Tag is a role, with RabbitMQ's name and meaning.
type Tag string

// The tags that mean something. Administrator includes the next three, and Monitoring and Policymaker each include
// Management.
const (
	Administrator Tag = "administrator"
	Monitoring    Tag = "monitoring"
	Policymaker   Tag = "policymaker"
	Management    Tag = "management"
)

// Right is something that a user may do to the exchanges and queues whose names match a pattern.
type Right uint8

// The rights.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// Identity is a user who has logged in, with the rights that they had at that moment. It never changes.
type Identity struct {
	name   string
	tags   []Tag
	vhosts map[string][3]*regexp.Regexp // by Right; nil matches nothing
}

// System is the broker itself, which may do everything.
var System = &Identity{name: "duemq", tags: []Tag{Administrator}}

// Name is the user's name.
func (i *Identity) Name() string { return i.name }

// Is reports whether the user has a tag, or one that includes it.
func (i *Identity) Is(tag Tag) bool {
	return slices.ContainsFunc(i.tags, func(has Tag) bool {
		return has == tag || has == Administrator || tag == Management && (has == Monitoring || has == Policymaker)
	})
}

// NeedTag refuses a user who lacks a tag.
func (i *Identity) NeedTag(tag Tag) error {
	if i.Is(tag) {
		return nil
	}
	return refusal.New(refusal.AccessRefused, "user '%s' lacks the %s tag", i.name, tag)
}

// Enters reports whether the user has any permissions in a vhost.
func (i *Identity) Enters(vhost string) bool {
	_, has := i.vhosts[vhost]
	return has || i == System
}

// May reports whether the user has a right to an exchange or a queue. The default exchange counts as amq.default.
func (i *Identity) May(r Right, vhost, name string) bool {
	if name == "" {
		name = "amq.default"
	}
	pattern := i.vhosts[vhost][r]
	return i == System || pattern != nil && pattern.MatchString(name)
}

// Need is May with a refusal. The kind is "exchange" or "queue".
func (i *Identity) Need(r Right, kind, vhost, name string) error {
	if i.May(r, vhost, name) {
		return nil
	}
	return refusal.New(refusal.AccessRefused, "%s access to %s refused for user '%s'", r, refusal.Resource(kind, name, vhost), i.name)
}
