package cluster

// The tests start dozens of nodes.
func init() { secretRounds = 1 }

// Applied is the index of the last entry in the node's data.
func (n *Node) Applied() uint64 {
	data := n.store.Snapshot()
	defer data.Close()
	s, _ := readState(data)
	return s.index
}
