package nodeindex

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

// AllowedGroups marks the groups that the pod's own node selector and affinity do not rule out.
//
// It takes a contradiction, or a pod that names its nodes. That no node of today suits both only
// weakens the affinity (see WhyInfeasible), since an autoscaler adds such a node once a pod asks for it.
func (x *Index) AllowedGroups(p *policy.Policy, own *model.NodeAffinity) []bool {
	allowed := make([]bool, len(p.Groups))
	for _, alternative := range own.Alternatives() {
		nodes, named := x.namedNodes(alternative)
		agrees := func(t model.Term) bool { return fit.Satisfiable(slices.Concat(alternative.MatchExpressions, t)) }
		for i := range p.Groups {
			g := &p.Groups[i]
			inGroup := func(n *model.Node) bool { return g.Contains(n.Labels) }
			if allowed[i] || named && !slices.ContainsFunc(nodes, inGroup) {
				continue
			}
			allowed[i] = len(alternative.MatchExpressions) == 0 || len(g.Required) == 0 ||
				slices.ContainsFunc(g.Required, agrees)
		}
	}
	return allowed
}

// namedNodes returns the nodes that a term is pinned to by name or hostname, if all are known.
func (x *Index) namedNodes(term corev1.NodeSelectorTerm) (nodes []*model.Node, named bool) {
	for _, r := range term.MatchFields {
		if r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			if node := x.byName[r.Values[0]]; node != nil {
				return []*model.Node{node}, true
			}
			return nil, false
		}
	}
	for _, r := range term.MatchExpressions {
		if r.Key != corev1.LabelHostname || r.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		for _, hostname := range r.Values {
			if len(x.byHostname[hostname]) == 0 {
				return nil, false
			}
			nodes = append(nodes, x.byHostname[hostname]...)
		}
		return nodes, true
	}
	return nil, false
}

// Volumes is what a pod's volumes ask of its node.
type Volumes struct {
	Known model.Topology
	// Choices has, for each unbound claim, the volumes of which it will get one.
	Choices [][]*model.Volume
	// Anywhere means that a volume is, or may come to be, in a place that we cannot know.
	Anywhere bool
	// Unseen means that a claim or a volume has not been seen, as when it was made a moment before the pod.
	Unseen bool
}

// WhyInfeasible says why required affinity for the group could leave the pod waiting for ever, or
// is empty. A group with no nodes is no reason: waiting for one is what a required policy asks.
func (x *Index) WhyInfeasible(
	g *policy.Group, own *model.NodeAffinity, tolerations []corev1.Toleration, volumes Volumes,
) string {
	feasible := func(t model.Topology) bool {
		return len(t.Affinity) == 0 ||
			x.anyNode(g, topology.NodeQuery{
				Own: own, Volumes: t.Affinity, Tolerations: slices.Concat(tolerations, g.Tolerations),
			})
	}
	if volumes.Anywhere {
		return "it is not known where its volume will be"
	}
	if !feasible(volumes.Known) {
		return "no node of that group can take it to its volume"
	}
	for _, choices := range volumes.Choices {
		tried := map[string]bool{}
		if !slices.ContainsFunc(choices, func(v *model.Volume) bool {
			repeat := tried[v.ID]
			tried[v.ID] = true
			return !repeat && feasible(volumes.Known.And(v.Topology))
		}) {
			return "no node of that group can take it to an available volume"
		}
	}
	suitsPod := topology.NodeQuery{Own: own, Tolerations: anyTaint}
	if !own.AllowsAll() && !x.anyNode(g, suitsPod) && x.anyNode(g, anyAtAll) && x.anyNode(nil, suitsPod) {
		return "only nodes outside that group meet its own node selector and affinity"
	}
	return ""
}

// WhyNoNode is empty if some node of the group has no taint that keeps the pod out.
func (x *Index) WhyNoNode(g *policy.Group, pod *corev1.Pod) string {
	tolerations := slices.Concat(pod.Spec.Tolerations, g.Tolerations)
	if !x.anyNode(g, anyAtAll) {
		return "has no node"
	}
	if x.anyNode(g, topology.NodeQuery{Own: anywhere, Tolerations: tolerations}) {
		return ""
	}
	var first *model.Node
	for node := range x.All() {
		if g.Contains(node.Labels) && (first == nil || node.Name < first.Name) {
			first = node
		}
	}
	taint := fit.Untolerated(first, tolerations)
	return "has only nodes with taints that the pods do not tolerate, such as " + taint.ToString()
}
