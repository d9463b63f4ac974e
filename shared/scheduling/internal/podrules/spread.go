package podrules

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

// maxPreferredDomains keeps the patch small.
const maxPreferredDomains = 16

// checkSpread keeps one constraint counting the pods of all groups. The scheduler counts only nodes that meet a pod's
// required affinity, and on request only those whose taints it tolerates. Our additions would so turn the constraint
// into one for each group. Ignore undoes that, but must not bring in a domain that the pod had left out: the pod could
// never fill it, and would wait once the others were maxSkew ahead.
func (c *check) checkSpread(constraint *corev1.TopologySpreadConstraint) {
	t, hard := c.topologyBy(constraint.TopologyKey), constraint.WhenUnsatisfiable == corev1.DoNotSchedule
	var before topology.NodePolicies
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		before |= topology.HonorAffinity
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		before |= topology.HonorTaints
	}

	after := before
	if before&topology.HonorTaints != 0 && t.Tolerated > 0 {
		if gained := t.Gained(before, before&^topology.HonorTaints); gained == "" {
			after &^= topology.HonorTaints
			c.IgnoreTaints = append(c.IgnoreTaints, podpatch.Ignore(constraint, podpatch.NodeTaintsPolicy))
		} else if hard {
			c.WithoutTolerations = true
			c.Conflict = cmp.Or(c.Conflict, "its spread leaves out "+gained+", whose nodes it does not tolerate")
		}
	}
	if before&topology.HonorAffinity != 0 {
		if gained := t.Gained(before, after&^topology.HonorAffinity); gained == "" {
			c.IgnoreAffinity = append(c.IgnoreAffinity, podpatch.Ignore(constraint, podpatch.NodeAffinityPolicy))
		} else if hard && t.Outside[c.Group] > 0 {
			c.Conflict = cmp.Or(c.Conflict, "its own node selector and affinity leave "+gained+" out of its spread")
		}
	}
	if hard {
		c.choices = append(c.choices, domainChoice{t, int(constraint.MaxSkew)})
		c.checkDomains(t)
	}
}

// checkDomains is for a rule that may leave the pod any one domain, so the group needs a node in each.
func (c *check) checkDomains(t *topology.Counts) {
	if lacked := t.LackedBy(c.Group); lacked != "" {
		c.Shortage = cmp.Or(c.Shortage, c.groupName()+" has no node in "+lacked)
	} else if c.Prefer == nil {
		c.preferWhatOthersLack(t)
	}
}

// preferWhatOthersLack steers the pod to the domains where another group has no node. Otherwise it could take the only
// places that the rule leaves to that group's pods, and the split would give way for no reason.
func (c *check) preferWhatOthersLack(t *topology.Counts) {
	var names []string
	for name, d := range t.Domains {
		for other := range t.Groups {
			if name != "" && d.FeasibleIn[c.Group] > 0 && t.Lacks(other, d) {
				names = append(names, name)
				break
			}
		}
	}
	roomInRecord := len(t.Groups[c.Group].Required) < policy.MaxRequirements
	if n := len(names); n > 0 && n < len(t.Domains) && n <= maxPreferredDomains && roomInRecord {
		slices.Sort(names)
		c.Prefer = model.Term{model.In(t.Keys[0], names...)}
	}
}
