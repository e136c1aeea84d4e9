package refusal_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

func TestAKindIsFoundThroughWrapping(t *testing.T) {
	err := fmt.Errorf("publishing: %w", refusal.Missing("exchange", "100%s", "/"))
	if kind, ok := refusal.KindOf(err); !ok || kind != refusal.NotFound {
		t.Errorf("kind = %v, %v", kind, ok)
	}
	if want := "publishing: no exchange '100%s' in vhost '/'"; err.Error() != want {
		t.Errorf("text = %q, want %q", err, want)
	}
	if _, ok := refusal.KindOf(errors.New("disk")); ok {
		t.Error("an ordinary error has a kind")
	}
}

func TestArgumentsAreComparedInRabbitMQsWords(t *testing.T) {
	const prefix = "inequivalent arg 'a' for queue 'q' in vhost '/': "
	arg := func(v wire.Value) wire.Table { return wire.Table(nil).Append("a", v) }
	for _, c := range []struct {
		received, current wire.Table
		want              string
	}{
		{nil, nil, ""},
		{arg(wire.Int32(5)), arg(wire.Int64(5)), ""},
		{arg(wire.Int32(5)), nil, "received the value '5' of type 'signedint' but current is none"},
		{nil, arg(wire.String("x")), "received none but current is the value 'x' of type 'longstr'"},
		{arg(wire.Int32(5)), arg(wire.Int64(6)), "received '5' but current is '6'"},
	} {
		err := refusal.CompareArg("a", refusal.Resource("queue", "q", "/"), c.received, c.current)
		if (err == nil) != (c.want == "") || (err != nil && err.Error() != prefix+c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
