package rebalance

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/scaledown"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/sequence"
)

// renumber gives each pod a slot of the group that it is really in, so that a scale-down takes the
// misplaced ones first. It changes as few as it can.
func (p *policyPlanner) renumber(s *split) {
	if p.underWay[s.key] { // the released pods may yet need their slots again
		return
	}
	// One that has no node, and was sent nowhere, is numbered once it lands.
	pods := slices.DeleteFunc(slices.Clone(s.pods), func(pod *pod) bool {
		return pod.leaving || !pod.Bound() && pod.group == policy.NoGroup
	})
	if s.byOrdinal {
		for _, pod := range pods {
			p.writeSlot(pod, p.ordinalSlot(pod))
		}
		return
	}
	// A gap in the slots is about to be filled by a new pod, unless every ReplicaSet has all of its pods.
	incomplete := func(pod *pod) bool { return !p.hasAllPods(pod.Owner()) }
	lent := scaledown.Lent(p.policy, s.shares, s.actual)
	if len(lent) > 0 && p.countsWillChange(s) {
		return // which slots are lent depends on the counts
	}
	closeGaps := len(lent) > 0 || len(pods) == len(s.pods) && !slices.ContainsFunc(pods, incomplete)
	at := func(i int) (group, slot int) { return pods[i].group, pods[i].slot }
	slots := scaledown.Slots(p.policy, len(pods), at, lent, closeGaps)

	if len(pods) == len(s.pods) {
		p.orderForShrinking(pods, slots)
	}
	scaledown.NumberTheRest(slots, at, len(s.pods))
	for i, pod := range pods {
		p.writeSlot(pod, slots[i])
	}
}

// writeSlot gives the pod the annotations that admission would have, unless it has them.
func (p *policyPlanner) writeSlot(pod *pod, slot int) {
	var kindsAnnotations map[string]string
	if pod.group != policy.NoGroup {
		kindsAnnotations = p.policy.Groups[pod.group].Annotations
	}
	_, hasCost := pod.DeletionCost()
	sentTo := pod.Annotations[api.GroupAnnotation]
	complete := sentTo == p.policy.GroupName(pod.group) && (hasCost || !pod.Owner().UsesDeletionCost()) &&
		pod.Annotations[api.AzurePreferenceAnnotation] == kindsAnnotations[api.AzurePreferenceAnnotation]
	if slot == sequence.NoSlot || slot == pod.slot && complete {
		return
	}

	from, why := p.policy.GroupNamed(sentTo), "its slot is not one of its group's first, or is another pod's too"
	switch {
	case pod.slot == sequence.NoSlot:
		why = "it has no slot under " + p.policy.String()
	case from != pod.group:
		why = "it counts for another group than it was sent to"
	case slot == pod.slot:
		why = "its annotations are incomplete"
	case pod.reordered:
		why = "in this order a scale-down keeps the pods spread"
	case p.policy.Precedes(p.policy.GroupAt(slot), pod.group):
		why = "it stands in for a pod of " + p.policy.GroupName(p.policy.GroupAt(slot))
	}
	p.Writes = append(p.Writes, plan.Write{
		Object: pod.Reference(), Action: Renumber, Reason: why, Cost: 1,
		From: p.describe(from, pod.slot), To: p.describe(pod.group, slot),
		Patch: podpatch.Renumber(pod.PodInfo, podpatch.Placement{Policy: p.policy, Group: pod.group, Slot: slot}),
	})
}

// describe reads like "spot/3".
func (p *policyPlanner) describe(group, slot int) string {
	if slot == sequence.NoSlot {
		return p.policy.GroupName(group)
	}
	return cmp.Or(p.policy.GroupName(group), "no group") + "/" + strconv.Itoa(slot)
}

// reportForeignCosts finds deletion costs that are not, or no longer, ours. It names one pod of each workload, since
// such a cost mostly comes from the template.
func (p *policyPlanner) reportForeignCosts() {
	// Reading our record is slow, and the pods of one template have the same.
	recorded := map[*model.Template]bool{}
	for _, w := range p.workloads {
		for _, pod := range w.pods {
			cost, has := pod.DeletionCost()
			if !has || !pod.Owner().UsesDeletionCost() || recorded[pod.Template] && pod.hasOurCost() {
				continue
			}
			if recorded[pod.Template] = podpatch.Strip(pod.Object()).HadCost; !recorded[pod.Template] {
				p.Reportf(pod.Reference(), "ForeignCost", "its deletion cost of %q is someone else's, and is kept, "+
					"so a scale-down of %s may upset the split", cost, w.name)
				break
			}
		}
	}
}
