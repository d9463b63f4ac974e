package rebalance

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/disruption"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/skew"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// maxSurge is how many of a workload's pods may be replaced before they are evicted. It is 0 if they cannot run twice,
// or if something selects them by the label that a released pod loses.
func (p *policyPlanner) maxSurge(w *workload) int {
	n, first := w.rollout.MaxSurge(len(w.pods)), w.pods[0]
	if n == 0 || first.Owner().Class != model.ReplicaSet || first.Labels().Get(hashLabel) == "" ||
		!p.rules.CanRunTwice(first.PodInfo) || p.snapshot.SelectorsUnknown {
		return 0
	}
	released := labels.Set(first.Object().Labels)
	delete(released, hashLabel)
	notices := func(s labels.Selector) bool { return s.Matches(first.Labels()) != s.Matches(released) }
	if notices(p.policy.Pods) || slices.ContainsFunc(p.snapshot.hashSelectors, notices) {
		return 0
	}
	return n
}

// A surge is the released pods of one ReplicaSet, beside those that it has now. All that it takes to finish or undo
// their moves is on the pods, so a run may be killed after any write.
type surge struct {
	// released starts with those that still have a reason to move, and of those with the ones that are not available.
	released []*pod
	// pods is newest first, so it starts with the successors.
	pods     []*pod
	replicas int
	workload *workload
	// key is that of the split. chain orders the writes, and is the ReplicaSet's own, so that no other waits for it.
	key, chain string
	// recordKey is where a failure is noted.
	recordKey string
	since     time.Time
	// drains says that some of the pods are on draining nodes.
	drains bool
	// evicted counts those that this plan evicts, and returning says that it gives some back.
	evicted   int
	returning bool
}

// followReleased takes each of the policy's moves one step on.
func (p *policyPlanner) followReleased() {
	var byReplicaSet map[model.Owner][]*model.PodInfo
	for _, pod := range p.released {
		record := podpatch.SurgeOf(pod)
		model.AddTo(&byReplicaSet, model.Owner{Class: model.ReplicaSet, Name: record.ReplicaSet, UID: record.UID}, pod)
	}
	byName := func(a, b model.Owner) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) }
	for _, owner := range slices.SortedFunc(maps.Keys(byReplicaSet), byName) {
		s := p.newSurge(owner, byReplicaSet[owner])
		switch {
		case !p.policy.Moves() || !p.AllowEvictions:
			p.giveBack(s, len(s.released), "rebalancing is off")
		case s.replicas == 0 || p.ns.Superseded(owner) || s.workload.rollout.Deployment == "":
			p.giveBack(s, len(s.released), "its ReplicaSet is being replaced, scaled to zero or deleted")
		case p.advance(s, owner):
			continue
		}
		p.underWay[s.key], p.drains = true, p.drains || s.drains
	}
}

func (p *policyPlanner) newSurge(owner model.Owner, released []*model.PodInfo) *surge {
	name := p.ns.Workload(owner)
	s := &surge{key: p.splitKey(owner), chain: string(owner.UID)}
	s.workload = cmp.Or(p.workloadNamed(name), &workload{name: name, rollout: p.rolloutOf(name, owner)})
	s.replicas, _ = p.ns.Replicas(owner)
	otherRevision := func(pod *pod) bool { return pod.Owner().UID != owner.UID }
	s.pods = slices.DeleteFunc(slices.Clone(s.workload.pods), otherRevision)
	slices.Reverse(s.pods)
	slices.SortStableFunc(s.pods, func(a, b *pod) int { return cmp.Compare(b.Created, a.Created) })
	unavailable, startedAt := 0, func(pod *pod) time.Time { return podpatch.SurgeOf(pod.PodInfo).Since }
	for _, info := range released {
		pod := &pod{PodInfo: info, workload: s.workload}
		pod.group, pod.slot = p.ns.Position(&info.Pod, p.policy)
		s.released, s.drains = append(s.released, pod), s.drains || p.leavesNode(pod)
		unavailable = max(unavailable, podpatch.SurgeOf(info).Unavailable)
	}
	if s.recordKey = s.key; s.drains {
		s.recordKey = p.drainKey(owner)
	}
	slices.SortStableFunc(s.released, func(a, b *pod) int { return startedAt(a).Compare(startedAt(b)) })
	s.since = startedAt(s.released[0])
	slices.SortStableFunc(s.released, func(a, b *pod) int {
		return cmp.Or(
			plan.TrueFirst(p.stillMoves(s, a), p.stillMoves(s, b)), plan.TrueFirst(p.available(b), p.available(a)))
	})
	p.withoutUnavailable(s, unavailable)
	s.workload.surge = s
	s.workload.released += len(released)

	// These pods were really released, so the record must not take them for refused, whatever becomes of the pods now.
	if record, known := p.previous.Moves[s.key]; known {
		record.Pods = slices.DeleteFunc(slices.Clone(record.Pods), func(uid types.UID) bool {
			return slices.ContainsFunc(released, func(pod *model.PodInfo) bool { return pod.UID == uid })
		})
		p.previous.Moves[s.key] = record
	}
	return s
}

// advance evicts the released pods that the ReplicaSet's own have made up for, or undoes the moves that are stuck.
// It reports whether that leaves none.
func (p *policyPlanner) advance(s *surge, owner model.Owner) (finished bool) {
	var available int
	var waiting []*pod
	for _, pod := range s.pods {
		switch {
		case p.available(pod):
			available++
		case pod.waiting() && pod.NominatedNode == "":
			waiting = append(waiting, pod)
		}
	}
	missing := max(0, s.replicas-len(s.pods))
	late := p.lasted(s, p.deadline(s, missing+len(waiting) > 0))
	surplus := min(available, s.replicas) + len(s.released) - s.replicas
	unwanted := len(slices.DeleteFunc(slices.Clone(s.released[max(0, surplus):]), func(pod *pod) bool {
		return p.stillMoves(s, pod)
	}))

	switch s.workload.passesOn = p.passesOn(s); {
	case unwanted > 0:
		p.callOff(s, unwanted, "its node is not draining")
	case missing > 0 && p.isRefusingPods(owner):
		p.undo(s, missing, "its successor is refused")
	case p.landedOnItsNode(s):
		p.undoLanded(s, "its successor landed on the same node")
	case len(waiting) > 0 && p.givesUp(s, waiting[0], late):
		p.undoWaiting(s, waiting)
	case late && available < s.replicas:
		p.undo(s, s.replicas-available, "its successor is not available by the progress deadline")
	case surplus > 0:
		if s.drains && available >= s.replicas && p.previous.Moves[s.recordKey].NoRoom {
			delete(p.previous.Moves, s.recordKey) // room has come, so the next drain may ask for it too
		}
		return p.finish(s, surplus, late)
	}
	return false
}

// leavesNode reports a released pod whose node is draining, or was and is gone.
func (p *policyPlanner) leavesNode(pod *pod) bool {
	return p.mustLeave(pod) || podpatch.SurgeOf(pod.PodInfo).Drain && p.ns.Node(pod.NodeName()) == nil
}

// stillMoves reports that a released pod still has a reason to move. Rebalancing gives way to a drain.
func (p *policyPlanner) stillMoves(s *surge, pod *pod) bool {
	return p.leavesNode(pod) || p.policy.Rebalance && !s.drains && !podpatch.SurgeOf(pod.PodInfo).Drain
}

// passesOn reports that a successor which finds no node falls back, since another group may do as well.
func (p *policyPlanner) passesOn(s *surge) bool {
	return p.policy.Ordered || s.drains && p.policy.FallbackAfter != nil
}

// givesUp reports that a successor with no node has had its chance.
func (p *policyPlanner) givesUp(s *surge, waiting *pod, late bool) bool {
	switch {
	case !p.passesOn(s) || waiting.group == policy.NoGroup:
		return p.lasted(s, ptr.Deref(p.policy.FallbackAfter, p.RetryAfter))
	case late || s.drains || !p.unavailable(s.workload, waiting.group):
		return late
	}
	to, _, _ := p.successor(waiting)
	return !p.policy.Precedes(waiting.group, to) || !p.policy.Improves(s.released[0].group, to)
}

// deadline is how long a move may last. A successor that falls back starts the progress deadline again.
func (p *policyPlanner) deadline(s *surge, successorToCome bool) time.Duration {
	var waits time.Duration
	if p.passesOn(s) {
		waits = *p.policy.FallbackAfter * time.Duration(len(p.policy.Groups)-1)
	}
	if !successorToCome && len(s.pods) > 0 {
		waits = max(0, min(waits, time.Unix(s.pods[0].Created, 0).Sub(s.since)))
	}
	return s.workload.rollout.ProgressDeadline + waits
}

// lasted is also true of a start so far ahead that a clock must have been wrong.
func (p *policyPlanner) lasted(s *surge, d time.Duration) bool {
	return s.since.Sub(p.Now) >= d || !p.before(s.since.Add(d))
}

// finish lets so many pods go, which the workload has above its replicas.
func (p *policyPlanner) finish(s *surge, surplus int, late bool) (finished bool) {
	going, worse := s.released[:surplus], false
	all := slices.Concat(s.pods, s.released)
	// A pod on a draining node goes whatever that does to the spread.
	if spread := p.spreadOf(all[0], all); spread != nil && !s.drains {
		if surplus < len(s.released) {
			return false // where the other successors land decides which pods should go
		}
		going, worse = p.leastNeeded(s, spread)
	}
	if worse {
		p.undoLanded(s, "its successor landed where it would leave the spread worse")
		return false
	}

	finished = surplus == len(s.released)
	for i, pod := range going {
		purpose := disruption.Rebalance
		if s.drains && !pod.Ready { // it may need no room in its budget, which the Eviction API knows
			purpose = disruption.Release
		}
		switch why := p.rules.WhyNotEvicted(pod.PodInfo, purpose); {
		case i == 0 && (late && why != "" || p.overdueToGo(s)):
			p.undoLanded(s, "it could not be evicted in time")
			return false
		case why != "":
			return false
		case pod != s.released[i]:
			p.deleteFirst(s, pod, "it goes in place of pod "+s.released[i].Name+", which keeps the spread")
			p.adopt(s.released[i].PodInfo, s.chain, "pod "+pod.Name+" goes in its place, which keeps the spread")
			finished, s.returning = false, true
		default:
			// Evictions under one budget conflict over its status, and the API server then waits half a second.
			parallel := s.evicted > 0 && p.Writes[len(p.Writes)-1].Action == plan.Evict &&
				!p.rules.HasBudget(pod.PodInfo)
			s.evicted++
			p.Writes = append(p.Writes, plan.Write{
				Object: pod.Reference(), Action: plan.Evict, From: p.policy.GroupName(pod.group), Chain: s.chain,
				Reason: "its successor is available", Parallel: parallel,
			})
		}
		p.rules.Spend(pod.PodInfo)
	}
	return finished
}

// overdueToGo is for pods whose eviction someone's webhook keeps postponing. A run that is merely late ends up here
// too, and then costs a move.
func (p *policyPlanner) overdueToGo(s *surge) bool {
	return !p.before(s.since.Add(p.deadline(s, false) + longestFallback))
}

// leastNeeded returns for each released pod the one that should go: itself, or one of its group in a fuller domain.
// The scheduler counted the released pods, so it may have put their successors in other domains. worse says that the
// spread would still be worse than without those successors.
func (p *policyPlanner) leastNeeded(s *surge, spread *skew.Counts) (going []*pod, worse bool) {
	before := spread.Clone()
	for _, successor := range s.pods[:min(len(s.pods), len(s.released))] {
		before.Add(p.nodeOf(successor), -1)
	}
	for _, released := range s.released {
		best := released
		for _, other := range s.pods {
			if other.group == released.group && !slices.Contains(going, other) && other.hasOurCost() &&
				spread.Around(p.nodeOf(other)) > spread.Around(p.nodeOf(best)) &&
				p.rules.WhyNotEvicted(other.PodInfo, disruption.Release) == "" {
				best = other
			}
		}
		spread.Add(p.nodeOf(best), -1)
		going = append(going, best)
	}
	return going, spread.Sum() > before.Sum()
}
