// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// ConnectionStart is the method connection.start.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties Table
	Mechanisms       string
	Locales          string
}

func (*ConnectionStart) ID() MethodID { return IDConnectionStart }
func (*ConnectionStart) Name() string { return "connection.start" }

func (m *ConnectionStart) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionStart))
	dst = append(dst, m.VersionMajor)
	dst = append(dst, m.VersionMinor)
	dst = appendLongString(dst, m.ServerProperties)
	dst = appendLongString(dst, m.Mechanisms)
	dst = appendLongString(dst, m.Locales)
	return dst
}

func (m *ConnectionStart) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionStart)
	m.VersionMajor = c.uint8()
	m.VersionMinor = c.uint8()
	m.ServerProperties = c.table()
	m.Mechanisms = string(c.longString())
	m.Locales = string(c.longString())
	return c.finish()
}

// ConnectionStartOk is the method connection.start-ok.
type ConnectionStartOk struct {
	ClientProperties Table
	Mechanism        string
	Response         string
	Locale           string
}

func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }
func (*ConnectionStartOk) Name() string { return "connection.start-ok" }

func (m *ConnectionStartOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionStartOk))
	dst = appendLongString(dst, m.ClientProperties)
	dst = appendShortString(dst, m.Mechanism)
	dst = appendLongString(dst, m.Response)
	dst = appendShortString(dst, m.Locale)
	return dst
}

func (m *ConnectionStartOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionStartOk)
	m.ClientProperties = c.table()
	m.Mechanism = string(c.shortString())
	m.Response = string(c.longString())
	m.Locale = string(c.shortString())
	return c.finish()
}

// ConnectionSecure is the method connection.secure.
type ConnectionSecure struct {
	Challenge string
}

func (*ConnectionSecure) ID() MethodID { return IDConnectionSecure }
func (*ConnectionSecure) Name() string { return "connection.secure" }

func (m *ConnectionSecure) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionSecure))
	dst = appendLongString(dst, m.Challenge)
	return dst
}

func (m *ConnectionSecure) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionSecure)
	m.Challenge = string(c.longString())
	return c.finish()
}

// ConnectionSecureOk is the method connection.secure-ok.
type ConnectionSecureOk struct {
	Response string
}

func (*ConnectionSecureOk) ID() MethodID { return IDConnectionSecureOk }
func (*ConnectionSecureOk) Name() string { return "connection.secure-ok" }

func (m *ConnectionSecureOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionSecureOk))
	dst = appendLongString(dst, m.Response)
	return dst
}

func (m *ConnectionSecureOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionSecureOk)
	m.Response = string(c.longString())
	return c.finish()
}

// ConnectionTune is the method connection.tune.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTune) ID() MethodID { return IDConnectionTune }
func (*ConnectionTune) Name() string { return "connection.tune" }

func (m *ConnectionTune) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionTune))
	dst = appendUint16(dst, m.ChannelMax)
	dst = appendUint32(dst, m.FrameMax)
	dst = appendUint16(dst, m.Heartbeat)
	return dst
}

func (m *ConnectionTune) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionTune)
	m.ChannelMax = c.uint16()
	m.FrameMax = c.uint32()
	m.Heartbeat = c.uint16()
	return c.finish()
}

// ConnectionTuneOk is the method connection.tune-ok.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }
func (*ConnectionTuneOk) Name() string { return "connection.tune-ok" }

func (m *ConnectionTuneOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionTuneOk))
	dst = appendUint16(dst, m.ChannelMax)
	dst = appendUint32(dst, m.FrameMax)
	dst = appendUint16(dst, m.Heartbeat)
	return dst
}

func (m *ConnectionTuneOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionTuneOk)
	m.ChannelMax = c.uint16()
	m.FrameMax = c.uint32()
	m.Heartbeat = c.uint16()
	return c.finish()
}

// ConnectionOpen is the method connection.open.
type ConnectionOpen struct {
	VirtualHost string
}

func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }
func (*ConnectionOpen) Name() string { return "connection.open" }

func (m *ConnectionOpen) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionOpen))
	dst = appendShortString(dst, m.VirtualHost)
	dst = appendShortString(dst, "")
	dst = append(dst, 0)
	return dst
}

func (m *ConnectionOpen) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionOpen)
	m.VirtualHost = string(c.shortString())
	c.shortString()
	c.uint8()
	return c.finish()
}

// ConnectionOpenOk is the method connection.open-ok.
type ConnectionOpenOk struct{}

func (*ConnectionOpenOk) ID() MethodID { return IDConnectionOpenOk }
func (*ConnectionOpenOk) Name() string { return "connection.open-ok" }

func (m *ConnectionOpenOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionOpenOk))
	dst = appendShortString(dst, "")
	return dst
}

func (m *ConnectionOpenOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionOpenOk)
	c.shortString()
	return c.finish()
}

// ConnectionClose is the method connection.close.
type ConnectionClose struct {
	ReplyCode ReplyCode
	ReplyText string
	Cause     MethodID
}

func (*ConnectionClose) ID() MethodID { return IDConnectionClose }
func (*ConnectionClose) Name() string { return "connection.close" }

func (m *ConnectionClose) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionClose))
	dst = appendUint16(dst, uint16(m.ReplyCode))
	dst = appendShortString(dst, m.ReplyText)
	dst = appendUint32(dst, uint32(m.Cause))
	return dst
}

func (m *ConnectionClose) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionClose)
	m.ReplyCode = ReplyCode(c.uint16())
	m.ReplyText = string(c.shortString())
	m.Cause = MethodID(c.uint32())
	return c.finish()
}

// ConnectionCloseOk is the method connection.close-ok.
type ConnectionCloseOk struct{}

func (*ConnectionCloseOk) ID() MethodID { return IDConnectionCloseOk }
func (*ConnectionCloseOk) Name() string { return "connection.close-ok" }

func (m *ConnectionCloseOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionCloseOk))
	return dst
}

func (m *ConnectionCloseOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionCloseOk)
	return c.finish()
}

// ConnectionBlocked is the method connection.blocked.
type ConnectionBlocked struct {
	Reason string
}

func (*ConnectionBlocked) ID() MethodID { return IDConnectionBlocked }
func (*ConnectionBlocked) Name() string { return "connection.blocked" }

func (m *ConnectionBlocked) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionBlocked))
	dst = appendShortString(dst, m.Reason)
	return dst
}

func (m *ConnectionBlocked) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionBlocked)
	m.Reason = string(c.shortString())
	return c.finish()
}

// ConnectionUnblocked is the method connection.unblocked.
type ConnectionUnblocked struct{}

func (*ConnectionUnblocked) ID() MethodID { return IDConnectionUnblocked }
func (*ConnectionUnblocked) Name() string { return "connection.unblocked" }

func (m *ConnectionUnblocked) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionUnblocked))
	return dst
}

func (m *ConnectionUnblocked) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionUnblocked)
	return c.finish()
}

// ConnectionUpdateSecret is the method connection.update-secret.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }
func (*ConnectionUpdateSecret) Name() string { return "connection.update-secret" }

func (m *ConnectionUpdateSecret) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionUpdateSecret))
	dst = appendLongString(dst, m.NewSecret)
	dst = appendShortString(dst, m.Reason)
	return dst
}

func (m *ConnectionUpdateSecret) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionUpdateSecret)
	m.NewSecret = string(c.longString())
	m.Reason = string(c.shortString())
	return c.finish()
}

// ConnectionUpdateSecretOk is the method connection.update-secret-ok.
type ConnectionUpdateSecretOk struct{}

func (*ConnectionUpdateSecretOk) ID() MethodID { return IDConnectionUpdateSecretOk }
func (*ConnectionUpdateSecretOk) Name() string { return "connection.update-secret-ok" }

func (m *ConnectionUpdateSecretOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDConnectionUpdateSecretOk))
	return dst
}

func (m *ConnectionUpdateSecretOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDConnectionUpdateSecretOk)
	return c.finish()
}
