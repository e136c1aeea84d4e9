// Package auth decides who may log in. There is one user, guest, who may do so only from this machine.
package auth

import (
	"crypto/subtle"
	"errors"
	"net/netip"
)

// Guest is the name and the password of the built-in user.
const Guest = "guest"

// The reasons for which a login fails. They are for the log; a client is told only that it failed.
var (
	ErrCredentials = errors.New("unknown user or wrong password")
	ErrRemoteGuest = errors.New("guest may log in only from loopback")
)

// Login checks a user's password. The peer is the client's address, as host:port.
func Login(user, password, peer string) error {
	if user != Guest || subtle.ConstantTimeCompare([]byte(password), []byte(Guest)) != 1 {
		return ErrCredentials
	}
	if address, err := netip.ParseAddrPort(peer); err != nil || !address.Addr().IsLoopback() {
		return ErrRemoteGuest
	}
	return nil
}
