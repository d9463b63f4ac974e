package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A term is a list of requirements that a node must all meet. A list of terms is an OR.
type term = []corev1.NodeSelectorRequirement

// A group is a set of nodes that a policy sends pods to.
type group struct {
	name     string
	selector labels.Selector
	// outside makes the group the nodes that the selector does not match.
	outside bool
	// required and preferred both describe the group. No node matches two preferred terms:
	// the scheduler adds up their weights, and would rank the group's own nodes unevenly.
	required, preferred []term
	// weight and max are a PodSplit's, for when pods cannot go where the sequence says.
	weight, max int
	tolerations []corev1.Toleration
	// annotations are what the policy's kind puts on a pod, besides ours.
	annotations map[string]string
	// witness is the node that last proved able to take a pod, and so spares most searches.
	witness string
}

func (g *group) contains(nodeLabels labels.Set) bool {
	return g.selector.Matches(nodeLabels) != g.outside
}

func insideGroup(name string, s selector) group {
	var terms []term
	// An empty term would match no node. For all nodes there is nothing to add.
	if len(s.term) > 0 {
		terms = []term{s.term}
	}
	return group{name: name, selector: s.matcher, required: terms, preferred: terms}
}

// outsideGroup is "not this selector": an OR of the negated requirements.
func outsideGroup(name string, s selector) group {
	g := group{name: name, selector: s.matcher, outside: true}
	for i, requirement := range s.term {
		failed := term{negate(requirement)}
		g.required = append(g.required, failed)
		g.preferred = append(g.preferred, slices.Concat(s.term[:i], failed))
	}
	return g
}

// NotIn also matches a node without the label, so each pair is an exact complement.
var opposite = map[corev1.NodeSelectorOperator]corev1.NodeSelectorOperator{
	corev1.NodeSelectorOpIn:           corev1.NodeSelectorOpNotIn,
	corev1.NodeSelectorOpNotIn:        corev1.NodeSelectorOpIn,
	corev1.NodeSelectorOpExists:       corev1.NodeSelectorOpDoesNotExist,
	corev1.NodeSelectorOpDoesNotExist: corev1.NodeSelectorOpExists,
}

func negate(r corev1.NodeSelectorRequirement) corev1.NodeSelectorRequirement {
	r.Operator = opposite[r.Operator]
	return r
}

func oneOf(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// nodeNamed matches one node.
func nodeNamed(name string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchFields: term{oneOf(metav1.ObjectNameField, name)}}
}

// matchesNothing reports an empty term, which a requirement added to it would widen.
func matchesNothing(t corev1.NodeSelectorTerm) bool {
	return len(t.MatchExpressions) == 0 && len(t.MatchFields) == 0
}

func sameRequirement(a, b corev1.NodeSelectorRequirement) bool {
	return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
}

func sameTerm(a, b term) bool { return slices.EqualFunc(a, b, sameRequirement) }
