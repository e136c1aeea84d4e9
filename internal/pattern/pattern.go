// Package pattern matches names against the regular expressions of permissions and policies, which people write for
// RabbitMQ's PCRE. A pattern is not anchored.
//
// Invariant: a match takes bounded time. It is linear unless the pattern needs backtracking, as a lookahead does, and
// then a match that runs out of time has failed.
package pattern

import (
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/duemq/duemq/internal/refusal"
)

const (
	// MaxBytes is the length of the longest pattern.
	MaxBytes = 16 << 10
	// Any sound pattern matches a name in microseconds. This is long enough that a busy machine does not fail one.
	backtrackingTime = 100 * time.Millisecond
)

// Pattern is a compiled expression. Any goroutine may use it.
type Pattern struct {
	// With neither, it matches everything.
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

// Compile returns a pattern, or a refusal that says what is wrong with it.
func Compile(text string) (*Pattern, error) {
	if len(text) > MaxBytes {
		return nil, refusal.New(refusal.Invalid, "a pattern of %d bytes is longer than %d", len(text), MaxBytes)
	}
	if text == ".*" {
		return &Pattern{}, nil
	}
	if linear, err := regexp.Compile(text); err == nil {
		return &Pattern{linear: linear}, nil
	}
	backtracking, err := regexp2.Compile(text, regexp2.RE2)
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "invalid regular expression: %v", err)
	}
	backtracking.MatchTimeout = backtrackingTime
	return &Pattern{backtracking: backtracking}, nil
}

// Match reports whether the pattern matches any part of a name.
func (p *Pattern) Match(name string) bool {
	switch {
	case p.linear != nil:
		return p.linear.MatchString(name)
	case p.backtracking != nil:
		matched, err := p.backtracking.MatchString(name)
		return matched && err == nil
	default:
		return true
	}
}
