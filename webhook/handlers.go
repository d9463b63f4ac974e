package webhook

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/webhook/internal/watch"
)

// Handlers are the admission handlers for the creation of pods and nodes, with the watches that they decide from.
// None rejects an object. They do not forward to a leader, so a split is exact only if one process serves them.
type Handlers struct {
	Pods, Nodes admission.Handler
	// Namespaces is for their updates, which it never changes. With it, a pod waits for labels that came just before.
	Namespaces admission.Handler

	ledger *watch.Ledger
}

// NewHandlers returns handlers that admit every object unchanged until Start has read the cluster. The settings may
// be the zero value, and metrics may be nil.
func NewHandlers(
	settings config.Webhook, cluster *rest.Config, metrics prometheus.Registerer, log *slog.Logger,
) (*Handlers, error) {
	ledger, err := watch.NewLedger(settings, cluster, log)
	if err != nil {
		return nil, err
	}
	shared := newHandlerMetrics(metrics, ledger)
	handler := func(resource metav1.GroupVersionResource, decide decider) admission.Handler {
		return &guard{resource, decide, ledger, shared, log, rate.Sometimes{First: 10, Interval: time.Second}}
	}
	pods, nodes := handler(podResource, podDecider(settings)), handler(nodeResource, nodeDecider(settings))
	return &Handlers{pods, nodes, handler(namespaceResource, decideNamespace), ledger}, nil
}

// Start watches the cluster until the context ends. Call it once, or add the Handlers to a controller-runtime manager.
func (h *Handlers) Start(ctx context.Context) error {
	h.ledger.Run(ctx)
	return nil
}

// NeedLeaderElection tells a manager to start the watches whether or not it leads.
func (*Handlers) NeedLeaderElection() bool { return false }

// Ready returns an error until the watches have read the cluster.
func (h *Handlers) Ready() error { return h.ledger.Started() }
