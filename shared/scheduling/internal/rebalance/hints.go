package rebalance

import (
	"fmt"
	"slices"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/status"
)

// scopeHint is empty unless most workloads have one pod, so that the policy hardly splits anything.
func (p *policyPlanner) scopeHint() string {
	withOnePod := 0
	for _, w := range p.workloads {
		// No scope splits StatefulSets together.
		owner := w.pods[0].Owner()
		if replicas, _ := p.ns.Replicas(owner); len(w.pods) == 1 && replicas <= 1 && owner.Class != model.StatefulSet {
			withOnePod++
		}
	}
	return p.policy.WhyScopeNamespace(len(p.workloads), withOnePod)
}

// ownRulesHint names what keeps pods out of a group that lacks them, if that is their own spread, pod affinity or
// anti-affinity. It is worded to follow another message, or is empty.
func (p *policyPlanner) ownRulesHint() string {
	for _, s := range p.splits {
		for group, wanted := range s.wanted {
			absent := slices.DeleteFunc(slices.Clone(s.pods), func(pod *pod) bool {
				return pod.group == group && pod.Bound()
			})
			if len(s.pods)-len(absent) >= wanted {
				continue
			}
			// A workload's pods have the same rules.
			for _, pod := range slices.CompactFunc(absent, func(a, b *pod) bool { return a.workload == b.workload }) {
				p.snapshot.countPeers(pod.PodInfo)
				if why := p.ns.WhyRulesKeepOut(pod.Object(), p.policy, group); why != "" {
					return "; for " + p.qualified(pod.workload) + ", " + why
				}
			}
		}
	}
	return ""
}

// findWeakened finds the pods that admission gave preferred affinity in place of required.
func (p *policyPlanner) findWeakened(found *status.Examples) {
	if !p.policy.Required || p.policy.Audit {
		return
	}
	reasons := map[*model.Template]string{}
	for _, w := range p.workloads {
		for _, pod := range w.pods {
			why, known := reasons[pod.Template]
			if !known {
				why = podpatch.Strip(pod.Object()).Weakened()
				reasons[pod.Template] = why
			}
			if why != "" {
				found.Add(fmt.Sprintf("pod %s%s, since %s", pod.Name, p.where(), why))
			}
		}
	}
}

// findIgnoredWeights finds the workloads that are split by the policy's weights, although they have their own.
func (p *policyPlanner) findIgnoredWeights(found *status.Examples) {
	for _, w := range p.workloads {
		i := slices.IndexFunc(w.pods, func(pod *pod) bool { return pod.Shared().Weights != p.policy.Weights })
		if i >= 0 {
			_, err := p.policy.WithWeights(w.pods[i].Shared().Weights)
			found.Add(fmt.Sprintf("%s, since %v", p.qualified(w), err))
		}
	}
}
