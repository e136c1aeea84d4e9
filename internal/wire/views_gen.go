// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// AppendBasicPublish appends a whole basic.publish frame.
func AppendBasicPublish[S1, S2 Text](dst []byte, channel uint16, exchange S1, routingKey S2, mandatory bool, immediate bool) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicPublish))
	dst = appendUint16(dst, 0)
	dst = appendShortString(dst, exchange)
	dst = appendShortString(dst, routingKey)
	dst = append(dst, bit(mandatory)<<0|bit(immediate)<<1)
	return endFrame(dst, start)
}

// BasicPublishView is a [BasicPublish] whose texts alias the payload.
type BasicPublishView struct {
	Exchange   []byte
	RoutingKey []byte
	Mandatory  bool
	Immediate  bool
}

// Decode reads a basic.publish payload without allocating.
func (m *BasicPublishView) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicPublish)
	c.uint16()
	m.Exchange = c.shortString()
	m.RoutingKey = c.shortString()
	bits := c.uint8()
	m.Mandatory = bits&1 != 0
	m.Immediate = bits&2 != 0
	return c.finish()
}

// AppendBasicReturn appends a whole basic.return frame.
func AppendBasicReturn[S1, S2, S3 Text](dst []byte, channel uint16, replyCode ReplyCode, replyText S1, exchange S2, routingKey S3) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicReturn))
	dst = appendUint16(dst, uint16(replyCode))
	dst = appendShortString(dst, replyText)
	dst = appendShortString(dst, exchange)
	dst = appendShortString(dst, routingKey)
	return endFrame(dst, start)
}

// BasicReturnView is a [BasicReturn] whose texts alias the payload.
type BasicReturnView struct {
	ReplyCode  ReplyCode
	ReplyText  []byte
	Exchange   []byte
	RoutingKey []byte
}

// Decode reads a basic.return payload without allocating.
func (m *BasicReturnView) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicReturn)
	m.ReplyCode = ReplyCode(c.uint16())
	m.ReplyText = c.shortString()
	m.Exchange = c.shortString()
	m.RoutingKey = c.shortString()
	return c.finish()
}

// AppendBasicDeliver appends a whole basic.deliver frame.
func AppendBasicDeliver[S1, S2, S3 Text](dst []byte, channel uint16, consumerTag S1, deliveryTag uint64, redelivered bool, exchange S2, routingKey S3) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicDeliver))
	dst = appendShortString(dst, consumerTag)
	dst = appendUint64(dst, deliveryTag)
	dst = append(dst, bit(redelivered)<<0)
	dst = appendShortString(dst, exchange)
	dst = appendShortString(dst, routingKey)
	return endFrame(dst, start)
}

// BasicDeliverView is a [BasicDeliver] whose texts alias the payload.
type BasicDeliverView struct {
	ConsumerTag []byte
	DeliveryTag uint64
	Redelivered bool
	Exchange    []byte
	RoutingKey  []byte
}

// Decode reads a basic.deliver payload without allocating.
func (m *BasicDeliverView) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicDeliver)
	m.ConsumerTag = c.shortString()
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Redelivered = bits&1 != 0
	m.Exchange = c.shortString()
	m.RoutingKey = c.shortString()
	return c.finish()
}

// AppendBasicGetOk appends a whole basic.get-ok frame.
func AppendBasicGetOk[S1, S2 Text](dst []byte, channel uint16, deliveryTag uint64, redelivered bool, exchange S1, routingKey S2, messageCount uint32) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicGetOk))
	dst = appendUint64(dst, deliveryTag)
	dst = append(dst, bit(redelivered)<<0)
	dst = appendShortString(dst, exchange)
	dst = appendShortString(dst, routingKey)
	dst = appendUint32(dst, messageCount)
	return endFrame(dst, start)
}

// BasicGetOkView is a [BasicGetOk] whose texts alias the payload.
type BasicGetOkView struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     []byte
	RoutingKey   []byte
	MessageCount uint32
}

// Decode reads a basic.get-ok payload without allocating.
func (m *BasicGetOkView) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDBasicGetOk)
	m.DeliveryTag = c.uint64()
	bits := c.uint8()
	m.Redelivered = bits&1 != 0
	m.Exchange = c.shortString()
	m.RoutingKey = c.shortString()
	m.MessageCount = c.uint32()
	return c.finish()
}

// AppendBasicAck appends a whole basic.ack frame.
func AppendBasicAck(dst []byte, channel uint16, deliveryTag uint64, multiple bool) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicAck))
	dst = appendUint64(dst, deliveryTag)
	dst = append(dst, bit(multiple)<<0)
	return endFrame(dst, start)
}

// AppendBasicReject appends a whole basic.reject frame.
func AppendBasicReject(dst []byte, channel uint16, deliveryTag uint64, requeue bool) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicReject))
	dst = appendUint64(dst, deliveryTag)
	dst = append(dst, bit(requeue)<<0)
	return endFrame(dst, start)
}

// AppendBasicNack appends a whole basic.nack frame.
func AppendBasicNack(dst []byte, channel uint16, deliveryTag uint64, multiple bool, requeue bool) []byte {
	start := len(dst)
	dst = AppendFrameHead(dst, FrameMethod, channel, 0)
	dst = appendUint32(dst, uint32(IDBasicNack))
	dst = appendUint64(dst, deliveryTag)
	dst = append(dst, bit(multiple)<<0|bit(requeue)<<1)
	return endFrame(dst, start)
}
