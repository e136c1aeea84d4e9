// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// ConfirmSelect is the method confirm.select.
type ConfirmSelect struct {
	NoWait bool
}

func (*ConfirmSelect) ID() MethodID { return IDConfirmSelect }
func (*ConfirmSelect) Name() string { return "confirm.select" }

func (m *ConfirmSelect) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConfirmSelect))
	dst = append(dst, bit(m.NoWait)<<0)
	return dst
}

func (m *ConfirmSelect) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConfirmSelect)
	bits := c.uint8()
	m.NoWait = bits&1 != 0
	return c.finish()
}

// ConfirmSelectOk is the method confirm.select-ok.
type ConfirmSelectOk struct{}

func (*ConfirmSelectOk) ID() MethodID { return IDConfirmSelectOk }
func (*ConfirmSelectOk) Name() string { return "confirm.select-ok" }

func (m *ConfirmSelectOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConfirmSelectOk))
	return dst
}

func (m *ConfirmSelectOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConfirmSelectOk)
	return c.finish()
}
