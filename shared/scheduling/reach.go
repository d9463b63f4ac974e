package scheduling

import (
	"iter"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// A tie limits the nodes that a pod can run on.
type tie struct {
	terms   []corev1.NodeSelectorTerm
	matcher *nodeaffinity.LazyErrorNodeSelector
}

func newTie(terms ...corev1.NodeSelectorTerm) tie {
	return tie{terms, nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms})}
}

func (w wishes) ties() []tie {
	var ties []tie
	if w.required != nil {
		ties = append(ties, newTie(w.required.NodeSelectorTerms...))
	}
	if selector := w.selectorTerm(); len(selector) > 0 {
		ties = append(ties, newTie(corev1.NodeSelectorTerm{MatchExpressions: selector}))
	}
	return ties
}

// whyItMayHang says why required affinity for the group could leave the pod waiting for ever, or
// is empty. A group with no nodes is no reason: waiting for one is what a strict policy asks.
func (l *Ledger) whyItMayHang(g *group, own wishes, tolerations []corev1.Toleration, s storage) string {
	wished := own.ties()
	inGroup := func(n *nodeFact) bool { return g.contains(n.labels) }
	usable := func(n *nodeFact) bool { return inGroup(n) && tolerates(tolerations, n.taints) }
	reaches := func(ties []tie) bool { return len(ties) == 0 || l.anyNode(g, usable, slices.Concat(ties, wished)) }

	if s.anywhere {
		return "it is not known where its volume will be"
	}
	if !reaches(s.ties) {
		return "no node of that group can take it to its volume"
	}
	for _, volumes := range s.choices {
		tried := map[string]bool{}
		if !slices.ContainsFunc(volumes, func(v *volumeFact) bool {
			repeat := tried[v.place]
			tried[v.place] = true
			return !repeat && reaches(slices.Concat(s.ties, v.ties))
		}) {
			return "no node of that group can take it to an available volume"
		}
	}
	if len(wished) > 0 && !l.anyNode(g, inGroup, wished) && l.anyNode(g, inGroup, nil) && l.anyNode(g, func(*nodeFact) bool { return true }, wished) {
		return "only nodes outside that group meet its own node selector and affinity"
	}
	return ""
}

// anyNode reports whether a node passes the test and meets all the ties.
func (l *Ledger) anyNode(g *group, test func(*nodeFact) bool, ties []tie) bool {
	var node corev1.Node
	for candidate := range l.candidates(g.witness, ties) {
		node.Name, node.Labels = candidate.name, candidate.labels
		if test(candidate) && !slices.ContainsFunc(ties, func(t tie) bool {
			// A term that does not parse matches no node, here as in the scheduler.
			matches, _ := t.matcher.Match(&node)
			return !matches
		}) {
			g.witness = candidate.name
			return true
		}
	}
	return false
}

// candidates yields the nodes that a tie names, if one does, or else all, starting with the likeliest.
func (l *Ledger) candidates(likeliest string, ties []tie) iter.Seq[*nodeFact] {
	for _, t := range ties {
		if len(t.terms) != 1 {
			continue
		}
		if nodes, named := l.namedNodes(t.terms[0].MatchExpressions, t.terms[0].MatchFields); named {
			return slices.Values(nodes)
		}
	}
	return func(yield func(*nodeFact) bool) {
		if node := l.node(likeliest); (node != nil && !yield(node)) || l.namespaces[""] == nil {
			return
		}
		for _, fact := range l.namespaces[""].facts[Nodes] {
			if node, ok := fact.(*nodeFact); ok && !yield(node) {
				return
			}
		}
	}
}

func tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	_, repelled := corehelpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	return !repelled
}
