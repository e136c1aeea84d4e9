package limit

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/duemq/duemq/internal/memory"
)

// unread is the writer to a client that reads nothing.
type unread struct {
	http.ResponseWriter
	cutOff chan struct{}
}

func (u unread) Write([]byte) (int, error) {
	<-u.cutOff
	return 0, os.ErrDeadlineExceeded
}

func (u unread) SetWriteDeadline(time.Time) error {
	close(u.cutOff)
	return nil
}

const answerPoolBytes = 1 << 20

func fetchAPoolful() (int64, error) { return answerPoolBytes, nil }

func TestAnAnswerIsNotFetchedWhileOthersHoldTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := memory.NewPool(answerPoolBytes, time.Second)
		answers := NewAnswers(pool)
		var releases []func()
		for range 2 { // one has room, and one overdraws
			_, release, err := answers.Fetch(t.Context(), httptest.NewRecorder(), fetchAPoolful)
			if err != nil {
				t.Fatal(err)
			}
			releases = append(releases, release)
		}
		_, _, err := answers.Fetch(t.Context(), httptest.NewRecorder(), func() (int64, error) { return 0, context.Canceled })
		if !errors.Is(err, errBusy) {
			t.Errorf("got %v, want a refusal before the fetch", err)
		}
		for _, release := range releases {
			release()
		}
		if pool.Free() != answerPoolBytes {
			t.Errorf("only %d bytes are free again", pool.Free())
		}
	})
}

func TestAClientThatDoesNotReadALargeAnswerIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := NewAnswers(memory.NewPool(answerPoolBytes, time.Second))
		w, release, err := answers.Fetch(t.Context(), unread{cutOff: make(chan struct{})}, fetchAPoolful)
		if err != nil {
			t.Fatal(err)
		}
		defer release()
		if _, err := w.Write([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
