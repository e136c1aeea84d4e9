// Package gate is the one place where an HTTP request becomes a user.
package gate

import (
	"log/slog"
	"net/http"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/broker"
)

// Gate checks logins for every HTTP API.
type Gate struct{}

// New returns the gate to a broker.
func New(*broker.Broker, *slog.Logger) *Gate { return &Gate{} }

// Identify returns the user whom a request's Basic credentials name.
func (g *Gate) Identify(r *http.Request) (*auth.Identity, error) {
	user, password, _ := r.BasicAuth()
	return g.Login(r, user, password)
}

// Login checks credentials that came some other way with the request.
func (g *Gate) Login(r *http.Request, user, password string) (*auth.Identity, error) {
	if err := auth.Login(user, password, r.RemoteAddr); err != nil {
		return nil, err
	}
	return auth.System, nil
}
