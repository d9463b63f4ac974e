package webhook

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

const (
	beatsRoute      = "/peer/v1/beats"
	successorRoute  = "/peer/v1/successor"
	successorHeader = "Evenkeel-Successor"
)

// A beat is one line of the stream by which a follower knows that its leader lives.
type beat struct {
	// Yield asks a fitter replica to take the lead.
	Yield bool `json:"yield,omitempty"`
	// Handover is in the last one.
	Handover *handover `json:"handover,omitempty"`
}

// A handover lets the next leader go on exactly where this one stopped.
type handover struct {
	Reserved scheduling.Handover `json:"reserved"`
	// Seen has each feed's resource version. What they have shown is no longer reserved.
	Seen map[string]string `json:"seen"`
}

func (h *handover) apply(ctx context.Context, b *books, feeds feeds) {
	for !feeds.reached(h.Seen) && pause(ctx, nil, time.Millisecond) {
		continue
	}
	b.with(func(l *scheduling.Ledger) { l.TakeOver(h.Reserved, time.Now()) })
}

// serveBeats takes no lock until the end, so that a long list being counted is not taken for death.
func (e *election) serveBeats(w http.ResponseWriter, r *http.Request) {
	if !fromPeer(r) {
		http.NotFound(w, r)
		return
	}
	// A follower may learn from the Lease that we lead before we have begun.
	t := e.current.Load()
	for until := time.Now().Add(changePatience); !t.leading; t = e.current.Load() {
		if !t.endsWithin(r.Context(), time.Until(until)) {
			notLeading(w)
			return
		}
	}
	// A follower that goes may have taken the Lease, and our watch may be too late to say so.
	defer e.register.doubt()

	control, lines := http.NewResponseController(w), json.NewEncoder(w)
	_ = control.SetReadDeadline(time.Time{})
	send := func(b beat) bool {
		_ = control.SetWriteDeadline(time.Now().Add(finishWithin))
		return lines.Encode(b) == nil && control.Flush() == nil
	}
	for send(beat{Yield: e.unfit()}) && r.Context().Err() == nil {
		if t.endsWithin(r.Context(), beatEvery) {
			var h handover
			e.books.with(func(l *scheduling.Ledger) { h = handover{l.HandOver(time.Now()), e.feeds.versions()} })
			send(beat{Handover: &h})
			return
		}
	}
}

func (e *election) serveSuccessor(w http.ResponseWriter, r *http.Request) {
	successor := r.Header.Get(successorHeader)
	if !fromPeer(r) || successor == "" {
		http.NotFound(w, r)
		return
	}
	if held := e.register.view(); held != nil && held.address == e.self {
		e.register.cede(held, successor)
		e.register.doubt()
	}
}

func notLeading(w http.ResponseWriter) {
	http.Error(w, "this replica does not lead", http.StatusMisdirectedRequest)
}
