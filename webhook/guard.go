package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// Why an object was admitted without its placement.
const (
	reasonNotReady    = "not_ready"
	reasonError       = "error"
	reasonPanic       = "panic"
	reasonUnplaceable = "unplaceable"
	// reasonTurnOver is never counted, since the call is then decided elsewhere.
	reasonTurnOver = "turn_over"
)

const outcomeFailedOpen scheduling.Outcome = "failed_open"

type decider func(context.Context, *admissionv1.AdmissionRequest, turn) (scheduling.Answer, error)

// A guard answers the calls of one admission route and fails open: whatever goes wrong behind it, the object is
// admitted, with a warning and a metric.
type guard struct {
	resource metav1.GroupVersionResource
	ready    func(namespace string) error
	decide   decider

	metrics *metrics
	log     *slog.Logger
	// logLimit keeps a burst of failures from drowning the log. The metric counts them all.
	logLimit rate.Sometimes
}

func (g *guard) refuse(w http.ResponseWriter, refused *refusal) {
	g.metrics.badRequests.Inc()
	http.Error(w, refused.text, refused.status)
}

// serve reports false, with nothing written, if the turn was over before the call was decided.
func (g *guard) serve(ctx context.Context, w http.ResponseWriter, body []byte, t turn) bool {
	req, refused := parseReview(body)
	if refused != nil {
		g.refuse(w, refused)
		return true
	}

	answer, reason := g.answer(ctx, req, t)
	if reason == reasonTurnOver {
		return false
	}
	if reason != "" {
		answer.Outcome = outcomeFailedOpen
		g.metrics.failOpens.WithLabelValues(g.resource.Resource, reason).Inc()
		g.logLimit.Do(func() {
			g.log.Warn("admitted without placement", "resource", g.resource.Resource, "namespace", req.Namespace, "reason", reason, "warnings", answer.Warnings)
		})
	}
	for i, warning := range answer.Warnings {
		// Warnings quote users' text, and the API server drops one that has a control character.
		answer.Warnings[i] = "evenkeel: " + report.Printable(warning)
	}
	g.metrics.admissions.WithLabelValues(g.resource.Resource, string(answer.Outcome)).Inc()
	if err := writeAllowed(w, req, answer.Patch, answer.Warnings); err != nil {
		g.log.Debug("the caller left before the answer", "error", err)
	}
	return true
}

// answer also returns the reason, if it is failing open.
func (g *guard) answer(ctx context.Context, req *admissionv1.AdmissionRequest, t turn) (answer scheduling.Answer, reason string) {
	unchanged := func(cause any) scheduling.Answer {
		return scheduling.Answer{Warnings: []string{fmt.Sprintf("admitted unchanged: %v", cause)}}
	}
	defer func() {
		if cause := recover(); cause != nil {
			g.log.Error("panic during admission", "panic", cause, "stack", string(debug.Stack()))
			answer, reason = unchanged("internal error; see the webhook's log"), reasonPanic
		}
	}()

	// A pod's affinity cannot change after the create, so a patch to any other call would reject it.
	if req.Operation != admissionv1.Create || req.Resource != g.resource || req.SubResource != "" {
		return scheduling.Answer{Outcome: scheduling.Exempt}, ""
	}
	if err := g.ready(req.Namespace); err != nil {
		return unchanged(err), reasonNotReady
	}
	if err := checkTokens(req.Object.Raw); err != nil {
		return unchanged(err), reasonUnplaceable
	}
	answer, err := g.decide(ctx, req, t)
	switch {
	case errors.Is(err, errTurnOver):
		return answer, reasonTurnOver
	case err != nil:
		return unchanged(err), reasonError
	case answer.Outcome == scheduling.Unplaced:
		return answer, reasonUnplaceable
	}
	return answer, ""
}
