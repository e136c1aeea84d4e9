package rest

import (
	"bytes"
	"math"
	"testing"

	"github.com/duemq/duemq/internal/wire"
)

// Clients cannot send some of these, so they are built by hand.
func FuzzHeadersComeBackFromJSONToTheByte(f *testing.F) {
	for _, v := range []wire.Value{
		wire.Float64(math.NaN()), wire.Float64(math.Copysign(0, -1)), wire.Float64(1e300), wire.Float64(5e-324),
		wire.Int64(math.MinInt64), wire.Timestamp(math.MaxUint64), wire.Array(), wire.Nested(nil), wire.Bytes(nil),
		{Tag: wire.TagBool, Data: []byte{2}}, {Tag: wire.TagFloat32, Data: []byte{0x7f, 0x80, 0, 1}},
		{Tag: wire.TagDecimal, Data: []byte{255, 0x80, 0, 0, 0}}, {Tag: wire.TagDecimal, Data: []byte{0, 0, 0, 0, 10}},
	} {
		repeated := wire.Table(nil).Append("z", v).Append("z", v).Append("z#1", v).Append("", wire.Array(wire.Void(), v))
		f.Add([]byte(repeated.Append("nested", wire.Nested(bytes.Clone(repeated)))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := wire.Table(data).Normalize()
		if err != nil {
			return
		}
		headers, types := headersToJSON(table)
		back, err := headersFromJSON(headers, types)
		if err != nil || !headers.IsValid() || !bytes.Equal(back, table) {
			t.Fatalf("%q came back as %q, %v, through %s with %s", table, back, err, headers, types)
		}
	})
}
