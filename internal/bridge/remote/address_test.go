package remote

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnAddressPrintsWithoutItsPasswordAndGetsItBack(t *testing.T) {
	const text = "amqps://ann:se%2Fcr%40et@rabbit.test/%2Fv?heartbeat=5"
	whole, err := ParseAddress(text)
	if err != nil {
		t.Fatal(err)
	}
	if shown := fmt.Sprintf("%v %+v %#v", whole, struct{ hidden Address }{whole}, whole); strings.Contains(shown, "se%2F") || strings.Contains(shown, "se/cr") {
		t.Errorf("the password shows in %s", shown)
	}
	bare, err := ParseAddress(whole.String())
	if err == nil {
		bare, err = bare.WithPassword([]Address{whole})
	}
	if err != nil || bare.Reveal() != text {
		t.Errorf("got %v, %v", bare, err)
	}
}

func TestALoginByCertificateNeedsNoPassword(t *testing.T) {
	a, err := ParseAddress("amqps://ann@rabbit.test?auth_mechanism=EXTERNAL&certfile=c.pem&keyfile=k.pem")
	if err == nil {
		_, err = a.WithPassword(nil)
	}
	if err != nil {
		t.Error(err)
	}
}
