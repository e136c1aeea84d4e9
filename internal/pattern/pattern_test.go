package pattern

import (
	"strings"
	"testing"

	"github.com/duemq/duemq/internal/refusal"
)

func TestPatternsMatchAsTheyDoInRabbitMQ(t *testing.T) {
	for _, tc := range []struct{ pattern, yes, no string }{
		{`orders`, "my-orders-1", "order"},
		{`^(amq\.gen.*|amq\.default)$`, "amq.gen-x", "amq.direct"},
		{`^(?!amq\.).*`, "orders", "amq.direct"},
		{`^((?!secret).)*$`, "public", "my-secret-1"},
		{`.*(?<!\.dlq)$`, "jobs", "jobs.dlq"},
		{`(?i)^JOBS[[:digit:]]++$`, "jobs12", "jobs"},
		{`^(\w+)-\1$`, "a-a", "a-b"},
	} {
		p, err := Compile(tc.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if !p.Match(tc.yes) || p.Match(tc.no) {
			t.Errorf("%s: got %v for %q and %v for %q", tc.pattern, p.Match(tc.yes), tc.yes, p.Match(tc.no), tc.no)
		}
	}
}

func TestWhatIsNoRegularExpressionIsRefused(t *testing.T) {
	for _, text := range []string{"*", "(", "[a", "(?R)", strings.Repeat("a", MaxBytes+1)} {
		_, err := Compile(text)
		if kind, _ := refusal.KindOf(err); kind != refusal.Invalid {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
}

func TestAMatchThatWouldBacktrackForAgesFails(t *testing.T) {
	p, err := Compile(`^(?=a)((a|aa)+)+b|!$`)
	if err != nil {
		t.Fatal(err)
	}
	if p.Match(strings.Repeat("a", 200) + "!") {
		t.Error("it matched, although the first branch has more ways to fail than there is time to try")
	}
}
