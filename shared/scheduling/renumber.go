package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// renumber gives each pod a slot of the group that it is really in, so that a scale-down takes the
// misplaced ones first. It changes as few as it can.
func (m *policyMender) renumber(c *cohort) {
	// One that has no node, and was sent nowhere, is numbered once it lands.
	pods := slices.DeleteFunc(slices.Clone(c.pods), func(pod *placedPod) bool { return pod.leaving || pod.node == "" && pod.group < 0 })
	if c.byOrdinal {
		for _, pod := range pods {
			m.restamp(pod, m.ordinalOf(pod))
		}
		return
	}
	// A free slot is about to be filled, unless nothing more is coming.
	compact := len(pods) == len(c.pods) && m.settled(pods)
	slots := m.seat(pods, compact)

	// Pods that the sequence has no slot for come after all others.
	held, next := map[int]bool{}, 0
	for _, slot := range slots {
		next = max(next, slot+1)
	}
	for i, pod := range pods {
		if slots[i] == noSlot && pod.slot >= next && !held[pod.slot] {
			slots[i], held[pod.slot] = pod.slot, true
		}
	}
	next = max(next, len(c.pods)-1)
	for i, pod := range pods {
		for ; slots[i] == noSlot && next < maxSlots; next++ {
			if !held[next] {
				slots[i] = next
			}
		}
		m.restamp(pod, slots[i])
	}
}

// settled reports that every pod is a ReplicaSet's, and that each has all of its pods.
func (m *policyMender) settled(pods []*placedPod) bool {
	return !slices.ContainsFunc(pods, func(pod *placedPod) bool {
		rs := m.ns.replicaSet(pod.owner)
		return rs == nil || m.ns.crews[rs.uid].live != rs.replicas
	})
}

// seat returns each pod's slot in its group, or noSlot. If compact, a group's pods hold exactly its first slots.
func (m *policyMender) seat(pods []*placedPod, compact bool) []int {
	sequence, sizes := m.policy.sequence, make([]int, len(m.policy.groups))
	for _, pod := range pods {
		if pod.group >= 0 {
			sizes[pod.group]++
		}
	}
	slots, taken := slices.Repeat([]int{noSlot}, len(pods)), map[seat]bool{}
	for i, pod := range pods {
		if s, exists := sequence.seatAt(pod.slot); exists && s.group == pod.group && !taken[s] && (!compact || s.rank < sizes[s.group]) {
			slots[i], taken[s] = pod.slot, true
		}
	}
	ranks := make([]int, len(sizes))
	for i, pod := range pods {
		if slots[i] != noSlot || pod.group < 0 {
			continue
		}
		for taken[seat{pod.group, ranks[pod.group]}] {
			ranks[pod.group]++
		}
		if slot, comes := sequence.slotOf(seat{pod.group, ranks[pod.group]}); comes {
			slots[i], taken[seat{pod.group, ranks[pod.group]}] = slot, true
		}
	}
	return slots
}

func (p *placedPod) takesCost() bool {
	return p.owner.kind == replicaSetOwner || p.owner.kind == replicationControllerOwner
}

// foreignCost reports a deletion cost that is not, or no longer, the one that we gave it.
func (p *placedPod) foreignCost() bool {
	return p.cost != nil && p.takesCost() && !strip(p.pod()).hadCost
}

// restamp writes what admission would have, had it sent the pod there. Its affinity cannot change, so our record of that stays.
func (m *policyMender) restamp(pod *placedPod, slot int) {
	stamped := pod.model.Annotations
	if slot == noSlot || slot == pod.slot && stamped[api.GroupAnnotation] == m.groupName(pod.group) && (pod.cost != nil || !pod.takesCost()) && m.hasKindsAnnotations(pod) {
		return
	}
	current := pod.pod()
	bare, before := strip(current), current.Annotations
	after := maps.Clone(before)
	for _, key := range []string{api.GroupAnnotation, api.AzurePolicyAnnotation, api.AzurePreferenceAnnotation} {
		delete(after, key)
	}
	after[api.PolicyAnnotation], after[api.SlotAnnotation] = m.policy.name(), strconv.Itoa(slot)
	if pod.group >= 0 {
		after[api.GroupAnnotation] = m.groupName(pod.group)
		maps.Copy(after, m.policy.groups[pod.group].annotations)
	}
	if bare.added.Cost = bare.hadCost || pod.cost == nil && pod.takesCost(); bare.added.Cost {
		after[corev1.PodDeletionCost] = costOf(slot)
	}
	after[api.AddedAnnotation] = string(mustEncode(bare.added))

	// The patch must know whether there are annotations, also where none of them was kept.
	if len(before) == 0 && pod.annotated {
		before[""], after[""] = "", ""
	}
	var p patch
	p.test(uidPath, pod.uid)
	for _, key := range []string{api.SlotAnnotation, api.AddedAnnotation, corev1.PodDeletionCost} {
		p.testAnnotation(before, key)
	}
	p.annotate(before, after)

	why := "its slot is not one of its group's first, or is another pod's too"
	switch from := m.policy.groupNamed(stamped[api.GroupAnnotation]); {
	case pod.slot == noSlot:
		why = "it has no slot under " + m.policy.String()
	case from != pod.group:
		why = "it counts for another group than it was sent to"
	case slot == pod.slot:
		why = "its annotations are incomplete"
	}
	m.Writes = append(m.Writes, MendWrite{
		Object: pod.object(), Action: RenumberPod, Patch: p.encode(), Reason: why, To: m.placeName(pod.group, slot),
		From: m.placeName(m.policy.groupNamed(stamped[api.GroupAnnotation]), pod.slot),
	})
}

func (m *policyMender) hasKindsAnnotations(pod *placedPod) bool {
	var wanted map[string]string
	if pod.group >= 0 {
		wanted = m.policy.groups[pod.group].annotations
	}
	return pod.model.Annotations[api.AzurePreferenceAnnotation] == wanted[api.AzurePreferenceAnnotation]
}

// reportCosts has one notice for each workload, since such a cost mostly comes from its template.
func (m *policyMender) reportCosts() {
	for _, w := range m.workloads {
		if i := slices.IndexFunc(w.pods, (*placedPod).foreignCost); i >= 0 {
			m.Notices = append(m.Notices, Notice{w.pods[i].object(), "ForeignCost", fmt.Sprintf(
				"its deletion cost of %q is someone else's, and is kept, so a scale-down of %s may upset the split", *w.pods[i].cost, w.label)})
		}
	}
}
