// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// BasicQos is the method basic.qos.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

func (*BasicQos) ID() MethodID { return IDBasicQos }
func (*BasicQos) Name() string { return "basic.qos" }

func (m *BasicQos) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicQos))
	dst = appendUint32(dst, m.PrefetchSize)
	dst = appendUint16(dst, m.PrefetchCount)
	dst = append(dst, bit(m.Global)<<0)
	return dst
}

func (m *BasicQos) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicQos)
	m.PrefetchSize = c.uint32()
	m.PrefetchCount = c.uint16()
	bits := c.uint8()
	m.Global = bits&1 != 0
	return c.finish()
}

// BasicQosOk is the method basic.qos-ok.
type BasicQosOk struct{}

func (*BasicQosOk) ID() MethodID { return IDBasicQosOk }
func (*BasicQosOk) Name() string { return "basic.qos-ok" }

func (m *BasicQosOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicQosOk))
	return dst
}

func (m *BasicQosOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicQosOk)
	return c.finish()
}

// BasicConsume is the method basic.consume.
type BasicConsume struct {
	Queue       string
	ConsumerTag string
	NoLocal     bool
	NoAck       bool
	Exclusive   bool
	NoWait      bool
	Arguments   Table
}

func (*BasicConsume) ID() MethodID { return IDBasicConsume }
func (*BasicConsume) Name() string { return "basic.consume" }

func (m *BasicConsume) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicConsume))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = appendShortString(dst, m.ConsumerTag)
	dst = append(dst, bit(m.NoLocal)<<0|bit(m.NoAck)<<1|bit(m.Exclusive)<<2|bit(m.NoWait)<<3)
	dst = appendLongString(dst, m.Arguments)
	return dst
}

func (m *BasicConsume) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicConsume)
	c.uint16()
	m.Queue = string(c.shortString())
	m.ConsumerTag = string(c.shortString())
	bits := c.uint8()
	m.NoLocal = bits&1 != 0
	m.NoAck = bits&2 != 0
	m.Exclusive = bits&4 != 0
	m.NoWait = bits&8 != 0
	m.Arguments = c.table()
	return c.finish()
}

// BasicConsumeOk is the method basic.consume-ok.
type BasicConsumeOk struct {
	ConsumerTag string
}

func (*BasicConsumeOk) ID() MethodID { return IDBasicConsumeOk }
func (*BasicConsumeOk) Name() string { return "basic.consume-ok" }

func (m *BasicConsumeOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicConsumeOk))
	dst = appendShortString(dst, m.ConsumerTag)
	return dst
}

func (m *BasicConsumeOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicConsumeOk)
	m.ConsumerTag = string(c.shortString())
	return c.finish()
}

// BasicCancel is the method basic.cancel.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

func (*BasicCancel) ID() MethodID { return IDBasicCancel }
func (*BasicCancel) Name() string { return "basic.cancel" }

func (m *BasicCancel) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicCancel))
	dst = appendShortString(dst, m.ConsumerTag)
	dst = append(dst, bit(m.NoWait)<<0)
	return dst
}

func (m *BasicCancel) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicCancel)
	m.ConsumerTag = string(c.shortString())
	bits := c.uint8()
	m.NoWait = bits&1 != 0
	return c.finish()
}

// BasicCancelOk is the method basic.cancel-ok.
type BasicCancelOk struct {
	ConsumerTag string
}

func (*BasicCancelOk) ID() MethodID { return IDBasicCancelOk }
func (*BasicCancelOk) Name() string { return "basic.cancel-ok" }

func (m *BasicCancelOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicCancelOk))
	dst = appendShortString(dst, m.ConsumerTag)
	return dst
}

func (m *BasicCancelOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicCancelOk)
	m.ConsumerTag = string(c.shortString())
	return c.finish()
}

// BasicPublish is the method basic.publish.
type BasicPublish struct {
	Exchange   string
	RoutingKey string
	Mandatory  bool
	Immediate  bool
}

func (*BasicPublish) ID() MethodID { return IDBasicPublish }
func (*BasicPublish) Name() string { return "basic.publish" }

func (m *BasicPublish) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicPublish))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.RoutingKey)
	dst = append(dst, bit(m.Mandatory)<<0|bit(m.Immediate)<<1)
	return dst
}

func (m *BasicPublish) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicPublish)
	c.uint16()
	m.Exchange = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	bits := c.uint8()
	m.Mandatory = bits&1 != 0
	m.Immediate = bits&2 != 0
	return c.finish()
}

// BasicReturn is the method basic.return.
type BasicReturn struct {
	ReplyCode  ReplyCode
	ReplyText  string
	Exchange   string
	RoutingKey string
}

func (*BasicReturn) ID() MethodID { return IDBasicReturn }
func (*BasicReturn) Name() string { return "basic.return" }

func (m *BasicReturn) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicReturn))
	dst = appendUint16(dst, uint16(m.ReplyCode))
	dst = appendShortString(dst, m.ReplyText)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.RoutingKey)
	return dst
}

func (m *BasicReturn) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicReturn)
	m.ReplyCode = ReplyCode(c.uint16())
	m.ReplyText = string(c.shortString())
	m.Exchange = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	return c.finish()
}

// BasicDeliver is the method basic.deliver.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

func (*BasicDeliver) ID() MethodID { return IDBasicDeliver }
func (*BasicDeliver) Name() string { return "basic.deliver" }

func (m *BasicDeliver) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicDeliver))
	dst = appendShortString(dst, m.ConsumerTag)
	dst = appendUint64(dst, m.DeliveryTag)
	dst = append(dst, bit(m.Redelivered)<<0)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.RoutingKey)
	return dst
}

func (m *BasicDeliver) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicDeliver)
	m.ConsumerTag = string(c.shortString())
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Redelivered = bits&1 != 0
	m.Exchange = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	return c.finish()
}

// BasicGet is the method basic.get.
type BasicGet struct {
	Queue string
	NoAck bool
}

func (*BasicGet) ID() MethodID { return IDBasicGet }
func (*BasicGet) Name() string { return "basic.get" }

func (m *BasicGet) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicGet))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, m.Queue)
	dst = append(dst, bit(m.NoAck)<<0)
	return dst
}

func (m *BasicGet) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicGet)
	c.uint16()
	m.Queue = string(c.shortString())
	bits := c.uint8()
	m.NoAck = bits&1 != 0
	return c.finish()
}

// BasicGetOk is the method basic.get-ok.
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

func (*BasicGetOk) ID() MethodID { return IDBasicGetOk }
func (*BasicGetOk) Name() string { return "basic.get-ok" }

func (m *BasicGetOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicGetOk))
	dst = appendUint64(dst, m.DeliveryTag)
	dst = append(dst, bit(m.Redelivered)<<0)
	dst = appendShortString(dst, m.Exchange)
	dst = appendShortString(dst, m.RoutingKey)
	dst = appendUint32(dst, m.MessageCount)
	return dst
}

func (m *BasicGetOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicGetOk)
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Redelivered = bits&1 != 0
	m.Exchange = string(c.shortString())
	m.RoutingKey = string(c.shortString())
	m.MessageCount = c.uint32()
	return c.finish()
}

// BasicGetEmpty is the method basic.get-empty.
type BasicGetEmpty struct{}

func (*BasicGetEmpty) ID() MethodID { return IDBasicGetEmpty }
func (*BasicGetEmpty) Name() string { return "basic.get-empty" }

func (m *BasicGetEmpty) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicGetEmpty))
	dst = appendShortString(dst, "")
	return dst
}

func (m *BasicGetEmpty) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicGetEmpty)
	c.shortString()
	return c.finish()
}

// BasicAck is the method basic.ack.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

func (*BasicAck) ID() MethodID { return IDBasicAck }
func (*BasicAck) Name() string { return "basic.ack" }

func (m *BasicAck) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicAck))
	dst = appendUint64(dst, m.DeliveryTag)
	dst = append(dst, bit(m.Multiple)<<0)
	return dst
}

func (m *BasicAck) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicAck)
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Multiple = bits&1 != 0
	return c.finish()
}

// BasicReject is the method basic.reject.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

func (*BasicReject) ID() MethodID { return IDBasicReject }
func (*BasicReject) Name() string { return "basic.reject" }

func (m *BasicReject) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicReject))
	dst = appendUint64(dst, m.DeliveryTag)
	dst = append(dst, bit(m.Requeue)<<0)
	return dst
}

func (m *BasicReject) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicReject)
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Requeue = bits&1 != 0
	return c.finish()
}

// BasicRecoverAsync is the method basic.recover-async.
type BasicRecoverAsync struct {
	Requeue bool
}

func (*BasicRecoverAsync) ID() MethodID { return IDBasicRecoverAsync }
func (*BasicRecoverAsync) Name() string { return "basic.recover-async" }

func (m *BasicRecoverAsync) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicRecoverAsync))
	dst = append(dst, bit(m.Requeue)<<0)
	return dst
}

func (m *BasicRecoverAsync) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicRecoverAsync)
	bits := c.uint8()
	m.Requeue = bits&1 != 0
	return c.finish()
}

// BasicRecover is the method basic.recover.
type BasicRecover struct {
	Requeue bool
}

func (*BasicRecover) ID() MethodID { return IDBasicRecover }
func (*BasicRecover) Name() string { return "basic.recover" }

func (m *BasicRecover) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicRecover))
	dst = append(dst, bit(m.Requeue)<<0)
	return dst
}

func (m *BasicRecover) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicRecover)
	bits := c.uint8()
	m.Requeue = bits&1 != 0
	return c.finish()
}

// BasicRecoverOk is the method basic.recover-ok.
type BasicRecoverOk struct{}

func (*BasicRecoverOk) ID() MethodID { return IDBasicRecoverOk }
func (*BasicRecoverOk) Name() string { return "basic.recover-ok" }

func (m *BasicRecoverOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicRecoverOk))
	return dst
}

func (m *BasicRecoverOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicRecoverOk)
	return c.finish()
}

// BasicNack is the method basic.nack.
type BasicNack struct {
	DeliveryTag uint64
	Multiple    bool
	Requeue     bool
}

func (*BasicNack) ID() MethodID { return IDBasicNack }
func (*BasicNack) Name() string { return "basic.nack" }

func (m *BasicNack) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDBasicNack))
	dst = appendUint64(dst, m.DeliveryTag)
	dst = append(dst, bit(m.Multiple)<<0|bit(m.Requeue)<<1)
	return dst
}

func (m *BasicNack) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicNack)
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Multiple = bits&1 != 0
	m.Requeue = bits&2 != 0
	return c.finish()
}
