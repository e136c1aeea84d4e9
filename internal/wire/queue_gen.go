// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// QueueDeclare is the method queue.declare.
type QueueDeclare struct {
	Queue      string
	Passive    bool
	Durable    bool
	Exclusive  bool
	AutoDelete bool
	NoWait     bool
	Arguments  Table
}

func (*QueueDeclare) ID() MethodID { return IDQueueDeclare }
func (*QueueDeclare) Name() string { return "queue.declare" }

func (m *QueueDeclare) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueDeclare))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = append(dst, bit(m.Passive)<<0|bit(m.Durable)<<1|bit(m.Exclusive)<<2|bit(m.AutoDelete)<<3|bit(m.NoWait)<<4)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *QueueDeclare) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueDeclare)
	c.uint16()
	m.Queue = string(c.shortString())
	bits := c.uint8()
	m.Passive = bits&1 != 0
	m.Durable = bits&2 != 0
	m.Exclusive = bits&4 != 0
	m.AutoDelete = bits&8 != 0
	m.NoWait = bits&16 != 0
	m.Arguments = c.table()
	return c.finish()
}

// QueueDeclareOk is the method queue.declare-ok.
type QueueDeclareOk struct {
	Queue         string
	MessageCount  uint32
	ConsumerCount uint32
}

func (*QueueDeclareOk) ID() MethodID { return IDQueueDeclareOk }
func (*QueueDeclareOk) Name() string { return "queue.declare-ok" }

func (m *QueueDeclareOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueDeclareOk))
	dst = appendShortString(dst, m.Queue)
	dst = appendUint32(dst, m.MessageCount)
	dst = appendUint32(dst, m.ConsumerCount)
	return dst
}

func (m *QueueDeclareOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueDeclareOk)
	m.Queue = string(c.shortString())
	m.MessageCount = c.uint32()
	m.ConsumerCount = c.uint32()
	return c.finish()
}

// QueueBind is the method queue.bind.
type QueueBind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  Table
}

func (*QueueBind) ID() MethodID { return IDQueueBind }
func (*QueueBind) Name() string { return "queue.bind" }

func (m *QueueBind) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueBind))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.RoutingKey)
	dst = append(dst, bit(m.NoWait)<<0)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *QueueBind) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueBind)
	c.uint16()
	m.Queue = string(c.shortString())
	m.Exchange = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	bits := c.uint8()
	m.NoWait = bits&1 != 0
	m.Arguments = c.table()
	return c.finish()
}

// QueueBindOk is the method queue.bind-ok.
type QueueBindOk struct{}

func (*QueueBindOk) ID() MethodID { return IDQueueBindOk }
func (*QueueBindOk) Name() string { return "queue.bind-ok" }

func (m *QueueBindOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueBindOk))
	return dst
}

func (m *QueueBindOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueBindOk)
	return c.finish()
}

// QueuePurge is the method queue.purge.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

func (*QueuePurge) ID() MethodID { return IDQueuePurge }
func (*QueuePurge) Name() string { return "queue.purge" }

func (m *QueuePurge) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueuePurge))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = append(dst, bit(m.NoWait)<<0)
	return dst
}

func (m *QueuePurge) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueuePurge)
	c.uint16()
	m.Queue = string(c.shortString())
	bits := c.uint8()
	m.NoWait = bits&1 != 0
	return c.finish()
}

// QueuePurgeOk is the method queue.purge-ok.
type QueuePurgeOk struct {
	MessageCount uint32
}

func (*QueuePurgeOk) ID() MethodID { return IDQueuePurgeOk }
func (*QueuePurgeOk) Name() string { return "queue.purge-ok" }

func (m *QueuePurgeOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueuePurgeOk))
	dst = appendUint32(dst, m.MessageCount)
	return dst
}

func (m *QueuePurgeOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueuePurgeOk)
	m.MessageCount = c.uint32()
	return c.finish()
}

// QueueDelete is the method queue.delete.
type QueueDelete struct {
	Queue    string
	IfUnused bool
	IfEmpty  bool
	NoWait   bool
}

func (*QueueDelete) ID() MethodID { return IDQueueDelete }
func (*QueueDelete) Name() string { return "queue.delete" }

func (m *QueueDelete) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueDelete))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = append(dst, bit(m.IfUnused)<<0|bit(m.IfEmpty)<<1|bit(m.NoWait)<<2)
	return dst
}

func (m *QueueDelete) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueDelete)
	c.uint16()
	m.Queue = string(c.shortString())
	bits := c.uint8()
	m.IfUnused = bits&1 != 0
	m.IfEmpty = bits&2 != 0
	m.NoWait = bits&4 != 0
	return c.finish()
}

// QueueDeleteOk is the method queue.delete-ok.
type QueueDeleteOk struct {
	MessageCount uint32
}

func (*QueueDeleteOk) ID() MethodID { return IDQueueDeleteOk }
func (*QueueDeleteOk) Name() string { return "queue.delete-ok" }

func (m *QueueDeleteOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueDeleteOk))
	dst = appendUint32(dst, m.MessageCount)
	return dst
}

func (m *QueueDeleteOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueDeleteOk)
	m.MessageCount = c.uint32()
	return c.finish()
}

// QueueUnbind is the method queue.unbind.
type QueueUnbind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  Table
}

func (*QueueUnbind) ID() MethodID { return IDQueueUnbind }
func (*QueueUnbind) Name() string { return "queue.unbind" }

func (m *QueueUnbind) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueUnbind))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.RoutingKey)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *QueueUnbind) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueUnbind)
	c.uint16()
	m.Queue = string(c.shortString())
	m.Exchange = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	m.Arguments = c.table()
	return c.finish()
}

// QueueUnbindOk is the method queue.unbind-ok.
type QueueUnbindOk struct{}

func (*QueueUnbindOk) ID() MethodID { return IDQueueUnbindOk }
func (*QueueUnbindOk) Name() string { return "queue.unbind-ok" }

func (m *QueueUnbindOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDQueueUnbindOk))
	return dst
}

func (m *QueueUnbindOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDQueueUnbindOk)
	return c.finish()
}
