package podpatch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
)

// MaxSpreadConstraints is how many of a pod's topology spread constraints admission looks at.
const MaxSpreadConstraints = 8

// A NodePolicy is the name of a field of a topology spread constraint that says which nodes count.
type NodePolicy string

// The two node policies.
const (
	NodeAffinityPolicy NodePolicy = "nodeAffinityPolicy"
	NodeTaintsPolicy   NodePolicy = "nodeTaintsPolicy"
)

// in returns the constraint's field, or nil for a name that is no node policy.
func (p NodePolicy) in(c *corev1.TopologySpreadConstraint) **corev1.NodeInclusionPolicy {
	switch p {
	case NodeAffinityPolicy:
		return &c.NodeAffinityPolicy
	case NodeTaintsPolicy:
		return &c.NodeTaintsPolicy
	}
	return nil
}

// An Ignored is a node policy that admission sets to Ignore. It names the constraint by the two fields that Kubernetes
// keeps unique, since another webhook may change the list.
type Ignored struct {
	TopologyKey       string                               `json:"topologyKey"`
	WhenUnsatisfiable corev1.UnsatisfiableConstraintAction `json:"whenUnsatisfiable"`
	Field             NodePolicy                           `json:"field"`
	// Was is empty if the pod left the field out.
	Was corev1.NodeInclusionPolicy `json:"was,omitempty"`
}

// Ignore describes the change to one of the constraints in Original.Spread.
func Ignore(c *corev1.TopologySpreadConstraint, field NodePolicy) Ignored {
	return Ignored{c.TopologyKey, c.WhenUnsatisfiable, field, ptr.Deref(*field.in(c), "")}
}

// index is -1 if the constraint is not in the list.
func (i Ignored) index(spread []corev1.TopologySpreadConstraint) int {
	return slices.IndexFunc(spread, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == i.TopologyKey && c.WhenUnsatisfiable == i.WhenUnsatisfiable
	})
}

func (i Ignored) path(spread []corev1.TopologySpreadConstraint) string {
	return plan.Index("/spec/topologySpreadConstraints", i.index(spread)) + "/" + string(i.Field)
}

// plausible refuses a record whose undoing would make the pod invalid.
func (i Ignored) plausible() bool {
	return i.TopologyKey != "" && i.Field.in(&corev1.TopologySpreadConstraint{}) != nil &&
		(i.Was == "" || i.Was == corev1.NodeInclusionPolicyHonor)
}

// stripSpread leaves a node policy that someone has changed since.
func (o *Original) stripSpread() {
	for _, ours := range o.added.Ignored {
		i := ours.index(o.Spread)
		if i < 0 || ptr.Deref(*ours.Field.in(&o.Spread[i]), "") != corev1.NodeInclusionPolicyIgnore {
			continue
		}
		o.Spread = slices.Clone(o.Spread)
		if field := ours.Field.in(&o.Spread[i]); ours.Was == "" {
			*field = nil
			o.spreadRemovals.Remove(ours.path(o.Spread))
		} else {
			*field = &ours.Was
			o.spreadRemovals.Add(ours.path(o.Spread), ours.Was)
		}
	}
}

// patchSpread leaves exactly these node policies changed.
func (o Original) patchSpread(patch *plan.Patch, ignored []Ignored) {
	if len(o.spreadRemovals) == len(ignored) && slices.Equal(ignored, o.added.Ignored) {
		return
	}
	*patch = append(*patch, o.spreadRemovals...)
	for _, ours := range ignored {
		patch.AddString(ours.path(o.Spread), string(corev1.NodeInclusionPolicyIgnore))
	}
}
