package scheduling

import (
	"container/list"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Kind is a kind of object that a ledger keeps facts about.
type Kind string

// The kinds.
const (
	Policies     Kind = "policies"
	Splits       Kind = "podsplits"
	Pods         Kind = "pods"
	ReplicaSets  Kind = "replicasets"
	StatefulSets Kind = "statefulsets"
	Claims       Kind = "claims"
	Volumes      Kind = "volumes"
	Nodes        Kind = "nodes"
	Results      Kind = "results"
)

type key struct {
	kind            Kind
	namespace, name string
}

// A Fact is the little that decisions need to know of one object. It belongs to the one ledger
// that it is given to.
type Fact interface {
	key() key
	// same reports that replacing the other fact by this one would change nothing.
	same(other Fact) bool
	// enter and leave keep the ledger's counts and indexes in step.
	enter(l *Ledger)
	leave(l *Ledger)
}

// A Notice is something that the owner of a policy should hear, as a warning Event.
type Notice struct {
	Object          corev1.ObjectReference
	Reason, Message string
}

// A Ledger knows which slots are held, by pods and by reservations for pods just admitted.
// Counts are kept current as facts change, so a decision does not grow with the cluster.
// It is not safe for concurrent use.
type Ledger struct {
	// namespaces holds cluster-scoped facts under "".
	namespaces map[string]*namespace
	// stale marks the namespaces whose policies changed during the current call.
	stale map[*namespace]bool
	// residents lists the counted pods by node name, to recount them when its labels change.
	residents map[string][]*podFact
	// hostnames finds nodes by their hostname label, which need not be their name.
	hostnames map[string][]*nodeFact
	// available lists the volumes that wait for a claim, by storage class.
	available map[string][]*volumeFact

	reservations map[token]*reservation
	// byAge holds the same reservations, oldest first.
	byAge list.List

	// joining holds the nodes that were admitted and have yet to show, by name.
	joining map[string]joiningNode
	// loads counts nodes by load-balancer address, joining ones included.
	loads map[netip.Addr]int

	notices []Notice
}

type namespace struct {
	facts map[Kind]map[string]Fact
	// policies and broken are in order of precedence.
	policies, broken []*policy
	index            policyIndex
	crews            map[types.UID]*crew
	// revisions lists ReplicaSets by the workload that they are revisions of.
	revisions map[string][]*replicaSetFact
	// named holds the reservations of pods that arrived with a name.
	named map[string]*reservation
	// promised lists, by claim name, the volumes that name the claim as theirs.
	promised map[string][]*volumeFact
}

// NewLedger returns a ledger that knows nothing.
func NewLedger() *Ledger {
	return &Ledger{
		namespaces:   map[string]*namespace{},
		stale:        map[*namespace]bool{},
		residents:    map[string][]*podFact{},
		hostnames:    map[string][]*nodeFact{},
		available:    map[string][]*volumeFact{},
		reservations: map[token]*reservation{},
		joining:      map[string]joiningNode{},
		loads:        map[netip.Addr]int{},
	}
}

// Set records a fact, in place of any earlier one about the same object.
func (l *Ledger) Set(fact Fact) {
	l.set(fact)
	l.recountStale()
	l.prune(fact.key().namespace)
}

// Delete forgets the object that the fact is about.
func (l *Ledger) Delete(fact Fact) {
	l.remove(fact.key())
	l.recountStale()
	l.prune(fact.key().namespace)
}

// Replace makes facts all that is known of a kind in a namespace, or in all of them for "".
func (l *Ledger) Replace(kind Kind, namespace string, facts []Fact) {
	listed := make(map[key]bool, len(facts))
	for _, fact := range facts {
		listed[fact.key()] = true
		l.set(fact)
	}
	for name, ns := range l.namespaces {
		if namespace != "" && name != namespace {
			continue
		}
		for _, fact := range ns.facts[kind] {
			if !listed[fact.key()] {
				l.remove(fact.key())
			}
		}
	}
	l.recountStale()
	for name := range l.namespaces {
		l.prune(name)
	}
}

// TakeNotices returns the notices raised since it was last called.
func (l *Ledger) TakeNotices() []Notice {
	notices := l.notices
	l.notices = nil
	return notices
}

func (l *Ledger) set(fact Fact) {
	k := fact.key()
	if old := lookup[Fact](l, k); old != nil && fact.same(old) {
		return
	}
	l.remove(k)
	ns := l.namespace(k.namespace)
	if ns.facts[k.kind] == nil {
		ns.facts[k.kind] = map[string]Fact{}
	}
	ns.facts[k.kind][k.name] = fact
	fact.enter(l)
}

func (l *Ledger) remove(k key) {
	old := lookup[Fact](l, k)
	if old == nil {
		return
	}
	facts := l.namespaces[k.namespace].facts
	delete(facts[k.kind], k.name)
	if len(facts[k.kind]) == 0 {
		delete(facts, k.kind)
	}
	old.leave(l)
}

// lookup returns the fact under a key, or nil.
func lookup[F Fact](l *Ledger, k key) F {
	var fact F
	if ns := l.namespaces[k.namespace]; ns != nil {
		fact, _ = ns.facts[k.kind][k.name].(F)
	}
	return fact
}

// namespace makes the entry if it is missing, so it is for code that adds to the ledger.
func (l *Ledger) namespace(name string) *namespace {
	ns := l.namespaces[name]
	if ns == nil {
		ns = &namespace{
			facts:     map[Kind]map[string]Fact{},
			crews:     map[types.UID]*crew{},
			revisions: map[string][]*replicaSetFact{},
			named:     map[string]*reservation{},
			promised:  map[string][]*volumeFact{},
		}
		l.namespaces[name] = ns
	}
	return ns
}

// prune forgets a namespace that holds nothing, since clusters make and delete them without end.
func (l *Ledger) prune(name string) {
	if ns := l.namespaces[name]; ns != nil && len(ns.facts)+len(ns.crews)+len(ns.named)+len(ns.promised) == 0 {
		delete(l.namespaces, name)
	}
}

// recountStale counts afresh where policies changed, since any pod may now belong to another.
func (l *Ledger) recountStale() {
	for ns := range l.stale {
		for _, fact := range ns.facts[Pods] {
			if pod, ok := fact.(*podFact); ok {
				l.uncountPod(pod)
				l.countPod(pod)
			}
		}
		for _, r := range l.reservations {
			if r.namespace == ns {
				r.recount()
			}
		}
		delete(l.stale, ns)
	}
}

func without[T comparable](items []T, item T) []T {
	if i := slices.Index(items, item); i >= 0 {
		return slices.Delete(items, i, i+1)
	}
	return items
}

// unlist takes an item out of an index, and the key with its last item.
func unlist[T comparable](index map[string][]T, key string, item T) {
	if index[key] = without(index[key], item); len(index[key]) == 0 {
		delete(index, key)
	}
}
