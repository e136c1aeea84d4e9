// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// TxSelect is the method tx.select.
type TxSelect struct{}

func (*TxSelect) ID() MethodID { return IDTxSelect }
func (*TxSelect) Name() string { return "tx.select" }

func (m *TxSelect) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDTxSelect))
	return dst
}

func (m *TxSelect) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDTxSelect)
	return c.finish()
}

// TxSelectOk is the method tx.select-ok.
type TxSelectOk struct{}

func (*TxSelectOk) ID() MethodID { return IDTxSelectOk }
func (*TxSelectOk) Name() string { return "tx.select-ok" }

func (m *TxSelectOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDTxSelectOk))
	return dst
}

func (m *TxSelectOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDTxSelectOk)
	return c.finish()
}

// TxCommit is the method tx.commit.
type TxCommit struct{}

func (*TxCommit) ID() MethodID { return IDTxCommit }
func (*TxCommit) Name() string { return "tx.commit" }

func (m *TxCommit) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDTxCommit))
	return dst
}

func (m *TxCommit) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDTxCommit)
	return c.finish()
}

// TxCommitOk is the method tx.commit-ok.
type TxCommitOk struct{}

func (*TxCommitOk) ID() MethodID { return IDTxCommitOk }
func (*TxCommitOk) Name() string { return "tx.commit-ok" }

func (m *TxCommitOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDTxCommitOk))
	return dst
}

func (m *TxCommitOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDTxCommitOk)
	return c.finish()
}

// TxRollback is the method tx.rollback.
type TxRollback struct{}

func (*TxRollback) ID() MethodID { return IDTxRollback }
func (*TxRollback) Name() string { return "tx.rollback" }

func (m *TxRollback) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDTxRollback))
	return dst
}

func (m *TxRollback) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDTxRollback)
	return c.finish()
}

// TxRollbackOk is the method tx.rollback-ok.
type TxRollbackOk struct{}

func (*TxRollbackOk) ID() MethodID { return IDTxRollbackOk }
func (*TxRollbackOk) Name() string { return "tx.rollback-ok" }

func (m *TxRollbackOk) Append(dst []byte) []byte {
	dst = appendUint32(dst, uint32(IDTxRollbackOk))
	return dst
}

func (m *TxRollbackOk) Decode(payload []byte) error {
	var c arguments
	c.open(payload, IDTxRollbackOk)
	return c.finish()
}
