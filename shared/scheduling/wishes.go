package scheduling

import (
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// wishes are what a pod itself demands of its node.
type wishes struct {
	selector map[string]string
	required *corev1.NodeSelector
}

func (w wishes) selectorTerm() term {
	var t term
	for key, value := range w.selector {
		t = append(t, oneOf(key, value))
	}
	return t
}

// allowedGroups marks the groups that the pod's own wishes do not rule out.
//
// It takes a contradiction, or a pod that names its nodes. That no node of today suits both only
// weakens the affinity (see whyItMayHang), since an autoscaler adds such a node once a pod asks for it.
func (l *Ledger) allowedGroups(p *policy, own wishes) []bool {
	alternatives := []corev1.NodeSelectorTerm{{}}
	if own.required != nil {
		alternatives = slices.DeleteFunc(slices.Clone(own.required.NodeSelectorTerms), matchesNothing)
	}
	selector := own.selectorTerm()

	allowed := make([]bool, len(p.groups))
	for _, alternative := range alternatives {
		demands := slices.Concat(selector, alternative.MatchExpressions)
		nodes, named := l.namedNodes(demands, alternative.MatchFields)
		for i := range p.groups {
			g := &p.groups[i]
			if allowed[i] || (named && !slices.ContainsFunc(nodes, func(n *nodeFact) bool { return g.contains(n.labels) })) {
				continue
			}
			allowed[i] = len(demands) == 0 || len(g.required) == 0 || slices.ContainsFunc(g.required, func(t term) bool {
				return satisfiable(slices.Concat(demands, t))
			})
		}
	}
	return allowed
}

// namedNodes returns the nodes that a term is pinned to by name or hostname, if all are known.
func (l *Ledger) namedNodes(demands, fields term) (nodes []*nodeFact, named bool) {
	for _, r := range fields {
		if r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			node := l.node(r.Values[0])
			return []*nodeFact{node}, node != nil
		}
	}
	for _, r := range demands {
		if r.Key != corev1.LabelHostname || r.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		for _, hostname := range r.Values {
			if len(l.hostnames[hostname]) == 0 {
				return nil, false
			}
			nodes = append(nodes, l.hostnames[hostname]...)
		}
		return nodes, true
	}
	return nil, false
}

// satisfiable reports whether any set of labels meets all the requirements.
func satisfiable(t term) bool {
	byKey := map[string]*valueRange{}
	for _, r := range t {
		if byKey[r.Key] == nil {
			byKey[r.Key] = &valueRange{above: math.MinInt64, below: math.MaxInt64}
		}
		byKey[r.Key].narrow(r)
	}
	for _, values := range byKey {
		if values.empty() {
			return false
		}
	}
	return true
}

// A valueRange is the values that one label may still have.
type valueRange struct {
	present, absent bool
	// only is nil while any value will do.
	only   sets.Set[string]
	except []string
	// A numeric value lies strictly between the bounds.
	numeric      bool
	above, below int64
}

func (v *valueRange) narrow(r corev1.NodeSelectorRequirement) {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		values := sets.New(r.Values...)
		if v.only != nil {
			values = values.Intersection(v.only)
		}
		v.present, v.only = true, values
	case corev1.NodeSelectorOpNotIn:
		v.except = append(v.except, r.Values...)
	case corev1.NodeSelectorOpExists:
		v.present = true
	case corev1.NodeSelectorOpDoesNotExist:
		v.absent = true
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		v.bound(r)
	}
}

func (v *valueRange) bound(r corev1.NodeSelectorRequirement) {
	v.present, v.numeric = true, true
	if len(r.Values) != 1 {
		v.absent = true // the scheduler matches no node with it
		return
	}
	switch n, err := strconv.ParseInt(r.Values[0], 10, 64); {
	case err != nil:
		v.absent = true
	case r.Operator == corev1.NodeSelectorOpGt:
		v.above = max(v.above, n)
	default:
		v.below = min(v.below, n)
	}
}

func (v *valueRange) empty() bool {
	switch {
	case !v.present:
		return false
	case v.absent:
		return true
	case v.only == nil:
		// No list of exceptions can exhaust a range, since 7 may also be written 07.
		return v.above >= v.below || v.above+1 == v.below
	}
	for value := range v.only.Delete(v.except...) {
		if n, err := strconv.ParseInt(value, 10, 64); !v.numeric || (err == nil && v.above < n && n < v.below) {
			return false
		}
	}
	return true
}
