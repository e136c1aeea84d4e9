// Package rest is DueMQ's HTTP API: scheduling under /v1, and the health checks.
package rest

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/duemq/duemq/internal/broker"
)

// readyTimeout is how long the broker has to show that it is taking turns and syncing them.
const readyTimeout = 5 * time.Second

// New returns the handler of the HTTP listener.
func New(b *broker.Broker, _ string, _ *slog.Logger) http.Handler {
	router := chi.NewRouter()
	router.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	router.Get("/readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if err := b.Ready(ctx); err != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ready\n"))
	})
	return router
}
