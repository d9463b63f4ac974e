package webhook

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

// A dispatcher serves one admission route, by having each call decided in the right replica.
type dispatcher struct {
	*guard
	terms  *terms
	budget *semaphore.Weighted
}

func (d *dispatcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	body, release, refused := readBody(w, r, d.budget)
	defer release()
	if refused != nil {
		// The rest of the body is not worth reading.
		hangUp(w, r)
		d.refuse(w, refused)
		return
	}
	if fromPeer(r) {
		d.servePeer(w, r, body, arrived)
		return
	}
	d.serveCaller(w, r, body, arrived)
	d.metrics.duration.WithLabelValues(d.resource.Resource).Observe(time.Since(arrived).Seconds())
}

// servePeer decides or declines, and never forwards. That is why a call cannot go round.
func (d *dispatcher) servePeer(w http.ResponseWriter, r *http.Request, body []byte, arrived time.Time) {
	if waited, err := time.ParseDuration(r.Header.Get(waitedHeader)); err == nil && waited > 0 {
		arrived = arrived.Add(-waited)
	}
	if t := d.terms.current.Load(); !t.leading || !d.serve(r.Context(), w, body, turn{arrived, t.over}) {
		notLeading(w)
	}
}

func (d *dispatcher) serveCaller(w http.ResponseWriter, r *http.Request, body []byte, arrived time.Time) {
	ctx := r.Context()
	for t := d.terms.await(ctx); t.settled(); t = d.terms.await(ctx) {
		if t.leading && d.serve(ctx, w, body, turn{arrived, t.over}) {
			return
		}
		if t.leader != nil && t.leader.forward(w, r, body, arrived) == nil {
			d.metrics.forwarded.Inc()
			return
		}
		// A call fails a moment before its term is known to be over.
		if !t.endsWithin(ctx, min(changePatience, time.Until(forwardUntil(r, arrived)))) {
			break
		}
	}
	d.decideAlone(ctx, w, body, arrived)
}

func (d *dispatcher) decideAlone(ctx context.Context, w http.ResponseWriter, body []byte, arrived time.Time) {
	if ctx.Err() == nil {
		d.metrics.alone.Inc()
		d.serve(ctx, w, body, turn{arrived: arrived})
	}
}
