// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// ChannelOpen is the method channel.open.
type ChannelOpen struct{}

func (*ChannelOpen) ID() MethodID { return IDChannelOpen }
func (*ChannelOpen) Name() string { return "channel.open" }

func (m *ChannelOpen) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDChannelOpen))
	dst = appendShortString(dst, "")
	return dst
}

func (m *ChannelOpen) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDChannelOpen)
	c.shortString()
	return c.finish()
}

// ChannelOpenOk is the method channel.open-ok.
type ChannelOpenOk struct{}

func (*ChannelOpenOk) ID() MethodID { return IDChannelOpenOk }
func (*ChannelOpenOk) Name() string { return "channel.open-ok" }

func (m *ChannelOpenOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDChannelOpenOk))
	dst = appendLongString(dst, "")
	return dst
}

func (m *ChannelOpenOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDChannelOpenOk)
	c.longString()
	return c.finish()
}

// ChannelFlow is the method channel.flow.
type ChannelFlow struct {
	Active bool
}

func (*ChannelFlow) ID() MethodID { return IDChannelFlow }
func (*ChannelFlow) Name() string { return "channel.flow" }

func (m *ChannelFlow) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDChannelFlow))
	dst = append(dst, bit(m.Active)<<0)
	return dst
}

func (m *ChannelFlow) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDChannelFlow)
	bits := c.uint8()
	m.Active = bits&1 != 0
	return c.finish()
}

// ChannelFlowOk is the method channel.flow-ok.
type ChannelFlowOk struct {
	Active bool
}

func (*ChannelFlowOk) ID() MethodID { return IDChannelFlowOk }
func (*ChannelFlowOk) Name() string { return "channel.flow-ok" }

func (m *ChannelFlowOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDChannelFlowOk))
	dst = append(dst, bit(m.Active)<<0)
	return dst
}

func (m *ChannelFlowOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDChannelFlowOk)
	bits := c.uint8()
	m.Active = bits&1 != 0
	return c.finish()
}

// ChannelClose is the method channel.close.
type ChannelClose struct {
	ReplyCode ReplyCode
	ReplyText string
	Cause     MethodID
}

func (*ChannelClose) ID() MethodID { return IDChannelClose }
func (*ChannelClose) Name() string { return "channel.close" }

func (m *ChannelClose) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDChannelClose))
	dst = appendUint16(dst, uint16(m.ReplyCode))
	dst = appendShortString(dst, m.ReplyText)
	dst = appendUint32(dst, uint32(m.Cause))
	return dst
}

func (m *ChannelClose) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDChannelClose)
	m.ReplyCode = ReplyCode(c.uint16())
	m.ReplyText = string(c.shortString())
	m.Cause = MethodID(c.uint32())
	return c.finish()
}

// ChannelCloseOk is the method channel.close-ok.
type ChannelCloseOk struct{}

func (*ChannelCloseOk) ID() MethodID { return IDChannelCloseOk }
func (*ChannelCloseOk) Name() string { return "channel.close-ok" }

func (m *ChannelCloseOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDChannelCloseOk))
	return dst
}

func (m *ChannelCloseOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDChannelCloseOk)
	return c.finish()
}
