package rest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"
)

const (
	// maxRequestBytes holds the largest message even if JSON escapes each of its bytes, which then takes six.
	maxRequestBytes = 100 << 20
	// A request up to smallRequestBytes is read at once. Larger ones take turns, within largeBudgetBytes together.
	smallRequestBytes = 1 << 20
	largeBudgetBytes  = 2 * maxRequestBytes

	// bodyPatience is the time that a client has for each MiB of its request.
	bodyPatience = 10 * time.Second
)

var (
	errTooLarge = huma.Error413RequestEntityTooLarge(fmt.Sprintf("the request is larger than %d MiB; send fewer messages at a time", maxRequestBytes>>20))
	errTooSlow  = huma.NewError(http.StatusRequestTimeout, "the request body came too slowly, or is shorter than its Content-Length")
	errBusy     = huma.Error503ServiceUnavailable("too many large requests are under way; try again")
)

// bodyReader reads request bodies within bounds of time and memory.
type bodyReader struct {
	patience time.Duration
	large    *semaphore.Weighted
	buffers  sync.Pool
}

func newBodyReader(patience time.Duration) *bodyReader {
	return &bodyReader{
		patience: patience,
		large:    semaphore.NewWeighted(largeBudgetBytes),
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
	defer b.buffers.Put(buffer)
	buffer.Reset()
	switch done, err := readPiece(buffer, r.Body); {
	case err != nil:
		return err
	case done:
		return use(buffer.Bytes())
	}
	return b.readLarge(w, r, buffer.Bytes(), use)
}

func (b *bodyReader) readLarge(w http.ResponseWriter, r *http.Request, start []byte, use func([]byte) error) error {
	weight := r.ContentLength
	if weight < 0 {
		weight = maxRequestBytes
	}
	wait, cancel := context.WithTimeout(r.Context(), b.patience)
	defer cancel()
	if b.large.Acquire(wait, weight) != nil {
		return errBusy
	}
	defer b.large.Release(weight)
	buffer := bytes.NewBuffer(append(make([]byte, 0, r.ContentLength+bytes.MinRead), start...))
	for done := int64(len(start)) == r.ContentLength; !done; {
		b.allowTime(w)
		var err error
		if done, err = readPiece(buffer, r.Body); err != nil {
			return err
		}
		if buffer.Len() > maxRequestBytes {
			return errTooLarge
		}
		done = done || int64(buffer.Len()) == r.ContentLength // a clock started after the end would never stop
	}
	return use(buffer.Bytes())
}

// readPiece reads up to a MiB, and reports whether the body ended short of that.
func readPiece(buffer *bytes.Buffer, body io.Reader) (done bool, err error) {
	n, err := buffer.ReadFrom(io.LimitReader(body, smallRequestBytes))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, errTooSlow
	}
	if err != nil {
		return false, huma.Error400BadRequest("the request body could not be read: " + err.Error())
	}
	return n < smallRequestBytes, nil
}
