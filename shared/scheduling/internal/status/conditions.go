package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/marks"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/savings"
)

func isFalse(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// trueUnless gives the first reason while the condition holds, and otherwise the second, with the message.
func trueUnless(fails bool, kind, reason, failure, message string) metav1.Condition {
	if fails {
		return isFalse(kind, failure, message)
	}
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason}
}

func (s *Summary) conditions() []metav1.Condition {
	valid := trueUnless(s.Policy.Problem != "", "Valid", "Valid", "Invalid", s.Policy.Problem)
	if s.Policy.Problem != "" {
		return []metav1.Condition{valid, isFalse("Balanced", "Invalid", "the policy is skipped")}
	}
	var empty []string
	for _, g := range s.Status.Groups {
		if g.Nodes == 0 {
			empty = append(empty, g.Name)
		}
	}
	balanced := s.balanced()
	if balanced.Status == metav1.ConditionFalse {
		balanced.Message += s.total.OwnRulesHint
	}
	conditions := []metav1.Condition{
		valid,
		trueUnless(s.total.Workloads == 0, "PodsMatched", "PodsMatched", "NoPods",
			"podSelector matches no live pod"+plan.ReasonIf(s.Policy.ClusterWide(), " in the selected namespaces")+
				", or a policy that comes first places them all"),
		trueUnless(len(empty) > 0, "NodesMatched", "NodesMatched", "NoNodes",
			"no node matches "+strings.Join(empty, ", ")),
		balanced,
	}
	if s.Policy.Disrupts() {
		conditions = append(conditions, trueUnless(!s.AllowEvictions, "EvictionsAllowed", "Allowed", "NotAllowed",
			"the policy needs the chart's jobs.placement.allowEvictions, so no pod is evicted or deleted"))
	}
	overlap, _ := s.Policy.Overlap(s.Nodes)
	// These are listed only while they are false.
	return append(conditions, slices.DeleteFunc([]metav1.Condition{
		isFalse("ScopeSuitable", "OnePodWorkloads", s.total.ScopeHint),
		isFalse("GroupsDisjoint", "GroupsOverlap", overlap),
		isFalse("WindowsValid", "InvalidWindow", s.Policy.WindowProblem),
		isFalse("RequiredAffinity", "AffinityWeakened", s.Weakened.describe("of the pods only prefer their group")),
		isFalse("WeightsValid", "WeightsIgnored",
			s.IgnoredWeights.describe("of the workloads have "+api.WeightsAnnotation+" that are ignored")),
	}, func(c metav1.Condition) bool { return c.Message == "" })...)
}

func (s *Summary) balanced() metav1.Condition {
	const kind = "Balanced"
	status, lacking := &s.Status, fmt.Sprintf("the groups lack %d of their pods", s.total.Missing)
	active := slices.IndexFunc(status.Fallbacks, func(f podsplit.Fallback) bool { return s.Now.Before(f.Until.Time) })
	_, sameNodes := s.Policy.Overlap(s.Nodes)
	switch {
	case s.total.Failure != "" && s.Policy.Disrupts():
		return isFalse(kind, "ReplicaFailure", s.total.Failure)
	case status.Pods == 0:
		return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: "NoPods"}
	case s.Policy.Audit:
		return trueUnless(s.total.Missing > 0, kind, "Audit", "Audit", lacking+", and the policy is in audit")
	case active >= 0:
		f := status.Fallbacks[active]
		return isFalse(kind, "FallingBack",
			f.Group+" is unavailable to "+marks.Describe(f)+"; status.fallbacks lists all")
	case s.total.Drains:
		return isFalse(kind, "Draining", "pods on draining nodes are being replaced")
	case s.total.Replacing:
		return isFalse(kind, "Rebalancing", "some pods are being replaced")
	case s.total.Pending:
		return isFalse(kind, "PodsPending", "some pods have no node yet")
	case sameNodes:
		return isFalse(kind, "SameNodes", "two groups match the same nodes, so their counts mean nothing")
	case s.total.Missing == 0 && s.total.Overflow != "":
		return isFalse(kind, "FallingBack", s.total.Overflow)
	case s.total.Missing == 0:
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: "Balanced"}
	case s.total.Moving:
		return isFalse(kind, "Rebalancing", lacking)
	case !s.NextWindow.IsZero() && s.total.Blocked == "":
		opens := s.NextWindow.Format(time.RFC3339)
		return isFalse(kind, "WaitingForWindow", lacking+", and the next window opens at "+opens)
	case s.Policy.Rebalance:
		return isFalse(kind, "Blocked", lacking+", but "+cmp.Or(s.total.Blocked, "no pod can move"))
	}
	return isFalse(kind, "Unbalanced", lacking+", and rebalancing is off")
}

// asFindings lists the conditions that also become findings, since a PlacementPolicy has no status.
var asFindings = map[string]struct {
	reason   string
	degrades bool
}{
	"Valid/Invalid":                     {"InvalidPolicy", true},
	"EvictionsAllowed/NotAllowed":       {"EvictionsNotAllowed", true},
	"WindowsValid/InvalidWindow":        {"InvalidWindow", true},
	"Balanced/WaitingForWindow":         {"WaitingForWindow", false},
	"Balanced/Blocked":                  {"Blocked", true},
	"Balanced/FallingBack":              {"FallingBack", true},
	"Balanced/ReplicaFailure":           {"ReplicaFailure", true},
	"Balanced/SameNodes":                {"SameNodes", true},
	"GroupsDisjoint/GroupsOverlap":      {"GroupsOverlap", false},
	"RequiredAffinity/AffinityWeakened": {"AffinityWeakened", false},
	"WeightsValid/WeightsIgnored":       {"WeightsIgnored", false},
	"Balanced/Unbalanced":               {"Unbalanced", false},
	"ScopeSuitable/OnePodWorkloads":     {"OnePodWorkloads", false},
	"NodesMatched/NoNodes":              {"NoNodes", false},
}

// Report adds the conditions, and writes the status if the policy has one and it has changed. It returns how many pods
// wait for their group, and whether the policy asks for what cannot be done.
func (s *Summary) Report() (waiting int, degraded bool) {
	object, before, status := s.Policy.Object, s.Policy.Status, &s.Status
	for _, group := range slices.Sorted(maps.Keys(s.total.Waiting)) {
		waiting, degraded = waiting+s.total.Waiting[group], true
		s.Plan.Reportf(object, "PodsWaiting",
			"no node of %s can take %d of the pods that are required to run there", group, s.total.Waiting[group])
	}
	status.Summary = s.describe(func(i int) (int, int) { return status.Groups[i].Actual, status.Groups[i].Wanted })
	savings.Fill(&status.Status, s.Policy, s.tallies)
	status.Fallbacks, status.NextWindow = s.fallbacks(), metav1.NewTime(s.NextWindow)
	for _, c := range s.conditions() {
		c.ObservedGeneration, c.LastTransitionTime = s.Policy.Generation, metav1.NewTime(s.Now)
		if old := meta.FindStatusCondition(before.Conditions, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
		status.Conditions = append(status.Conditions, c)
		if finding, listed := asFindings[c.Type+"/"+c.Reason]; listed {
			s.Plan.Reportf(object, finding.reason, "%s", c.Message)
			// With a fallbackTo, a full group is what the policy expects.
			expected := c.Reason == "FallingBack" && s.Policy.Ordered || s.Policy.Audit
			degraded = degraded || finding.degrades && !expected
		}
	}
	stored := podsplit.ClusterStatus{
		Status: status.Status, Namespaces: status.Namespaces, FurthestOff: status.FurthestOff,
	}
	if s.Policy.Kind == model.Policies || equality.Semantic.DeepEqual(stored, before) {
		return waiting, degraded
	}
	patch := plan.PatchFor(object.UID)
	patch.Test("/metadata/generation", s.Policy.Generation)
	patch.Add("/status", stored)
	s.Plan.Writes = append(s.Plan.Writes, plan.Write{
		Object: object, Action: Write, From: before.Summary, To: status.Summary, Patch: patch.JSON(),
		Reason: meta.FindStatusCondition(status.Conditions, "Balanced").Reason,
		// Once a new fallback is stored, the pods that wait under it can be deleted.
		Continues: s.NewMark && s.AllowEvictions,
	})
	return waiting, degraded
}
