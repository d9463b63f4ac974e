package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxBody is above the API server's own limit of 3 MiB for an object.
	maxBody = 4 << 20
	// usualTimeout is for a caller that does not say how long it waits, as the API server does.
	usualTimeout = 2 * time.Second
	maxTimeout   = 10 * time.Second
	// Bodies over smallBody share bodyBudget, so that a crowd of them cannot exhaust memory.
	smallBody  = 64 << 10
	bodyBudget = 2 * maxBody
)

var tooLarge = refusal{http.StatusRequestEntityTooLarge, "the body is over the limit of 4 MiB"}

// smallBuffers are reused, since garbage is what a large ledger makes dear: each collection walks all of it.
var smallBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// timeoutOf is how long the caller waits for us, so that no later answer is of use.
func timeoutOf(r *http.Request) time.Duration {
	if timeout, err := time.ParseDuration(strings.TrimPrefix(r.URL.RawQuery, "timeout=")); err == nil && timeout > 0 {
		return min(timeout, maxTimeout)
	}
	return usualTimeout
}

// readBody lends the body until release is called, which it must be. A large one's bytes are out of the budget until then.
func readBody(w http.ResponseWriter, r *http.Request, budget *semaphore.Weighted) (body []byte, release func(), refused *refusal) {
	// Set first, since the server drains the body of a refused call too. Recorders have no deadlines.
	deadline := time.Now().Add(timeoutOf(r))
	_ = http.NewResponseController(w).SetReadDeadline(deadline)

	release = func() {}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != jsonType {
		return nil, release, &refusal{http.StatusUnsupportedMediaType, "the Content-Type must be " + jsonType}
	}
	size := r.ContentLength
	if size > maxBody {
		return nil, release, &tooLarge
	}
	if size < 0 {
		size = maxBody
	}
	// A follower has charged its own budget, and a wait here would hold up the other calls on its connection.
	if size > smallBody && !fromPeer(r) {
		ctx, cancel := context.WithDeadline(r.Context(), deadline)
		defer cancel()
		if budget.Acquire(ctx, size) != nil {
			return nil, release, &refusal{http.StatusServiceUnavailable, "too many large calls at once"}
		}
		release = func() { budget.Release(size) }
	}

	buffer := new(bytes.Buffer)
	if size <= smallBody {
		buffer, _ = smallBuffers.Get().(*bytes.Buffer)
		buffer.Reset()
		release = func() { smallBuffers.Put(buffer) }
	}
	buffer.Grow(int(r.ContentLength) + bytes.MinRead)
	_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		refused = &tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		refused = &refusal{http.StatusRequestTimeout, fmt.Sprintf("the body did not arrive within %s", timeoutOf(r))}
	case err != nil:
		refused = &refusal{http.StatusBadRequest, "the body is not an AdmissionReview: " + err.Error()}
	}
	return buffer.Bytes(), release, refused
}
