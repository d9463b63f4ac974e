package rebalance

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/disruption"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// A goal is what a round of moves is for.
type goal int

const (
	// fillGroups moves pods to the groups that lack them.
	fillGroups goal = iota
	// followOrdinal sends one pod of a StatefulSet to its ordinal's group although that is full. The group gives up a
	// misplaced pod of its own in a later run.
	followOrdinal
	// mendSpread moves pods within their group, to domains that have fewer.
	mendSpread
)

// A round is the moves that one plan begins in one split.
type round struct {
	*split
	goal     goal
	record   *MoveRecord
	recorded recordedRound
	// needRoom holds while the last try of a group with no room is backed off.
	needRoom bool
	// evictions is how many pods may still be made unavailable.
	evictions int
	// over says that it has ended in a probe, or in a mark that admission must see first.
	over bool
}

// moveSome begins as many moves as are safe now.
func (p *policyPlanner) moveSome(s *split, record *MoveRecord) {
	r := &round{split: s, record: record, needRoom: p.before(record.NotBefore), evictions: p.evictionsTogether(s)}
	r.recorded = recordedRound{key: s.key, before: *record, probeID: p.id, probeBefore: p.Memory.Probes[p.id]}
	broken := p.brokenSpreads(s)
	pods := slices.SortedStableFunc(slices.Values(s.pods), p.movesFirst())
	for _, r.goal = range []goal{fillGroups, followOrdinal, mendSpread} {
		if r.goal == followOrdinal && !s.byOrdinal || r.goal == mendSpread && broken == 0 {
			continue
		}
		if p.moveFrom(r, pods); r.over || record.Moved > 0 {
			break
		}
	}
	if record.Moved > 0 {
		record.Had, record.NoRoom = s.boundIn(record, p.policy), false
		record.Off, record.Size, record.NotBefore = s.lasting.missing(), len(s.lasting.pods), p.after(p.RetryAfter)
		if r.goal == mendSpread {
			record.Skewed = broken
		}
	}
	if record.Moved > 0 || r.recorded.probePod != "" {
		p.rounds = append(p.rounds, r.recorded)
	}
}

// moveFrom moves only one pod after a failure, or towards a full group.
func (p *policyPlanner) moveFrom(r *round, pods []*pod) {
	allowed := map[*workload]int{}
	for _, pod := range pods {
		if r.over || (r.record.Failures > 0 || r.goal == followOrdinal) && r.record.Moved > 0 {
			break
		}
		if !p.worthMoving(r, pod) {
			continue
		}
		w := pod.workload
		if _, known := allowed[w]; !known {
			allowed[w] = p.movesAllowed(w)
		}
		if allowed[w] == 0 || !w.surges && r.evictions <= 0 {
			continue
		}
		if to := p.move(r, pod); to != policy.NoGroup && !r.over {
			allowed[w]--
			if r.recorded.pods = append(r.recorded.pods, pod.UID); r.record.add(pod, to, p.policy) {
				r.recorded.gaining = append(r.recorded.gaining, pod.UID)
			}
		}
	}
}

func (p *policyPlanner) worthMoving(r *round, pod *pod) bool {
	why := disruption.WhyNotReplaced(pod.PodInfo)
	switch {
	case r.goal == mendSpread:
		spread := pod.workload.spread
		return why == "" && pod.Bound() && pod.group != policy.NoGroup && spread != nil && spread.Broken()
	case r.missing() == 0 || r.byOrdinal && p.ordinalGroup(pod) == pod.group:
		return false
	case p.policy.Ordered && slices.Contains(r.record.To, p.policy.GroupName(pod.group)):
		return false // the record could not tell whether the pods that are on their way here have landed
	case why != "" && pod.group != policy.NoGroup && r.actual[pod.group] > r.wanted[pod.group]:
		p.blockf("pod %s %s", pod.Name, why)
	}
	// By the counts, a StatefulSet's pod may pass for the stand-in of another, which can never take its place.
	returns := r.byOrdinal && p.policy.Precedes(p.ordinalGroup(pod), pod.group) && r.lacks(p.ordinalGroup(pod))
	return why == "" && pod.Bound() && (returns || r.hasSurplus(pod.group))
}

// evictionsTogether is how many of a split's pods may be evicted now. Those that are already unavailable count against
// it, or each run could take another workload down while the last one's successors are still starting.
func (p *policyPlanner) evictionsTogether(s *split) int {
	n := disruption.AtOnce(len(s.lasting.pods))
	for _, pod := range s.lasting.pods {
		if pod.replaceable() && !p.available(pod) {
			if n--; n == 0 {
				p.waitf("%s is not ready, or is changing", pod.workload.name)
			}
		}
	}
	return n
}

func (p *policyPlanner) available(pod *pod) bool {
	return pod.Ready && !p.before(pod.workload.rollout.AvailableAt(pod.PodInfo))
}

// movesAllowed is how many of a workload's pods may move now. It also works out whether they surge.
func (p *policyPlanner) movesAllowed(w *workload) int {
	if w.refused {
		p.blockf("a new pod of %s would be refused", w.name)
		return 0
	}
	pods := make([]*model.PodInfo, len(w.pods))
	for i, pod := range w.pods {
		if pods[i] = pod.PodInfo; !p.available(pod) {
			p.waitf("%s is not ready, or is changing", w.name)
			return 0
		}
	}
	if n := p.maxSurge(w); n > 0 {
		w.surges = true
		return n
	}
	n, why := w.rollout.Evictions(pods)
	if n == 0 {
		p.blockf("%s %s", w.name, why)
	}
	return n
}

func (p *policyPlanner) whyHeldBack(pod *pod) string {
	return pod.workload.rollout.WhyHeldBack(pod.PodInfo, p.ordinalSlot(pod))
}
