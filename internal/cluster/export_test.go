package cluster

import (
	"flag"
	"testing"
	"time"
)

// The tests start dozens of nodes, which mostly wait. No test's outcome rests on the waits that are shortened here: what
// gives up too soon is tried again.
func TestMain(m *testing.M) {
	secretRounds, clientPatience, enrolQuiet = 1, 500*time.Millisecond, 0
	imagePatience, imageRetryPause = 500*time.Millisecond, 100*time.Millisecond
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

// Applied is the index of the last entry in the node's data.
func (n *Node) Applied() uint64 {
	data := n.store.Snapshot()
	defer data.Close()
	s, _ := readState(data)
	return s.index
}
