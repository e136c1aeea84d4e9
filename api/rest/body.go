package rest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/duemq/duemq/internal/refusal"
)

const (
	// maxRequestBytes holds the largest message even if JSON escapes each of its bytes, which then takes six.
	maxRequestBytes = 100 << 20
	pieceBytes      = 1 << 20

	// bodyPatience is the time that a client has for each MiB of its request.
	bodyPatience = 10 * time.Second
)

var (
	errTooLarge = huma.Error413RequestEntityTooLarge(fmt.Sprintf("the request is larger than %d MiB; send fewer messages at a time", maxRequestBytes>>20))
	errTooSlow  = huma.NewError(http.StatusRequestTimeout, "the request body came too slowly, or is shorter than its Content-Length")
)

// bodyReader reads request bodies within bounds of time and size. The server bounds the memory that they take together.
type bodyReader struct {
	patience time.Duration
	buffers  sync.Pool
}

func newBodyReader(patience time.Duration) *bodyReader {
	return &bodyReader{
		patience: patience,
		buffers:  sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
}

// allowTime starts the client's clock. net/http stops it at the end of the body.
func (b *bodyReader) allowTime(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(b.patience)) // a closed socket fails the read too
}

// read passes the whole body to use, which must not keep it. The clock for the first MiB is already running.
func (b *bodyReader) read(w http.ResponseWriter, r *http.Request, use func([]byte) error) error {
	if r.ContentLength > maxRequestBytes {
		return errTooLarge
	}
	buffer := b.buffers.Get().(*bytes.Buffer)
	defer func() {
		if buffer.Reset(); buffer.Cap() <= pieceBytes {
			b.buffers.Put(buffer)
		}
	}()
	for {
		switch done, err := readPiece(buffer, r.Body); {
		case err != nil:
			return err
		case buffer.Len() > maxRequestBytes:
			return errTooLarge
		case done || int64(buffer.Len()) == r.ContentLength: // a clock started after the end would never stop
			return use(buffer.Bytes())
		}
		b.allowTime(w)
	}
}

// readPiece reads up to a MiB, and reports whether the body ended short of that.
func readPiece(buffer *bytes.Buffer, body io.Reader) (done bool, err error) {
	n, err := buffer.ReadFrom(io.LimitReader(body, pieceBytes))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, errTooSlow
	}
	if _, refused := refusal.KindOf(err); refused {
		return false, err
	}
	if err != nil {
		return false, huma.Error400BadRequest("the request body could not be read: " + err.Error())
	}
	return n < pieceBytes, nil
}
