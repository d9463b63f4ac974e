package ledger

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/nodeindex"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podrules"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

// placement decides how firmly the pod is bound to its group. The pod's own hard rules come first: it gets required
// affinity only if they then still hold, and still let it run.
func (a *admission) placement(
	at position, own *model.NodeAffinity, allowed []bool, volumes nodeindex.Volumes,
) podpatch.Placement {
	p, rules := a.policy, a.checkRules(at.group, own, volumes)
	placement := podpatch.Placement{
		Policy: p.Policy, Group: at.group, Slot: at.slot,
		Ignored: rules.IgnoreTaints, WithoutTolerations: rules.WithoutTolerations,
	}
	if !p.Required {
		return placement
	}
	// Under fallback a pod may wait for the node that its group lacks, which is what makes an autoscaler add one.
	whyNoWait := rules.Shortage
	if a.hasFallback(at.group, allowed) {
		replaced := a.owner.Class != model.NoOwner && !p.EvictionsRefused
		whyNoWait = cmp.Or(a.whyNoFallback(), plan.ReasonIf(!replaced, rules.Shortage))
	}
	infeasible := a.ns.ledger.nodes.WhyInfeasible(&p.Groups[at.group], own, a.original.Tolerations, volumes)
	placement.Weakened = cmp.Or(infeasible, rules.Conflict, whyNoWait)
	if placement.Weakened != "" {
		return placement
	}
	if rules.Shortage != "" {
		a.warnf("this pod may wait until %s falls back, since %s", p, rules.Shortage)
	}
	j, _ := a.job()
	placement.Required, placement.Prefer, placement.Evictable = true, rules.Prefer, j != nil && j.ignoresEviction
	placement.Ignored = append(placement.Ignored, rules.IgnoreAffinity...)
	return placement
}

func (a *admission) checkRules(group int, own *model.NodeAffinity, volumes nodeindex.Volumes) podrules.Result {
	return podrules.Check(podrules.Input{
		Pod: a.Pod, Spread: a.original.Spread,
		Query:  topology.NodeQuery{Own: own, Volumes: volumes.Known.Affinity, Tolerations: a.original.Tolerations},
		Policy: a.policy.Policy, GroupsHash: a.policy.groupsHash, Group: group,
		Nodes: &a.ns.ledger.nodes, Pods: otherPods{a.ns, a.Pod.Name, a.earlier},
	})
}

// hasFallback reports whether the policy would send the pod's replacement to another group.
func (a *admission) hasFallback(from int, allowed []bool) bool {
	for to := range allowed {
		if allowed[to] && a.policy.MayFallBack(from, to) {
			return true
		}
	}
	return false
}

// WhyRulesKeepOut says why a pod's own spread, pod affinity or anti-affinity may keep it out of a group, or is empty.
func (ns *Namespace) WhyRulesKeepOut(pod *corev1.Pod, p *policy.Policy, group int) string {
	a := admission{Request: Request{Pod: pod}, ns: ns, original: podpatch.Strip(pod)}
	a.policy = ns.stateNamed(p.Kind, p.Name)
	rules := a.checkRules(group, a.original.NodeAffinity(), nodeindex.Volumes{})
	return cmp.Or(rules.Shortage, rules.Conflict)
}
