// Package ledger decides where a new pod or node belongs. A Ledger counts which slots and addresses are held, by
// objects that the watches have shown and by reservations for those just admitted.
package ledger

import (
	"container/list"
	"iter"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/nodeindex"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// A Ledger keeps its counts current as facts change, so a decision does not grow with the cluster.
// It is not safe for concurrent use.
type Ledger struct {
	// namespaces holds cluster-scoped facts under "".
	namespaces map[string]*Namespace
	cluster    clusterPolicies
	// relabels is by namespace.
	relabels map[string]relabel
	// stale marks the namespaces whose policies changed during the current call.
	stale map[*Namespace]bool
	// podsByNode lists the counted pods, to recount them when their node's labels change.
	podsByNode map[string][]*pod
	nodes      nodeindex.Index
	// reservedVolumes is by the claim that each names, and availableVolumes by storage class.
	reservedVolumes  map[types.NamespacedName][]*model.Volume
	availableVolumes map[string][]*model.Volume

	reservations map[model.Token]*reservation
	// byAge holds the same reservations, oldest first.
	byAge list.List

	// joining holds the nodes that were admitted and have yet to show, by name.
	joining map[string]joiningNode
	// loads counts nodes by load-balancer address, joining ones included.
	loads map[netip.Addr]int

	findings []plan.Finding
}

// A Namespace is a ledger's part for one namespace.
type Namespace struct {
	// Policies has its own, and the ClusterPodSplits that select it.
	Policies policy.Set
	// version is that of the ledger's ClusterPodSplits when they were selected, or 0 after a change of labels.
	version int
	// byLabels has those of them that act, and whose choice of this namespace depends on its labels.
	byLabels []*policy.Policy

	name   string
	ledger *Ledger
	facts  map[model.Kind]map[string]model.Fact
	// states has an entry for each valid policy.
	states map[*policy.Policy]*policyState
	// owners is by the UID of a ReplicaSet.
	owners map[types.UID]*owned
	// revisions lists ReplicaSets by the workload that they are revisions of.
	revisions map[string][]*replicaSet
	// summed lists the ReplicaSets' tallies that are in their policy's sum, by owned.workloadKey.
	summed map[string][]*tally
	// unproven has the owners whose reservations may be for refused pods. Each stays until it has no reservation.
	unproven map[*owned]bool
	// reserved holds its reservations, and named those of pods that arrived with a name.
	reserved map[*reservation]bool
	named    map[string]*reservation
	// selections has the least recently used first. Those about pods of other namespaces are kept under "".
	selections []*selection
}

// New returns a ledger that knows nothing.
func New() *Ledger {
	return &Ledger{
		namespaces: map[string]*Namespace{}, stale: map[*Namespace]bool{}, reservations: map[model.Token]*reservation{},
		joining: map[string]joiningNode{}, loads: map[netip.Addr]int{}, relabels: map[string]relabel{},
		cluster: clusterPolicies{states: map[*policy.Policy]*policyState{}, unseen: map[string]bool{}},
	}
}

// Set records a fact, in place of any earlier one about the same object.
func (l *Ledger) Set(fact model.Fact) {
	l.set(fact)
	l.recountStale()
	l.prune(model.KeyOf(fact).Namespace)
}

// Delete forgets the object that the fact is about.
func (l *Ledger) Delete(fact model.Fact) {
	l.remove(model.KeyOf(fact))
	l.recountStale()
	l.prune(model.KeyOf(fact).Namespace)
}

// Replace makes facts all that is known of a kind in a namespace, or in all of them for "".
func (l *Ledger) Replace(kind model.Kind, namespace string, facts []model.Fact) {
	for range l.ReplaceSteps(kind, namespace, facts) {
		// The steps do the work.
	}
}

// ReplaceSteps is Replace in short steps, so that a long list need not hold up decisions. The call itself does not
// touch the ledger. Each step yields the object that it dealt with, and the ledger may then be used in any way but to
// change these same objects. Old objects go last, so one that is in both lists is counted throughout.
func (l *Ledger) ReplaceSteps(kind model.Kind, namespace string, facts []model.Fact) iter.Seq[model.Key] {
	listed := map[string]map[string]bool{}
	for _, fact := range facts {
		key := model.KeyOf(fact)
		if listed[key.Namespace] == nil {
			listed[key.Namespace] = map[string]bool{}
		}
		listed[key.Namespace][key.Name] = true
	}
	return func(yield func(model.Key) bool) {
		// Once a policy has changed, the counts are wrong until the recount, so the rest is one step.
		stops := func(key model.Key) bool { return len(l.stale) == 0 && !yield(key) }
		for _, fact := range facts {
			if l.set(fact); stops(model.KeyOf(fact)) {
				return
			}
		}
		for key := range l.keys(kind, namespace) {
			if !listed[key.Namespace][key.Name] {
				l.remove(key)
				l.prune(key.Namespace)
			}
			if stops(key) {
				return
			}
		}
		l.recountStale()
	}
}

// keys yields the objects of a kind in a namespace, or in all of them for "". The ledger may change meanwhile.
func (l *Ledger) keys(kind model.Kind, namespace string) iter.Seq[model.Key] {
	return func(yield func(model.Key) bool) {
		for nsName, ns := range l.namespaces {
			if namespace != "" && nsName != namespace {
				continue
			}
			for name := range ns.facts[kind] {
				if !yield(model.Key{Kind: kind, Namespace: nsName, Name: name}) {
					return
				}
			}
		}
	}
}

// TakeFindings returns what the owners of policies should hear, since it was last called.
func (l *Ledger) TakeFindings() (findings []plan.Finding) {
	findings, l.findings = l.findings, nil
	return findings
}

// TakeNotices is TakeFindings.
//
// Deprecated: Use TakeFindings.
func (l *Ledger) TakeNotices() []plan.Finding { return l.TakeFindings() }

// set stores a fact, and updates the counts and indexes that depend on it. remove undoes that.
func (l *Ledger) set(fact model.Fact) {
	key := model.KeyOf(fact)
	if absorb(fact, lookup[model.Fact](l.namespaces[key.Namespace], key.Kind, key.Name)) {
		return
	}
	l.remove(key)
	ns := l.ensureNamespace(key.Namespace)
	ns.beforeChange(fact)
	if ns.facts[key.Kind] == nil {
		ns.facts[key.Kind] = map[string]model.Fact{}
	}
	switch ns.facts[key.Kind][key.Name] = fact; f := fact.(type) {
	case *pod:
		ns.addPod(f)
	case *policy.Policy:
		ns.addPolicy(f)
	case *namespaceFact:
		ns.version, l.cluster.seen = 0, l.cluster.seen+1
	case *replicaSet:
		ns.addReplicaSet(f)
	case *model.NodeFact:
		l.addNode(f)
	case *model.Volume:
		if f.Available {
			model.AddTo(&l.availableVolumes, f.Class, f)
		} else if f.Claim.Name != "" {
			model.AddTo(&l.reservedVolumes, f.Claim, f)
		}
	}
}

func (l *Ledger) remove(key model.Key) {
	ns := l.namespaces[key.Namespace]
	old := lookup[model.Fact](ns, key.Kind, key.Name)
	if old == nil {
		return
	}
	ns.beforeChange(old)
	if delete(ns.facts[key.Kind], key.Name); len(ns.facts[key.Kind]) == 0 {
		delete(ns.facts, key.Kind)
	}
	switch f := old.(type) {
	case *pod:
		ns.removePod(f)
	case *policy.Policy:
		if !f.ClusterWide() {
			ns.removePolicy(f)
			break
		}
		l.cluster.Remove(f)
		delete(l.cluster.states, f)
		l.cluster.version++
	case *namespaceFact:
		ns.version, l.cluster.seen = 0, l.cluster.seen-1
	case *replicaSet:
		model.RemoveFrom(ns.revisions, f.workload, f)
	case *model.NodeFact:
		l.removeNode(f)
	case *model.Volume:
		model.RemoveFrom(l.availableVolumes, f.Class, f)
		model.RemoveFrom(l.reservedVolumes, f.Claim, f)
	}
}

// absorb reports that the old fact, which may be nil, can stand for the new one. That spares a recount.
func absorb(fact, old model.Fact) bool {
	switch f := fact.(type) {
	case *pod:
		o, ok := old.(*pod)
		return ok && f.Pod == o.Pod
	case *policy.Policy:
		o, ok := old.(*policy.Policy)
		if ok = ok && f.SameSpec(o); ok {
			o.FollowStatus(f)
		}
		return ok
	case *namespaceFact:
		o, ok := old.(*namespaceFact)
		return ok && maps.Equal(f.labels, o.labels)
	case *replicaSet:
		o, ok := old.(*replicaSet)
		return ok && *f == *o
	case *model.NodeFact:
		o, ok := old.(*model.NodeFact)
		return ok && f.Address == o.Address && maps.Equal(f.Node.Labels, o.Node.Labels) &&
			slices.Equal(f.Node.Taints, o.Node.Taints)
	}
	return false
}

// lookup returns a fact, or nil. The namespace may be nil too.
func lookup[F model.Fact](ns *Namespace, kind model.Kind, name string) (fact F) {
	if ns != nil {
		fact, _ = ns.facts[kind][name].(F)
	}
	return fact
}

func (l *Ledger) ensureNamespace(name string) *Namespace {
	if l.namespaces[name] == nil {
		l.namespaces[name] = &Namespace{
			name: name, ledger: l,
			facts: map[model.Kind]map[string]model.Fact{}, states: map[*policy.Policy]*policyState{},
			owners: map[types.UID]*owned{}, unproven: map[*owned]bool{}, named: map[string]*reservation{},
			reserved: map[*reservation]bool{},
		}
	}
	return l.namespaces[name]
}

// prune forgets a namespace that holds nothing, since clusters make and delete them without end.
func (l *Ledger) prune(name string) {
	if ns := l.namespaces[name]; ns != nil && len(ns.facts)+len(ns.owners)+len(ns.named) == 0 {
		delete(l.namespaces, name)
	}
}

// NamespaceOf may return nil for a namespace that has no policy. It and the two functions below are not methods, so
// that they are no part of the public Ledger.
func NamespaceOf(l *Ledger, name string) *Namespace { return l.namespace(name) }

// Policies returns each once, skipped ones too, by namespace and precedence. The ClusterPodSplits come first.
func Policies(l *Ledger) (all []*policy.Policy) {
	all = l.cluster.All()
	for _, name := range slices.Sorted(maps.Keys(l.namespaces)) {
		all = append(all, slices.DeleteFunc(l.namespaces[name].Policies.All(), (*policy.Policy).ClusterWide)...)
	}
	return all
}

// Nodes yields every node, in no order.
func Nodes(l *Ledger) iter.Seq[*model.Node] { return l.nodes.All() }
