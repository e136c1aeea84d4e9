package broker

// replicatedBatches is batchesInFlight on a cluster's leader. There a turn waits for a round trip, and the next should
// take all that a client has sent meanwhile, not the first two reads of it.
const replicatedBatches = 12

func (b *Broker) sessionRoom() int {
	if b.store.Replicated() {
		return replicatedBatches
	}
	return batchesInFlight
}
