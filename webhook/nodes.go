package webhook

import (
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var nodeResource = metav1.GroupVersionResource{Version: "v1", Resource: "nodes"}

// nodeDecider decides a new node's load-balancer address and egress capacity, and keeps the address through an update.
// It does not look at who makes the update: the chart's matchCondition sends only the CSI driver's.
func nodeDecider(settings config.Webhook) decider {
	balancer := settings.Balancer()
	return func(req *admission.Request, _ time.Time) (_ decision, err error) {
		request := scheduling.NodeRequest{
			Balancer: balancer, CapacityRules: settings.CapacityRules, DryRun: ptr.Deref(req.DryRun, false),
		}
		if request.Node, err = decodeMetadata(req.Object.Raw); err != nil {
			return nil, fmt.Errorf("cannot read the node: %w", err)
		}
		if req.Operation == admissionv1.Update {
			if err = checkTokens(req.OldObject.Raw); err == nil {
				request.OldNode, err = decodeMetadata(req.OldObject.Raw)
			}
			if err != nil {
				return nil, fmt.Errorf("cannot read the old node: %w", err)
			}
		}
		return func(ledger *scheduling.Ledger) scheduling.Answer {
			request.Now = time.Now()
			answer := ledger.AdmitNode(request)
			for _, problem := range settings.NodeProblems {
				answer.Outcome, answer.Warnings = scheduling.Unplaced, append(answer.Warnings, problem)
			}
			return answer
		}, nil
	}
}
