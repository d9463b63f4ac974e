package webhook

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"
	"unicode"

	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// Why an object was admitted without its placement.
const (
	reasonNotReady    = "not_ready"
	reasonError       = "error"
	reasonPanic       = "panic"
	reasonUnplaceable = "unplaceable"
)

const outcomeFailedOpen scheduling.Outcome = "failed_open"

// A guard serves one admission route and fails open: whatever goes wrong behind it, the object is
// admitted, with a warning and a metric.
type guard struct {
	resource string
	ready    func() error
	decide   func(context.Context, *admissionv1.AdmissionRequest) (scheduling.Answer, error)

	metrics *metrics
	log     *slog.Logger
	// logLimit keeps a burst of failures from drowning the log. The metric counts them all.
	logLimit rate.Sometimes
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	req, refused := readReview(w, r)
	if refused != nil {
		g.metrics.badRequests.Inc()
		// The rest of the body is not worth reading.
		w.Header().Set("Connection", "close")
		http.Error(w, refused.text, refused.status)
		return
	}

	answer, reason := g.answer(r.Context(), req)
	if reason != "" {
		answer.Outcome = outcomeFailedOpen
		g.metrics.failOpens.WithLabelValues(g.resource, reason).Inc()
		g.logLimit.Do(func() {
			g.log.Warn("admitted without placement", "resource", g.resource, "namespace", req.Namespace, "reason", reason, "warnings", answer.Warnings)
		})
	}
	for i, warning := range answer.Warnings {
		answer.Warnings[i] = "evenkeel: " + printable(warning)
	}
	g.metrics.admissions.WithLabelValues(g.resource, string(answer.Outcome)).Inc()
	if err := writeAllowed(w, req, answer.Patch, answer.Warnings); err != nil {
		g.log.Debug("the caller left before the answer", "error", err)
	}
	g.metrics.duration.WithLabelValues(g.resource).Observe(time.Since(start).Seconds())
}

// answer also returns the reason, if it is failing open.
func (g *guard) answer(ctx context.Context, req *admissionv1.AdmissionRequest) (answer scheduling.Answer, reason string) {
	unchanged := func(cause any) scheduling.Answer {
		return scheduling.Answer{Warnings: []string{fmt.Sprintf("admitted unchanged: %v", cause)}}
	}
	defer func() {
		if cause := recover(); cause != nil {
			g.log.Error("panic during admission", "panic", cause, "stack", string(debug.Stack()))
			answer, reason = unchanged("internal error; see the webhook's log"), reasonPanic
		}
	}()

	if err := g.ready(); err != nil {
		return unchanged(err), reasonNotReady
	}
	answer, err := g.decide(ctx, req)
	switch {
	case err != nil:
		return unchanged(err), reasonError
	case answer.Outcome == scheduling.Unplaced:
		return answer, reasonUnplaceable
	}
	return answer, ""
}

// printable matters because warnings quote users' text, and the API server drops one that has a
// control character.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
