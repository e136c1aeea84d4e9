package rest

import (
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/when"
)

// Timing says when a message is due, by exactly one of its fields.
type Timing struct {
	Delay     *delay  `json:"delay,omitzero" doc:"Milliseconds, or a duration such as 90s, 1h30m, 7d or PT15M."`
	DeliverAt *string `json:"deliver_at,omitzero" doc:"RFC 3339, with a zone. A time in the past is due now." example:"2030-01-31T09:00:00Z"`
}

func (t *Timing) when() (broker.When, error) {
	switch {
	case t.Delay != nil && t.DeliverAt != nil:
		return broker.When{}, inField("delay", invalid("cannot be given together with deliver_at; give one of them"))
	case t.Delay != nil:
		return broker.When{DelayMs: int64(*t.Delay)}, nil
	case t.DeliverAt == nil:
		return broker.When{}, inField("delay", invalid("is missing; give either delay or deliver_at"))
	}
	at, err := parseTime(*t.DeliverAt)
	return broker.When{At: at}, inField("deliver_at", err)
}

func parseTime(text string) (time.Time, error) {
	at, err := when.ParseTime(text)
	if err != nil {
		return time.Time{}, invalid("%v", err)
	}
	return at, nil
}

// delay is milliseconds. In JSON it is a number or a string.
type delay int64

func (d delay) duration() time.Duration { return time.Duration(d) * time.Millisecond }

// UnmarshalJSONFrom reads every form that when.ParseDelay does.
func (d *delay) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	text, err := in.ReadValue()
	if err != nil {
		return err
	}
	ms, err := when.ParseDelay(scalarText(text))
	if err != nil {
		return huma.Error422UnprocessableEntity(err.Error())
	}
	*d = delay(ms)
	return nil
}

// MarshalText gives a form such as 1h30m0s.
func (d delay) MarshalText() ([]byte, error) { return []byte(d.duration().String()), nil }

// Schema describes both forms.
func (delay) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeNumber, Minimum: new(0.0)}, {Type: huma.TypeString}}}
}

// instant is a time in a response: RFC 3339 in UTC, always with milliseconds.
type instant time.Time

// AppendText is how the JSON encoder writes an instant.
func (i instant) AppendText(dst []byte) ([]byte, error) {
	// Go has a quick path for this layout, and none for one with a fixed fraction.
	t := time.Time(i).UTC()
	dst, ms := t.AppendFormat(dst, time.RFC3339), t.Nanosecond()/1e6
	return append(dst[:len(dst)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z'), nil
}

// Schema describes a string, not a struct.
func (instant) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: "date-time"}
}
