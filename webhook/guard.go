package webhook

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
	"github.com/evenkeel-k8s/evenkeel/webhook/internal/watch"
)

// Why an object was admitted without its placement.
const (
	reasonNotReady    = "not_ready"
	reasonError       = "error"
	reasonPanic       = "panic"
	reasonUnplaceable = "unplaceable"
)

const (
	outcomeFailedOpen scheduling.Outcome = "failed_open"
	// retryEvery paces a request that waits for the watch. Waking it on each event instead would make every event in
	// the cluster cost one decision for each waiting request.
	retryEvery = 5 * time.Millisecond
)

// A decider decodes a request, and returns the decision to run on the locked ledger.
type (
	decider  func(req *admission.Request, arrived time.Time) (decision, error)
	decision func(*scheduling.Ledger) scheduling.Answer
)

// callInfo is what our own server adds to a request's context, under callInfoKey.
type callInfo struct {
	// arrived is when the first replica got the call.
	arrived time.Time
	// leadershipEnded is closed once another replica may be deciding. The handler then sets declined.
	leadershipEnded <-chan struct{}
	declined        bool
}

type callInfoKey struct{}

// A guard is the admission.Handler of one resource. It fails open: whatever goes wrong in a decision, the object is
// admitted, with a warning and a metric.
type guard struct {
	resource metav1.GroupVersionResource
	decider  decider
	ledger   *watch.Ledger
	metrics  handlerMetrics
	log      *slog.Logger
	// logLimit keeps a burst of failures from flooding the log. The metric counts them all.
	logLimit rate.Sometimes
}

func (g *guard) Handle(ctx context.Context, req admission.Request) (response admission.Response) {
	call, ok := ctx.Value(callInfoKey{}).(*callInfo)
	if !ok {
		call = &callInfo{arrived: time.Now()}
	}
	response.Allowed = true
	answer, reason := g.answer(ctx, &req, call)
	if call.declined {
		return response
	}
	if reason != "" {
		answer.Outcome = outcomeFailedOpen
		g.metrics.failOpens.WithLabelValues(g.resource.Resource, reason).Inc()
		g.logLimit.Do(func() {
			g.log.Warn("admitted without placement", "resource", g.resource.Resource, "namespace", req.Namespace,
				"reason", reason, "warnings", answer.Warnings)
		})
	}
	g.metrics.admissions.WithLabelValues(g.resource.Resource, string(answer.Outcome)).Inc()
	if answer.Weakened {
		g.metrics.weakened.Inc()
	}
	for _, warning := range answer.Warnings {
		// Warnings quote users' text, and the API server drops one that has a control character.
		response.Warnings = append(response.Warnings, "evenkeel: "+report.Printable(warning))
	}
	if answer.Patch != nil {
		response.Patch, response.PatchType = answer.Patch, new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// answer also returns the reason, if it is failing open.
func (g *guard) answer(
	ctx context.Context, req *admission.Request, call *callInfo,
) (answer scheduling.Answer, reason string) {
	unchanged := func(cause any) scheduling.Answer {
		return scheduling.Answer{Warnings: []string{fmt.Sprintf("admitted unchanged: %v", cause)}}
	}
	// controller-runtime would turn a panic into a rejection.
	defer func() {
		if cause := recover(); cause != nil {
			g.log.Error("panic during admission", "panic", cause, "stack", string(debug.Stack()))
			answer, reason = unchanged("internal error; see the webhook's log"), reasonPanic
		}
	}()

	// A pod's affinity cannot change after the create, so a patch to any other call would reject it.
	handled := req.Operation == admissionv1.Create || req.Operation == admissionv1.Update && g.resource != podResource
	if !handled || req.Resource != g.resource || req.SubResource != "" {
		return scheduling.Answer{Outcome: scheduling.Exempt}, ""
	}
	if err := g.ledger.Synced(req.Namespace); err != nil {
		return unchanged(err), reasonNotReady
	}
	if err := checkTokens(req.Object.Raw); err != nil {
		return unchanged(err), reasonUnplaceable
	}
	decide, err := g.decider(req, call.arrived)
	if err == nil {
		answer, err = g.admit(ctx, call, decide)
	}
	if err != nil {
		return unchanged(err), reasonError
	}
	if answer.Outcome == scheduling.Unplaced {
		reason = reasonUnplaceable
	}
	return answer, reason
}

// admit is the one path to a decision. It tries again for as long as the ledger is behind.
func (g *guard) admit(ctx context.Context, call *callInfo, decide decision) (answer scheduling.Answer, err error) {
	for ; ; time.Sleep(retryEvery) {
		g.ledger.With(func(ledger *scheduling.Ledger) {
			select {
			case <-call.leadershipEnded: // checked under the lock, so that a handover misses no reservation
				call.declined = true
			default:
				// Deciding for a caller that has left would only leave a reservation behind.
				if err = ctx.Err(); err == nil {
					answer = decide(ledger)
				}
			}
		})
		if call.declined || err != nil || answer.Outcome != scheduling.Wait {
			return answer, err
		}
	}
}
