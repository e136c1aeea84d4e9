package limit

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/duemq/duemq/internal/memory"
)

// Answers charges to the broker's memory the answers that are held whole until they are written, and whose size is not
// known before they are fetched.
type Answers struct {
	pool *memory.Pool
	turn chan struct{} // one is fetched at a time, so only one is ever uncharged
}

// NewAnswers draws on a pool.
func NewAnswers(pool *memory.Pool) *Answers { return &Answers{pool, make(chan struct{}, 1)} }

// Fetch waits for room or refuses, and then runs fetch, which says how many bytes it has got. They stay charged until
// release. The answer must go to the returned writer, which cuts off a client that stalls while memory is short.
func (a *Answers) Fetch(ctx context.Context, w http.ResponseWriter, fetch func() (bytes int64, err error)) (_ http.ResponseWriter, release func(), err error) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	account := a.pool.Open(func() {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now()) // it fails only if the connection has ended already
	})
	wait, cancel := context.WithTimeout(ctx, roomPatience)
	defer cancel()
	var bytes int64
	if account.Take(2*memory.SmallBytes, wait.Done()) != nil { // a small amount would never wait
		err = errBusy
	} else {
		bytes, err = fetch()
	}
	if err != nil {
		account.Close()
		return nil, nil, err
	}
	account.Add(bytes * copies)
	return inPieces{answer{w, account}}, account.Close, nil
}

// inPieces keeps one long write to a client that reads steadily from counting as a stall.
type inPieces struct{ answer }

func (w inPieces) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, pieceBytes) {
		n, err := w.answer.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
