// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// ExchangeDeclare is the method exchange.declare.
type ExchangeDeclare struct {
	Exchange   string
	Type       string
	Passive    bool
	Durable    bool
	AutoDelete bool
	Internal   bool
	NoWait     bool
	Arguments  Table
}

func (*ExchangeDeclare) ID() MethodID { return IDExchangeDeclare }
func (*ExchangeDeclare) Name() string { return "exchange.declare" }

func (m *ExchangeDeclare) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeDeclare))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.Type)
	dst = append(dst, bit(m.Passive)<<0|bit(m.Durable)<<1|bit(m.AutoDelete)<<2|bit(m.Internal)<<3|bit(m.NoWait)<<4)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *ExchangeDeclare) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeDeclare)
	c.uint16()
	m.Exchange = string(c.shortString())
	m.Type = string(c.shortString())
	bits := c.uint8()
	m.Passive = bits&1 != 0
	m.Durable = bits&2 != 0
	m.AutoDelete = bits&4 != 0
	m.Internal = bits&8 != 0
	m.NoWait = bits&16 != 0
	m.Arguments = c.table()
	return c.finish()
}

// ExchangeDeclareOk is the method exchange.declare-ok.
type ExchangeDeclareOk struct{}

func (*ExchangeDeclareOk) ID() MethodID { return IDExchangeDeclareOk }
func (*ExchangeDeclareOk) Name() string { return "exchange.declare-ok" }

func (m *ExchangeDeclareOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeDeclareOk))
	return dst
}

func (m *ExchangeDeclareOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeDeclareOk)
	return c.finish()
}

// ExchangeDelete is the method exchange.delete.
type ExchangeDelete struct {
	Exchange string
	IfUnused bool
	NoWait   bool
}

func (*ExchangeDelete) ID() MethodID { return IDExchangeDelete }
func (*ExchangeDelete) Name() string { return "exchange.delete" }

func (m *ExchangeDelete) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeDelete))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Exchange)
	dst = append(dst, bit(m.IfUnused)<<0|bit(m.NoWait)<<1)
	return dst
}

func (m *ExchangeDelete) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeDelete)
	c.uint16()
	m.Exchange = string(c.shortString())
	bits := c.uint8()
	m.IfUnused = bits&1 != 0
	m.NoWait = bits&2 != 0
	return c.finish()
}

// ExchangeDeleteOk is the method exchange.delete-ok.
type ExchangeDeleteOk struct{}

func (*ExchangeDeleteOk) ID() MethodID { return IDExchangeDeleteOk }
func (*ExchangeDeleteOk) Name() string { return "exchange.delete-ok" }

func (m *ExchangeDeleteOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeDeleteOk))
	return dst
}

func (m *ExchangeDeleteOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeDeleteOk)
	return c.finish()
}

// ExchangeBind is the method exchange.bind.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

func (*ExchangeBind) ID() MethodID { return IDExchangeBind }
func (*ExchangeBind) Name() string { return "exchange.bind" }

func (m *ExchangeBind) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeBind))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Destination)
	dst = appendShortString(dst, m.Source)
	dst = appendShortString(dst, m.RoutingKey)
	dst = append(dst, bit(m.NoWait)<<0)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *ExchangeBind) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeBind)
	c.uint16()
	m.Destination = string(c.shortString())
	m.Source = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	bits := c.uint8()
	m.NoWait = bits&1 != 0
	m.Arguments = c.table()
	return c.finish()
}

// ExchangeBindOk is the method exchange.bind-ok.
type ExchangeBindOk struct{}

func (*ExchangeBindOk) ID() MethodID { return IDExchangeBindOk }
func (*ExchangeBindOk) Name() string { return "exchange.bind-ok" }

func (m *ExchangeBindOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeBindOk))
	return dst
}

func (m *ExchangeBindOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeBindOk)
	return c.finish()
}

// ExchangeUnbind is the method exchange.unbind.
type ExchangeUnbind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

func (*ExchangeUnbind) ID() MethodID { return IDExchangeUnbind }
func (*ExchangeUnbind) Name() string { return "exchange.unbind" }

func (m *ExchangeUnbind) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeUnbind))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Destination)
	dst = appendShortString(dst, m.Source)
	dst = appendShortString(dst, m.RoutingKey)
	dst = append(dst, bit(m.NoWait)<<0)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *ExchangeUnbind) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeUnbind)
	c.uint16()
	m.Destination = string(c.shortString())
	m.Source = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	bits := c.uint8()
	m.NoWait = bits&1 != 0
	m.Arguments = c.table()
	return c.finish()
}

// ExchangeUnbindOk is the method exchange.unbind-ok.
type ExchangeUnbindOk struct{}

func (*ExchangeUnbindOk) ID() MethodID { return IDExchangeUnbindOk }
func (*ExchangeUnbindOk) Name() string { return "exchange.unbind-ok" }

func (m *ExchangeUnbindOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDExchangeUnbindOk))
	return dst
}

func (m *ExchangeUnbindOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDExchangeUnbindOk)
	return c.finish()
}
