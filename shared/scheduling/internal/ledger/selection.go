package ledger

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podrules"
)

// maxSelections bounds the work for a pod that changes. Past it, a namespace's least recently used selection goes.
const maxSelections = 128

// A selection goes through the pods of its terms' namespaces once, and then follows their changes.
type selection struct {
	*podrules.Selection
	key string
}

// selection returns the counts for the terms of a pod in this namespace.
func (ns *Namespace) selection(terms []podrules.Term, matchAll bool) *selection {
	l, keeper, key := ns.ledger, ns, podrules.SelectionKey(terms, matchAll)
	for _, t := range terms {
		if !t.OnlyIn(ns.name) {
			keeper = l.ensureNamespace("")
		}
	}
	if i := slices.IndexFunc(keeper.selections, func(s *selection) bool { return s.key == key }); i >= 0 {
		s := keeper.selections[i]
		keeper.selections = append(slices.Delete(keeper.selections, i, i+1), s)
		return s
	}

	s := &selection{podrules.NewSelection(terms, matchAll), key}
	for name, other := range l.namespaces {
		if slices.ContainsFunc(terms, func(t podrules.Term) bool { return t.Covers(name) }) {
			for p := range other.pods() {
				s.AddPod(&p.Pod, 1)
			}
		}
	}
	if keeper.selections = append(keeper.selections, s); len(keeper.selections) > maxSelections {
		keeper.selections = slices.Delete(keeper.selections, 0, 1)
	}
	return s
}

// otherPods leaves out any pod or reservation that the ledger already has for the one that is being admitted.
type otherPods struct {
	ns      *Namespace
	name    string
	earlier *reservation
}

func (o otherPods) Selected(terms []podrules.Term, matchAll bool) (_ *podrules.Selection, undo func()) {
	s := o.ns.selection(terms, matchAll)
	add := func(n int) {
		if p := o.ns.pod(o.name); p != nil {
			s.AddPod(&p.Pod, n)
		}
		if r := cmp.Or(o.ns.named[o.name], o.earlier); r != nil && slices.Contains(r.selections, s) {
			s.AddUnbound(r.confinedTo, n)
		}
	}
	add(-1)
	return s.Selection, func() { add(1) }
}

// eachSelection visits those that may match a pod of the namespace.
func (ns *Namespace) eachSelection(visit func(*selection)) {
	for _, s := range ns.selections {
		visit(s)
	}
	if cluster := ns.ledger.namespaces[""]; cluster != nil && cluster != ns {
		for _, s := range cluster.selections {
			visit(s)
		}
	}
}

// addToSelections counts a new reservation. It keeps no labels, so a selection that is made later goes without it.
func (r *reservation) addToSelections(set labels.Set, required bool) {
	if required {
		r.confinedTo = r.Group
	}
	r.namespace.eachSelection(func(s *selection) {
		if s.Matches(r.Namespace, set) {
			s.AddUnbound(r.confinedTo, 1)
			r.selections = append(r.selections, s)
		}
	})
}
