// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// AccessRequest is the method access.request.
type AccessRequest struct {
	Realm     string
	Exclusive bool
	Passive   bool
	Active    bool
	Write     bool
	Read      bool
}

func (*AccessRequest) ID() MethodID { return IDAccessRequest }
func (*AccessRequest) Name() string { return "access.request" }

func (m *AccessRequest) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDAccessRequest))
	dst = appendShortString(dst, m.Realm)
	dst = append(dst, bit(m.Exclusive)<<0|bit(m.Passive)<<1|bit(m.Active)<<2|bit(m.Write)<<3|bit(m.Read)<<4)
	return dst
}

func (m *AccessRequest) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDAccessRequest)
	m.Realm = string(c.shortString())
	bits := c.uint8()
	m.Exclusive = bits&1 != 0
	m.Passive = bits&2 != 0
	m.Active = bits&4 != 0
	m.Write = bits&8 != 0
	m.Read = bits&16 != 0
	return c.finish()
}

// AccessRequestOk is the method access.request-ok.
type AccessRequestOk struct {
	Ticket uint16
}

func (*AccessRequestOk) ID() MethodID { return IDAccessRequestOk }
func (*AccessRequestOk) Name() string { return "access.request-ok" }

func (m *AccessRequestOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDAccessRequestOk))
	dst = appendUint16(dst, m.Ticket)
	return dst
}

func (m *AccessRequestOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDAccessRequestOk)
	m.Ticket = c.uint16()
	return c.finish()
}
