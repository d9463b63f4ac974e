package rebalance

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/marks"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// longestFallback is where the intervals stop growing, and how long an expired fallback still counts its failures.
const longestFallback = time.Hour

// fallBack works out which groups are unavailable to which workloads. Admission goes by the stored status, so pods are
// deleted only under marks that are already in it.
func (p *policyPlanner) fallBack() {
	if p.policy.Problem != "" || p.policy.FallbackAfter == nil {
		return
	}
	p.readMarks()
	for _, w := range p.workloads {
		if w.fallsBack() && p.snapshot.Cluster != nil { // without it, every group would seem to be full
			p.timeWaits(w)
			p.deleteOrphans(w)
			p.fallBackFromGroups(w)
		}
	}
}

// fallsBack is false while a workload's waiting pods are successors whose moves are undone instead.
func (w *workload) fallsBack() bool { return w.released == 0 || w.passesOn }

func (p *policyPlanner) fallBackFromGroups(w *workload) {
	var stuck, newest []*pod
	for group := range p.policy.Groups {
		waiting := slices.DeleteFunc(slices.Clone(w.pods), func(pod *pod) bool {
			return pod.group != group || !pod.waiting() || pod.NominatedNode != ""
		})
		if p.updateMark(w, group, waiting) {
			stuck = append(stuck, waiting...)
		}
		if len(waiting) > 0 {
			newest = append(newest, slices.MaxFunc(waiting, byAge))
		}
	}
	if p.policy.Ordered {
		if i := slices.IndexFunc(newest, p.passesDown); i >= 0 {
			p.markKnownFull(newest[i])
		}
		if w.newMark { // where the replacements go is about to change
			return
		}
	}
	for _, pod := range stuck {
		p.deleteWaiting(pod)
	}
}

func byAge(a, b *pod) int { return cmp.Compare(a.Created, b.Created) }

// markOf returns one that has long ended if there is none.
func (p *policyPlanner) markOf(w *workload, group int) podsplit.Fallback {
	f := podsplit.Fallback{Workload: w.name, Group: p.policy.GroupName(group)}
	if p.policy.ClusterWide() {
		f.Namespace = p.namespace
	}
	return cmp.Or(p.sum.Marks[marks.KeyOf(f)], f)
}

func (p *policyPlanner) addMark(w *workload, f podsplit.Fallback) {
	p.sum.Marks[marks.KeyOf(f)], w.newMark, p.sum.NewMark = f, true, true
	p.before(f.Until.Time)
}

// readMarks gives each workload a mark of its own for a stored one that covers it, so that it can end on its own.
func (p *policyPlanner) readMarks() {
	for _, w := range p.workloads {
		for group := range p.policy.Groups {
			f, found := p.policy.Mark(p.namespace, w.name, group)
			if !found {
				continue
			}
			own := p.markOf(w, group)
			f.Namespace, f.Workload = own.Namespace, own.Workload
			p.stored = append(p.stored, f)
			if f.Until.After(own.Until.Time) && (w.fallsBack() || p.before(f.Until.Time)) {
				p.sum.Marks[marks.KeyOf(f)] = f
			}
		}
	}
}

// unavailable goes by the stored status, as admission does.
func (p *policyPlanner) unavailable(w *workload, group int) bool {
	return p.policy.Unavailable(p.namespace, w.name, group, p.Now)
}

func (p *policyPlanner) overdue(pod *pod) bool {
	return !p.before(pod.waitingSince.Add(*p.policy.FallbackAfter))
}

// deleteOrphans is for pods that wait for a group which the policy no longer has.
func (p *policyPlanner) deleteOrphans(w *workload) {
	for _, pod := range w.pods {
		if pod.waiting() && pod.group == policy.NoGroup && p.overdue(pod) &&
			podpatch.Strip(pod.Object()).HadRequired() {
			p.deleteWaiting(pod)
		}
	}
}

// updateMark begins or ends one, given the pods that wait in its group. It reports whether a stored one goes on.
func (p *policyPlanner) updateMark(w *workload, group int, waiting []*pod) bool {
	f := p.markOf(w, group)
	switch active, forgotten := p.before(f.Until.Time), !p.before(f.Until.Add(longestFallback+time.Second)); {
	case !active && slices.ContainsFunc(waiting, p.overdue):
		if f.Failures++; forgotten {
			f.Failures = 1
		}
		f.Until = metav1.NewTime(p.Now.Add(p.backOff(f.Failures, longestFallback)))
		f.NoRoom = !p.hasRoom(waiting[0], group)
		p.addMark(w, f)
	case forgotten || f.NoRoom && len(waiting) == 0 && p.hasRoomAgain(w, group):
		delete(p.sum.Marks, marks.KeyOf(f))
	default:
		return active
	}
	return false
}

func (p *policyPlanner) hasRoomAgain(w *workload, group int) bool {
	i := slices.IndexFunc(w.pods, func(pod *pod) bool { return !pod.Gated && !p.ns.Superseded(pod.Owner()) })
	return i >= 0 && p.hasRoom(w.pods[i], group)
}

// deleteWaiting deletes a pod that has no node, if its replacement would be sent somewhere better. A Job's pod is
// evicted instead, since only that gives it the DisruptionTarget condition for which its Job excuses it.
func (p *policyPlanner) deleteWaiting(pod *pod) {
	action := plan.Delete
	if pod.Owner().Kind == "Job" && podpatch.Strip(pod.Object()).Evictable() {
		action = plan.Evict
	}
	heldBack := p.whyHeldBack(pod) != "" && !pod.workload.rollout.Updates(p.ordinalSlot(pod))
	if !p.AllowEvictions || action == plan.Delete && !pod.replaceable() || heldBack {
		return
	}
	to, _, commit := p.successor(pod)
	if to == pod.group || to != policy.NoGroup && p.unavailable(pod.workload, to) {
		return
	}
	// A group that has failed this workload, and still has no room, gets a pod only after that pod has waited out the
	// back-off. Otherwise a pod that fits nowhere would go round the groups without end. A list has an end.
	for _, f := range p.stored {
		if f.Workload == pod.workload.name && f.Group == p.policy.GroupName(to) && !p.policy.Precedes(pod.group, to) &&
			p.before(pod.waitingSince.Add(p.backOff(f.Failures, longestFallback))) && !p.hasRoom(pod, to) {
			return
		}
	}
	commit()
	object := pod.Reference()
	object.ResourceVersion = pod.ResourceVersion
	p.Writes = append(p.Writes, plan.Write{
		Object: object, Action: action, Cost: 1,
		From: p.policy.GroupName(pod.group), To: cmp.Or(p.policy.GroupName(to), "any node"),
		Reason: fmt.Sprintf("it is unschedulable in a group that %s has given up on for %s",
			p.policy, pod.workload.name),
	})
}
