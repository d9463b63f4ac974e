package webhook

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var namespaceResource = metav1.GroupVersionResource{Version: "v1", Resource: "namespaces"}

// decideNamespace changes nothing. It hears of new labels before they are stored, and so before any pod that follows.
func decideNamespace(req *admission.Request, _ time.Time) (decision, error) {
	namespace, err := decodeMetadata(req.Object.Raw)
	if err != nil {
		return nil, fmt.Errorf("cannot read the namespace: %w", err)
	}
	return func(ledger *scheduling.Ledger) scheduling.Answer {
		if !ptr.Deref(req.DryRun, false) {
			ledger.ExpectLabels(namespace.Name, namespace.Labels, time.Now())
		}
		return scheduling.Answer{Outcome: scheduling.Exempt}
	}, nil
}
