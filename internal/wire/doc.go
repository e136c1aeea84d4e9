// Package wire is the AMQP 0-9-1 codec, in RabbitMQ's dialect, for both the
// server's and the client's side of a connection.
//
// Invariants:
//   - Field tables and message properties stay as the bytes that arrived
//     ([Table], [Properties]); reading them builds no map.
//   - No input panics, and every length is checked before anything is allocated.
//   - A decoded method struct owns its memory. Everything else that is decoded
//     is a view that lives as long as its input does. A view has no spare
//     capacity, so appending to it never overwrites what follows it.
//   - Encoders append to the caller's buffer and cannot fail. A short string is
//     cut to [MaxShortString] bytes so that the stream stays well formed: check
//     the length of a name where it enters by another way than AMQP.
package wire
