package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var nodeResource = metav1.GroupVersionResource{Version: "v1", Resource: "nodes"}

type nodeHandler struct {
	books    *books
	balancer scheduling.Balancer
	rules    []scheduling.CapacityRule
}

func (h nodeHandler) decide(ctx context.Context, req *admissionv1.AdmissionRequest, t turn) (answer scheduling.Answer, err error) {
	var node struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
	}
	if err := decode(req.Object.Raw, &node); err != nil {
		return answer, fmt.Errorf("cannot read the node: %w", err)
	}
	if node.Metadata == nil {
		return answer, errors.New("cannot read the node: it has no metadata")
	}
	return h.books.admit(ctx, t, func(l *scheduling.Ledger, now time.Time) scheduling.Answer {
		return l.AdmitNode(scheduling.NodeRequest{Node: node.Metadata, Balancer: h.balancer, CapacityRules: h.rules, DryRun: ptr.Deref(req.DryRun, false), Now: now})
	})
}
