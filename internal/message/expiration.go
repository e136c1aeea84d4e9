package message

import (
	"bytes"
	"strconv"

	"github.com/duemq/duemq/internal/refusal"
)

// MaxTTL is the longest time to live, in milliseconds: ten years of 365 days.
const MaxTTL = 315_360_000_000

// TTL returns the expiration property, in milliseconds, if there is one.
func (m *Message) TTL() (ms int64, ok bool) {
	text, ok := m.Properties.Expiration()
	if !ok {
		return 0, false
	}
	ms, err := parseExpiration(text)
	return ms, err == nil
}

func parseExpiration(text []byte) (int64, error) {
	ms, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || ms < 0 || ms > MaxTTL {
		return 0, refusal.New(refusal.Invalid, "invalid expiration '%s': %s", string(text), expirationFault(text))
	}
	return ms, nil
}

// expirationFault says what is wrong with a bad expiration, as RabbitMQ does.
func expirationFault(text []byte) string {
	digits := text
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		digits = text[1:]
	}
	switch leftover := bytes.TrimLeft(digits, "0123456789"); {
	case len(leftover) == len(digits):
		return "no_integer"
	case len(leftover) > 0:
		return "{leftover_string," + strconv.Quote(string(leftover)) + "}"
	case text[0] == '-':
		return "{value_negative," + string(text) + "}"
	}
	return "{value_too_large," + string(digits) + "}"
}
