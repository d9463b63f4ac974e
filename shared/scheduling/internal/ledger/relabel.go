package ledger

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

const (
	// relabelTTL is short, since the update may be refused, and each pod of the namespace then waits in vain.
	relabelTTL = 2 * time.Second
	// maxRelabels bounds memory. Past it, an update is not noted.
	maxRelabels = 1000
)

// A relabel is an update of a namespace that has been admitted, and that the watch may have yet to show.
type relabel struct {
	labels   labels.Set
	admitted time.Time
}

// ExpectLabels notes that a namespace is about to get these labels. If they change which ClusterPodSplit places a pod,
// that pod waits for the watch to show them.
func (l *Ledger) ExpectLabels(namespace string, set map[string]string, now time.Time) {
	_, again := l.relabels[namespace]
	if !l.cluster.Empty() && (again || len(l.relabels) < maxRelabels) {
		l.relabels[namespace] = relabel{withName(namespace, set), now}
	}
}

// awaitsRelabel reports that the labels on their way would decide otherwise about one of the contenders for a pod.
func (a *admission) awaitsRelabel(contends func(*policy.Policy) bool) bool {
	next, noted := a.ns.ledger.relabels[a.ns.name]
	if !noted || a.Now.Sub(next.admitted) >= relabelTTL {
		return false
	}
	return slices.ContainsFunc(a.ns.byLabels, func(p *policy.Policy) bool {
		return contends(p) && p.Namespaces.Matches(next.labels) != p.Namespaces.Matches(a.ns.Labels())
	})
}
