package ledger

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// Namespaces is the kind of a namespace's own fact.
const Namespaces model.Kind = "namespaces"

// namespaceFact is kept in the namespace that it is about.
type namespaceFact struct {
	model.Key
	labels labels.Set
	// firstAsked is when admission first needed these labels while the namespace had no pod.
	firstAsked time.Time
}

// NamespaceFact keeps a namespace's labels. It adds that of its name, which a file may lack.
func NamespaceFact(name string, set labels.Set) model.Fact {
	return &namespaceFact{Key: model.Key{Kind: Namespaces, Namespace: name, Name: name}, labels: withName(name, set)}
}

func withName(name string, set labels.Set) labels.Set {
	return labels.Merge(set, labels.Set{corev1.LabelMetadataName: name})
}

func (ns *Namespace) fact() *namespaceFact { return lookup[*namespaceFact](ns, Namespaces, ns.name) }

// Labels has only that of the name for a namespace that has not been seen.
func (ns *Namespace) Labels() labels.Set {
	if f := ns.fact(); f != nil {
		return f.labels
	}
	return labels.Set{corev1.LabelMetadataName: ns.name}
}

// clusterPolicies are the ClusterPodSplits. A namespace takes up a change to them only when it is next asked about, so
// that an edit costs each call at most one namespace's recount.
type clusterPolicies struct {
	policy.Set
	// states have no tallies. Each namespace has a copy.
	states map[*policy.Policy]*policyState
	// version is 0 until there has been one, and rises with each change.
	version int
	// seen counts the namespaces that have a fact, and unseen names those that were made for a question without one.
	seen   int
	unseen map[string]bool
}

// namespace returns one whose policies are current, or nil if it could have none.
func (l *Ledger) namespace(name string) *Namespace {
	ns := l.namespaces[name]
	if ns == nil && !l.cluster.Empty() {
		ns, l.cluster.unseen[name] = l.ensureNamespace(name), true
	}
	if ns != nil && ns.version != l.cluster.version {
		ns.selectPolicies()
		l.recountStale()
	}
	return ns
}

// selectPolicies brings the ClusterPodSplits among the namespace's policies up to date.
func (ns *Namespace) selectPolicies() {
	cluster, selected := &ns.ledger.cluster, map[*policy.Policy]bool{}
	ns.version, ns.byLabels = cluster.version, nil
	for _, p := range cluster.All() {
		needsLabels := p.NeedsLabels(ns.name)
		if needsLabels && p.Problem == "" && !p.Audit {
			ns.byLabels = append(ns.byLabels, p)
		}
		if (!needsLabels || ns.fact() != nil) && p.Namespaces.Matches(ns.Labels()) {
			selected[p] = true
		}
	}
	for _, p := range ns.Policies.All() {
		if p.ClusterWide() && !selected[p] {
			ns.removePolicy(p)
		}
		delete(selected, p)
	}
	for p := range selected {
		if ns.Policies.Add(p); p.Problem == "" {
			ns.states[p], ns.ledger.stale[ns] = cluster.states[p].withoutCounts(p), true
		}
	}
}

// checkLabels is for a pod whose policy depends on its namespace's labels, which a call does not carry. It returns
// errBehind while the watch may be about to show them. Guessing could put a pod on nodes that it must never use.
func (a *admission) checkLabels() error {
	ns, set := a.ns, a.original.Labels
	contends := func(p *policy.Policy) bool {
		return p.Pods.Matches(set) && (a.policy == nil || !policy.Beats(a.policy.Policy, p))
	}
	i := slices.IndexFunc(ns.byLabels, contends)
	switch f := ns.fact(); {
	case i < 0:
	case f == nil && ns.ledger.cluster.seen > 0 && a.mayWait(watchTimeout):
		return errBehind
	case f == nil:
		return fmt.Errorf("the labels of namespace %s are not known, and %s goes by them", ns.name, ns.byLabels[i])
	case a.mayWait(watchTimeout) && (a.awaitsRelabel(contends) || a.labelsMayBeLate(f)):
		return errBehind
	}
	return nil
}

// labelsMayBeLate is for an update of the namespace that admission has missed, as in a change of leader. A workload
// that was made or scaled after that shows about as late, so its pods need wait only until it has. Other pods have no
// such sign, and wait once in a namespace that is empty, as a new one is.
func (a *admission) labelsMayBeLate(f *namespaceFact) bool {
	replicas, known := a.ns.Replicas(a.owner)
	switch j, jobUnseen := a.job(); {
	case j != nil || jobUnseen:
		return jobUnseen
	case a.owner.Watched && (a.owner.Class == model.ReplicaSet || a.owner.Class == model.StatefulSet):
		o := a.ns.owners[a.owner.UID]
		return !known || replicas == 0 || o != nil && o.live >= replicas
	case len(a.ns.facts[model.Pods]) > 0:
		return false
	case f.firstAsked.IsZero():
		f.firstAsked = a.Arrived
	}
	return a.Now.Sub(f.firstAsked) < watchTimeout
}

// policyFor returns nil for a pod that no policy matches. The error says why the pod's weights are ignored.
func (ns *Namespace) policyFor(podLabels labels.Labels, weights string) (*policyState, error) {
	return ns.states[ns.Policies.For(podLabels)].under(weights)
}

// PolicyOf returns the policy that places or audits a pod, with the pod's own weights, or nil.
func (ns *Namespace) PolicyOf(pod *corev1.Pod) *policy.Policy {
	if p, _ := ns.policyFor(labels.Set(pod.Labels), weightsOf(pod)); p != nil {
		return p.Policy
	}
	return nil
}

// stateNamed returns nil unless the policy is valid, and one of this namespace's.
func (ns *Namespace) stateNamed(kind model.Kind, name string) *policyState {
	if kind != policy.ClusterSplits {
		return ns.states[lookup[*policy.Policy](ns, kind, name)]
	}
	return ns.states[lookup[*policy.Policy](ns.ledger.namespaces[""], kind, name)]
}
