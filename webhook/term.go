package webhook

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// changePatience is how long calls wait for a leader, from when there ceased to be one.
const changePatience = 350 * time.Millisecond

// A term is a time during which this replica leads, or follows one leader, or does neither.
type term struct {
	leading bool
	leader  *link
	began   time.Time
	over    chan struct{}
}

func (t *term) settled() bool { return t.leading || t.leader != nil }

// terms has the current term. One goroutine begins them, and any may read.
type terms struct{ current atomic.Pointer[term] }

func (all *terms) begin(t term) *term {
	t.began, t.over = time.Now(), make(chan struct{})
	if old := all.current.Swap(&t); old != nil {
		close(old.over)
	}
	return &t
}

// unsettle leaves an unsettled term running, so that calls do not wait anew at each failed attempt.
func (all *terms) unsettle() {
	if t := all.current.Load(); t == nil || t.settled() {
		all.begin(term{})
	}
}

// await returns the term in which to handle a call. If that is unsettled, the replica is on its own.
func (all *terms) await(ctx context.Context) *term {
	for {
		t := all.current.Load()
		if t.settled() || !t.endsWithin(ctx, changePatience-time.Since(t.began)) {
			return t
		}
	}
}

func (t *term) endsWithin(ctx context.Context, limit time.Duration) bool {
	return limit > 0 && pause(ctx, t.over, limit) && closed(t.over)
}

// pause reports false if the context ended first.
func pause(ctx context.Context, early <-chan struct{}, length time.Duration) bool {
	select {
	case <-early:
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// A turn is the leave to decide one call.
type turn struct {
	// arrived is when the first replica got the call.
	arrived time.Time
	// over is closed once another replica may be deciding. It is nil where that does not matter.
	over <-chan struct{}
}

var errTurnOver = errors.New("this replica no longer leads")

// check is called with the books locked, so that a handover has every reservation of its term.
func (t turn) check() error {
	if closed(t.over) {
		return errTurnOver
	}
	return nil
}
