package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
)

// A PolicyStatus is a policy of either kind, as it was read.
type PolicyStatus struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	podsplit.Status

	// off counts the pods that groups lack. One workload's surplus does not make up for another's lack.
	off int
}

// count comes before any pod is counted as moved.
func (m *policyMender) count() PolicyStatus {
	p := m.policy
	status := PolicyStatus{Kind: p.object.Kind, Namespace: p.object.Namespace, Name: p.name()}
	if status.ObservedGeneration = p.generation; p.problem != "" {
		return status
	}
	for i := range p.groups {
		status.Groups = append(status.Groups, podsplit.GroupStatus{Name: p.groups[i].name, Nodes: m.nodesIn(&p.groups[i])})
	}
	for _, c := range m.cohorts {
		status.Pods, status.off = status.Pods+len(c.pods), status.off+c.off()
		for group, wanted := range c.wanted {
			status.Groups[group].Wanted += wanted
		}
		for _, pod := range c.pods {
			if pod.group >= 0 && pod.node != "" {
				status.Groups[pod.group].Actual++
			} else if pod.group >= 0 {
				status.Groups[pod.group].Pending++
			}
		}
	}
	var parts []string
	for _, g := range status.Groups {
		parts = append(parts, fmt.Sprintf("%s %d/%d", g.Name, g.Actual, g.Wanted))
	}
	status.Summary = strings.Join(parts, ", ")
	return status
}

// nodesIn remembers its counts, since many policies have the same groups.
func (m *mender) nodesIn(g *group) int {
	key := fmt.Sprint(g.outside, g.selector)
	if _, known := m.nodeCounts[key]; !known {
		m.nodeCounts[key] = 0
		for node := range m.candidates("", nil) {
			if g.contains(node.labels) {
				m.nodeCounts[key]++
			}
		}
	}
	return m.nodeCounts[key]
}

// condition holds unless there is a reason against it.
func condition(kind, reason, against, message string) metav1.Condition {
	if against != "" {
		return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: against, Message: message}
	}
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason}
}

func when(is bool, reason string) string {
	if is {
		return reason
	}
	return ""
}

func (m *policyMender) conditions(status PolicyStatus) []metav1.Condition {
	if problem := m.policy.problem; problem != "" {
		return []metav1.Condition{condition("Valid", "", "Invalid", problem), condition("Balanced", "", "Invalid", "the policy is skipped")}
	}
	var empty []string
	for _, g := range status.Groups {
		if g.Nodes == 0 {
			empty = append(empty, g.Name)
		}
	}
	conditions := []metav1.Condition{
		condition("Valid", "Valid", "", ""),
		condition("PodsMatched", "PodsMatched", when(len(m.workloads) == 0, "NoPods"), "podSelector matches no live pod, or a policy that comes first places them all"),
		condition("NodesMatched", "NodesMatched", when(len(empty) > 0, "NoNodes"), "no node matches "+strings.Join(empty, ", ")),
		m.balanced(status),
	}
	if m.policy.disrupts() {
		conditions = append(conditions, condition("EvictionsAllowed", "Allowed", when(!m.AllowEvictions, "NotAllowed"),
			"rebalancing and fallback need the chart's jobs.placement.allowEvictions, so no pod is evicted or deleted"))
	}
	return conditions
}

func (m *policyMender) balanced(status PolicyStatus) metav1.Condition {
	lacking := fmt.Sprintf("the groups lack %d of their pods", status.off)
	active := slices.IndexFunc(status.Fallbacks, func(f podsplit.Fallback) bool { return m.Now.Before(f.Until.Time) })
	switch {
	case status.Pods == 0:
		return metav1.Condition{Type: "Balanced", Status: metav1.ConditionUnknown, Reason: "NoPods"}
	case active >= 0:
		f := status.Fallbacks[active]
		return condition("Balanced", "", "FallingBack", fmt.Sprintf("%s is unavailable to %s; status.fallbacks lists all", f.Group, f.Workload))
	case m.bound(-1, false) > 0 || slices.ContainsFunc(status.Groups, func(g podsplit.GroupStatus) bool { return g.Pending > 0 }):
		return condition("Balanced", "", "PodsPending", "some pods have no node yet")
	case status.off == 0:
		return condition("Balanced", "Balanced", "", "")
	case m.moving:
		return condition("Balanced", "", "Rebalancing", lacking)
	case m.policy.rebalance:
		return condition("Balanced", "", "Blocked", lacking+", but "+cmp.Or(m.held, "no pod can move"))
	}
	return condition("Balanced", "", "Unbalanced", lacking+", and rebalancing is off")
}

// report writes a PodSplit's status if it has changed. What is amiss also becomes a notice, since a PlacementPolicy has no status.
func (m *policyMender) report(status PolicyStatus, fallbacks []podsplit.Fallback, marked bool) {
	p := m.policy
	status.Fallbacks = fallbacks
	for _, c := range m.conditions(status) {
		c.ObservedGeneration, c.LastTransitionTime = p.generation, metav1.NewTime(m.Now)
		if before := meta.FindStatusCondition(p.status.Conditions, c.Type); before != nil && before.Status == c.Status {
			c.LastTransitionTime = before.LastTransitionTime
		}
		status.Conditions = append(status.Conditions, c)
		reason := map[string]string{"NotAllowed": "EvictionsNotAllowed", "Blocked": "Blocked", "FallingBack": "FallingBack", "Unbalanced": "Unbalanced", "NoNodes": "NoNodes"}[c.Reason]
		if c.Type == "Valid" && p.problem != "" {
			reason = "InvalidPolicy"
		}
		if reason != "" {
			m.Notices = append(m.Notices, Notice{p.object, reason, c.Message})
			m.Degraded = m.Degraded || reason != "Unbalanced" && reason != "NoNodes"
		}
	}
	m.Policies = append(m.Policies, status)
	if p.kind != Splits || equality.Semantic.DeepEqual(status.Status, p.status) {
		return
	}
	var ops patch
	ops.test(uidPath, p.object.UID)
	ops.test("/metadata/generation", p.generation)
	ops.add("/status", status.Status)
	m.Writes = append(m.Writes, MendWrite{
		Object: p.object, Action: WriteStatus, From: p.status.Summary, To: status.Summary, Patch: ops.encode(), Continues: marked && m.AllowEvictions,
		Reason: meta.FindStatusCondition(status.Conditions, "Balanced").Reason,
	})
}
