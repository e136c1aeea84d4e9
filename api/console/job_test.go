package console

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/duemq/duemq/internal/broker"
)

func TestALongJobOutlivesItsRequestAndReportsToAnOpenPageAndTheLog(t *testing.T) {
	synctest.Test(t, longJobs)
}

func longJobs(t *testing.T) {
	var log strings.Builder
	c := &console{jobs: newJobs(), log: slog.New(slog.NewTextHandler(&log, nil))}
	for want, failure := range map[string]error{"Done.": nil, "may be partly done": broker.ErrStopped} {
		ctx, leave := context.WithCancel(t.Context())
		visitOf := func(user string) *visit {
			v := c.newVisit(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
			v.session = &session{user: user}
			return v
		}
		v, finish := visitOf("ann"), make(chan struct{})
		job := func(ctx context.Context) (notice, error) {
			if <-finish; ctx.Err() != nil {
				t.Error("the job has ended with its request")
			}
			return notice{Text: "Done."}, failure
		}
		check(v.inBackground("Working", "/", job))
		if visitOf("ann").inBackground("Working again", "/", job) == nil {
			t.Error("by logging in again, a user runs two jobs")
		}
		leave()
		close(finish)
		synctest.Wait()
		told := v.session.news(true)
		if len(told) != 1 || !strings.Contains(told[0].Text, want) || !strings.Contains(log.String(), want) {
			t.Errorf("the job reported %v, and logged %q", told, &log)
		}
	}
}
