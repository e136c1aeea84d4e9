package management_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"

	"github.com/duemq/duemq/internal/refusal"
)

func TestABodyForWhichThereIsNoMemoryYetIsWorthSendingAgain(t *testing.T) {
	c := start(t)
	for _, path := range []string{"/api/definitions", "/api/exchanges/%2F/amq.direct/publish"} {
		request := httptest.NewRequest(http.MethodPost, "http://localhost"+path, iotest.ErrReader(refusal.New(refusal.Unavailable, "busy")))
		request.RemoteAddr = "127.0.0.1:1"
		request.SetBasicAuth("guest", "guest")
		answer := httptest.NewRecorder()
		if c.handler.ServeHTTP(answer, request); answer.Code != http.StatusServiceUnavailable {
			t.Errorf("%s: got %d %s", path, answer.Code, answer.Body)
		}
	}
}
