package auth

import (
	"errors"
	"testing"
)

func TestGuestLogsInOnlyFromLoopbackAndWithItsPassword(t *testing.T) {
	for _, tc := range []struct {
		user, password, peer string
		want                 error
	}{
		{"guest", "guest", "127.0.0.1:40000", nil},
		{"guest", "guest", "[::1]:40000", nil},
		{"guest", "guest", "[::ffff:127.0.0.1]:40000", nil},
		{"guest", "guest", "192.0.2.7:40000", ErrRemoteGuest},
		{"guest", "guest", "[2001:db8::1]:40000", ErrRemoteGuest},
		{"guest", "guest", "localhost:40000", ErrRemoteGuest},
		{"guest", "guest", "", ErrRemoteGuest},
		{"guest", "", "127.0.0.1:40000", ErrCredentials},
		{"admin", "guest", "127.0.0.1:40000", ErrCredentials},
	} {
		if err := Login(tc.user, tc.password, tc.peer); !errors.Is(err, tc.want) {
			t.Errorf("%s:%s from %q: got %v, want %v", tc.user, tc.password, tc.peer, err, tc.want)
		}
	}
}
