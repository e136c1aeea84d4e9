// Code generated from gen/methods.txt by go generate. DO NOT EDIT.

package wire

// The id of each method.
const (
	IDConnectionStart          MethodID = 10<<16 | 10
	IDConnectionStartOk        MethodID = 10<<16 | 11
	IDConnectionSecure         MethodID = 10<<16 | 20
	IDConnectionSecureOk       MethodID = 10<<16 | 21
	IDConnectionTune           MethodID = 10<<16 | 30
	IDConnectionTuneOk         MethodID = 10<<16 | 31
	IDConnectionOpen           MethodID = 10<<16 | 40
	IDConnectionOpenOk         MethodID = 10<<16 | 41
	IDConnectionClose          MethodID = 10<<16 | 50
	IDConnectionCloseOk        MethodID = 10<<16 | 51
	IDConnectionBlocked        MethodID = 10<<16 | 60
	IDConnectionUnblocked      MethodID = 10<<16 | 61
	IDConnectionUpdateSecret   MethodID = 10<<16 | 70
	IDConnectionUpdateSecretOk MethodID = 10<<16 | 71
	IDChannelOpen              MethodID = 20<<16 | 10
	IDChannelOpenOk            MethodID = 20<<16 | 11
	IDChannelFlow              MethodID = 20<<16 | 20
	IDChannelFlowOk            MethodID = 20<<16 | 21
	IDChannelClose             MethodID = 20<<16 | 40
	IDChannelCloseOk           MethodID = 20<<16 | 41
	IDAccessRequest            MethodID = 30<<16 | 10
	IDAccessRequestOk          MethodID = 30<<16 | 11
	IDExchangeDeclare          MethodID = 40<<16 | 10
	IDExchangeDeclareOk        MethodID = 40<<16 | 11
	IDExchangeDelete           MethodID = 40<<16 | 20
	IDExchangeDeleteOk         MethodID = 40<<16 | 21
	IDExchangeBind             MethodID = 40<<16 | 30
	IDExchangeBindOk           MethodID = 40<<16 | 31
	IDExchangeUnbind           MethodID = 40<<16 | 40
	IDExchangeUnbindOk         MethodID = 40<<16 | 51
	IDQueueDeclare             MethodID = 50<<16 | 10
	IDQueueDeclareOk           MethodID = 50<<16 | 11
	IDQueueBind                MethodID = 50<<16 | 20
	IDQueueBindOk              MethodID = 50<<16 | 21
	IDQueuePurge               MethodID = 50<<16 | 30
	IDQueuePurgeOk             MethodID = 50<<16 | 31
	IDQueueDelete              MethodID = 50<<16 | 40
	IDQueueDeleteOk            MethodID = 50<<16 | 41
	IDQueueUnbind              MethodID = 50<<16 | 50
	IDQueueUnbindOk            MethodID = 50<<16 | 51
	IDBasicQos                 MethodID = 60<<16 | 10
	IDBasicQosOk               MethodID = 60<<16 | 11
	IDBasicConsume             MethodID = 60<<16 | 20
	IDBasicConsumeOk           MethodID = 60<<16 | 21
	IDBasicCancel              MethodID = 60<<16 | 30
	IDBasicCancelOk            MethodID = 60<<16 | 31
	IDBasicPublish             MethodID = 60<<16 | 40
	IDBasicReturn              MethodID = 60<<16 | 50
	IDBasicDeliver             MethodID = 60<<16 | 60
	IDBasicGet                 MethodID = 60<<16 | 70
	IDBasicGetOk               MethodID = 60<<16 | 71
	IDBasicGetEmpty            MethodID = 60<<16 | 72
	IDBasicAck                 MethodID = 60<<16 | 80
	IDBasicReject              MethodID = 60<<16 | 90
	IDBasicRecoverAsync        MethodID = 60<<16 | 100
	IDBasicRecover             MethodID = 60<<16 | 110
	IDBasicRecoverOk           MethodID = 60<<16 | 111
	IDBasicNack                MethodID = 60<<16 | 120
	IDConfirmSelect            MethodID = 85<<16 | 10
	IDConfirmSelectOk          MethodID = 85<<16 | 11
	IDTxSelect                 MethodID = 90<<16 | 10
	IDTxSelectOk               MethodID = 90<<16 | 11
	IDTxCommit                 MethodID = 90<<16 | 20
	IDTxCommitOk               MethodID = 90<<16 | 21
	IDTxRollback               MethodID = 90<<16 | 30
	IDTxRollbackOk             MethodID = 90<<16 | 31
)

var methodMakers = map[MethodID]func() Method{
	IDConnectionStart:          func() Method { return new(ConnectionStart) },
	IDConnectionStartOk:        func() Method { return new(ConnectionStartOk) },
	IDConnectionSecure:         func() Method { return new(ConnectionSecure) },
	IDConnectionSecureOk:       func() Method { return new(ConnectionSecureOk) },
	IDConnectionTune:           func() Method { return new(ConnectionTune) },
	IDConnectionTuneOk:         func() Method { return new(ConnectionTuneOk) },
	IDConnectionOpen:           func() Method { return new(ConnectionOpen) },
	IDConnectionOpenOk:         func() Method { return new(ConnectionOpenOk) },
	IDConnectionClose:          func() Method { return new(ConnectionClose) },
	IDConnectionCloseOk:        func() Method { return new(ConnectionCloseOk) },
	IDConnectionBlocked:        func() Method { return new(ConnectionBlocked) },
	IDConnectionUnblocked:      func() Method { return new(ConnectionUnblocked) },
	IDConnectionUpdateSecret:   func() Method { return new(ConnectionUpdateSecret) },
	IDConnectionUpdateSecretOk: func() Method { return new(ConnectionUpdateSecretOk) },
	IDChannelOpen:              func() Method { return new(ChannelOpen) },
	IDChannelOpenOk:            func() Method { return new(ChannelOpenOk) },
	IDChannelFlow:              func() Method { return new(ChannelFlow) },
	IDChannelFlowOk:            func() Method { return new(ChannelFlowOk) },
	IDChannelClose:             func() Method { return new(ChannelClose) },
	IDChannelCloseOk:           func() Method { return new(ChannelCloseOk) },
	IDAccessRequest:            func() Method { return new(AccessRequest) },
	IDAccessRequestOk:          func() Method { return new(AccessRequestOk) },
	IDExchangeDeclare:          func() Method { return new(ExchangeDeclare) },
	IDExchangeDeclareOk:        func() Method { return new(ExchangeDeclareOk) },
	IDExchangeDelete:           func() Method { return new(ExchangeDelete) },
	IDExchangeDeleteOk:         func() Method { return new(ExchangeDeleteOk) },
	IDExchangeBind:             func() Method { return new(ExchangeBind) },
	IDExchangeBindOk:           func() Method { return new(ExchangeBindOk) },
	IDExchangeUnbind:           func() Method { return new(ExchangeUnbind) },
	IDExchangeUnbindOk:         func() Method { return new(ExchangeUnbindOk) },
	IDQueueDeclare:             func() Method { return new(QueueDeclare) },
	IDQueueDeclareOk:           func() Method { return new(QueueDeclareOk) },
	IDQueueBind:                func() Method { return new(QueueBind) },
	IDQueueBindOk:              func() Method { return new(QueueBindOk) },
	IDQueuePurge:               func() Method { return new(QueuePurge) },
	IDQueuePurgeOk:             func() Method { return new(QueuePurgeOk) },
	IDQueueDelete:              func() Method { return new(QueueDelete) },
	IDQueueDeleteOk:            func() Method { return new(QueueDeleteOk) },
	IDQueueUnbind:              func() Method { return new(QueueUnbind) },
	IDQueueUnbindOk:            func() Method { return new(QueueUnbindOk) },
	IDBasicQos:                 func() Method { return new(BasicQos) },
	IDBasicQosOk:               func() Method { return new(BasicQosOk) },
	IDBasicConsume:             func() Method { return new(BasicConsume) },
	IDBasicConsumeOk:           func() Method { return new(BasicConsumeOk) },
	IDBasicCancel:              func() Method { return new(BasicCancel) },
	IDBasicCancelOk:            func() Method { return new(BasicCancelOk) },
	IDBasicPublish:             func() Method { return new(BasicPublish) },
	IDBasicReturn:              func() Method { return new(BasicReturn) },
	IDBasicDeliver:             func() Method { return new(BasicDeliver) },
	IDBasicGet:                 func() Method { return new(BasicGet) },
	IDBasicGetOk:               func() Method { return new(BasicGetOk) },
	IDBasicGetEmpty:            func() Method { return new(BasicGetEmpty) },
	IDBasicAck:                 func() Method { return new(BasicAck) },
	IDBasicReject:              func() Method { return new(BasicReject) },
	IDBasicRecoverAsync:        func() Method { return new(BasicRecoverAsync) },
	IDBasicRecover:             func() Method { return new(BasicRecover) },
	IDBasicRecoverOk:           func() Method { return new(BasicRecoverOk) },
	IDBasicNack:                func() Method { return new(BasicNack) },
	IDConfirmSelect:            func() Method { return new(ConfirmSelect) },
	IDConfirmSelectOk:          func() Method { return new(ConfirmSelectOk) },
	IDTxSelect:                 func() Method { return new(TxSelect) },
	IDTxSelectOk:               func() Method { return new(TxSelectOk) },
	IDTxCommit:                 func() Method { return new(TxCommit) },
	IDTxCommitOk:               func() Method { return new(TxCommitOk) },
	IDTxRollback:               func() Method { return new(TxRollback) },
	IDTxRollbackOk:             func() Method { return new(TxRollbackOk) },
}
