package gate

import (
	"net/http"

	"github.com/duemq/duemq/internal/refusal"
)

var statusOfKind = map[refusal.Kind]int{
	refusal.Invalid:        http.StatusUnprocessableEntity,
	refusal.Conflict:       http.StatusConflict,
	refusal.NotFound:       http.StatusNotFound,
	refusal.AccessRefused:  http.StatusForbidden,
	refusal.Locked:         http.StatusConflict,
	refusal.NotAllowed:     http.StatusForbidden,
	refusal.NotImplemented: http.StatusNotImplemented,
	refusal.Unavailable:    http.StatusServiceUnavailable,
}

// StatusOf is the status of a refusal in DueMQ's own HTTP interfaces. The management API has RabbitMQ's.
func StatusOf(kind refusal.Kind) int { return statusOfKind[kind] }
