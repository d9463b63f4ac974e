package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
)

// longestFallback is where the intervals stop growing, and how long an expired mark still counts its failures.
const longestFallback = time.Hour

// fallBack returns the policy's marks as they should be, and whether any is new. Pods are deleted
// only under marks that are already stored, since those are what admission goes by.
func (m *policyMender) fallBack() (marks []podsplit.Fallback, marked bool) {
	if m.policy.problem != "" || m.policy.fallbackAfter == nil {
		return nil, false
	}
	stored := map[fallbackKey]podsplit.Fallback{}
	for _, f := range m.policy.status.Fallbacks {
		stored[fallbackKey{f.Workload, f.Group}] = f
	}
	for _, w := range m.workloads {
		m.releaseOrphans(w)
		for group := range m.policy.groups {
			key := fallbackKey{w.label, m.groupName(group)}
			mark, keep, fresh := m.markFor(w, group, stored[key])
			if delete(stored, key); keep {
				marks, marked = append(marks, mark), marked || fresh
			}
		}
	}
	// A workload whose pods have just been deleted has none for a moment.
	for _, f := range stored {
		if m.Now.Before(f.Until.Time) && m.policy.groupNamed(f.Group) >= 0 {
			marks = append(marks, f)
		}
	}
	// Past the limit, those that end soonest go.
	slices.SortFunc(marks, func(a, b podsplit.Fallback) int {
		return cmp.Or(b.Until.Compare(a.Until.Time), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Group, b.Group))
	})
	return marks[:min(len(marks), podsplit.MaxFallbacks)], marked
}

// releaseOrphans deletes pods that wait for a group which the policy no longer has.
func (m *policyMender) releaseOrphans(w *workload) {
	for _, pod := range w.pods {
		if pod.node == "" && pod.group < 0 && pod.tenant != nil && !pod.waiting.IsZero() && m.Now.Sub(pod.waiting) >= *m.policy.fallbackAfter && len(strip(pod.pod()).added.Required) > 0 {
			m.giveUpOn(pod)
		}
	}
}

// markFor takes the stored mark, which may be the zero one.
func (m *policyMender) markFor(w *workload, group int, mark podsplit.Fallback) (_ podsplit.Fallback, keep, fresh bool) {
	var waiting []*placedPod
	overdue := false
	for _, pod := range w.pods {
		if pod.node == "" && pod.group == group && !pod.waiting.IsZero() && pod.tenant != nil && pod.tenant.node == "" {
			waiting, overdue = append(waiting, pod), overdue || m.Now.Sub(pod.waiting) >= *m.policy.fallbackAfter
		}
	}
	switch active := m.Now.Before(mark.Until.Time); {
	case overdue && !active:
		if m.Now.Sub(mark.Until.Time) > longestFallback {
			mark.Failures = 0
		}
		mark.Workload, mark.Group, mark.Failures = w.label, m.groupName(group), mark.Failures+1
		mark.Until, mark.NoRoom = metav1.NewTime(m.Now.Add(m.interval(mark.Failures, longestFallback))), m.roomIn(group, m.demandIn(waiting[0], group)) == nil
		return mark, true, true
	case mark.Workload == "" || m.Now.Sub(mark.Until.Time) > longestFallback:
		return mark, false, false
	case mark.NoRoom && len(waiting) == 0 && m.hasRoomAgain(w, group):
		return mark, false, false
	case active:
		for _, pod := range waiting {
			m.giveUpOn(pod)
		}
	}
	return mark, true, false
}

func (m *policyMender) hasRoomAgain(w *workload, group int) bool {
	i := slices.IndexFunc(w.pods, func(pod *placedPod) bool { return pod.tenant != nil && !m.ns.superseded(pod.owner) })
	return i >= 0 && m.roomIn(group, m.demandIn(w.pods[i], group)) != nil
}

// giveUpOn deletes a pod that has no node, if its successor would be sent somewhere better.
func (m *policyMender) giveUpOn(pod *placedPod) {
	if !m.AllowEvictions || pod.whyNotReplaced() != "" {
		return
	}
	to, commit := m.replacement(pod)
	if to == pod.group || to >= 0 && m.policy.unavailableTo(pod.workload.label, to, m.Now) {
		return
	}
	// A group that has failed this workload, and has no room, gets a pod only after that pod has waited its
	// interval. Or one that fits nowhere would go round and round.
	i := slices.IndexFunc(m.policy.status.Fallbacks, func(f podsplit.Fallback) bool { return f.Workload == pod.workload.label && f.Group == m.groupName(to) })
	if i >= 0 && m.Now.Sub(pod.waiting) < m.interval(m.policy.status.Fallbacks[i].Failures, longestFallback) && m.roomIn(to, m.demandIn(pod, to)) == nil {
		return
	}
	commit()
	object := pod.object()
	object.ResourceVersion = pod.version
	m.Writes = append(m.Writes, MendWrite{
		Object: object, Action: DeletePod, From: m.groupName(pod.group), To: cmp.Or(m.groupName(to), "any node"),
		Reason: fmt.Sprintf("it is unschedulable in a group that %s has given up on for %s", m.policy, pod.workload.label),
	})
}

// whyNotReplaced is empty if a controller makes a new pod for one that goes, at no cost.
func (p *placedPod) whyNotReplaced() string {
	switch policy := p.model.Spec.RestartPolicy; {
	case p.owner.kind == noOwner:
		return "has no controller"
	case p.owner.kindName == "Job":
		return "belongs to a Job"
	case policy != "" && policy != corev1.RestartPolicyAlways:
		return "runs to completion"
	}
	return ""
}
