package console

import (
	"context"
	"time"

	"github.com/duemq/duemq/internal/refusal"
)

// jobPatience is how long a request waits for a bulk operation, before that goes on alone.
const jobPatience = time.Second

// outcome is what came of a job.
type outcome struct {
	notice
	err error
}

// inBackground runs an operation that may take minutes, and then leads on to a page. The operation outlives the
// request, so that closing the tab does not leave it half done. A session runs one at a time.
func (v *visit) inBackground(doing, then string, run func(context.Context) (notice, error)) error {
	if other := v.session.claim(doing); other != "" {
		return refusal.New(refusal.Conflict, "wait until this has finished: %s", other)
	}
	ended := make(chan outcome, 1)
	go func() {
		n, err := run(context.WithoutCancel(v.ctx)) // it ends when the broker does
		ended <- outcome{n, err}
	}()
	select {
	case o := <-ended:
		if v.session.release(); o.err != nil {
			return o.err
		}
		v.session.tell(o.notice)
	case <-time.After(jobPatience):
		go v.report(v.session, ended)
	}
	v.redirect(then)
	return nil
}

func (c *console) report(s *session, ended <-chan outcome) {
	o := <-ended
	if o.late = true; o.err != nil {
		_, cause := c.explain(o.err)
		o.Tone, o.Text = "bad", "The job has stopped, and may be partly done. "+cause
	}
	s.tell(o.notice)
	s.release()
}

// claim starts a job, or else returns the one that runs.
func (s *session) claim(job string) (running string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if running = s.job; running == "" {
		s.job = job
	}
	return running
}

func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.job = ""
}
