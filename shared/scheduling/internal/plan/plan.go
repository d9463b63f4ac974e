// Package plan holds what every planner returns: writes, findings and the JSON Patches in them. It decides nothing.
package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A Plan is the part that all planners' results have in common.
type Plan struct {
	// Writes are the most urgent first.
	Writes   []Write
	Findings []Finding
	// Deferred counts the writes that are left for later runs.
	Deferred int
	// Due is when the first timer ends, after which the same cluster may get another plan. It is zero if none runs.
	Due time.Time
	// Following names the namespaces in which the plan waits for a workload or its pods to change.
	Following []string
}

// Timer notes one that ends at that time, unless it has ended.
func (p *Plan) Timer(now, ends time.Time) {
	if ends.After(now) && (p.Due.IsZero() || ends.Before(p.Due)) {
		p.Due = ends
	}
}

// The actions on a pod that are not patches.
const (
	// Evict goes through the Eviction API.
	Evict = "evict"
	// Delete applies only while the pod is at the resource version in Write.Object.
	Delete = "delete"
)

// A Write is one change to one object.
type Write struct {
	Object corev1.ObjectReference
	// Action is one word that programs read. From, To and Reason describe the change to people.
	Action, From, To, Reason string
	// Patch is a JSON Patch whose test operations are what the decision rested on. It is nil for Evict and Delete.
	Patch []byte
	// Chain links the writes that are safe only in their order. A write with none depends on no other.
	Chain string
	// Parallel writes that are next to each other in their chain may be made side by side. They follow a write like
	// themselves, whose dry run of a successor stands for theirs.
	Parallel bool
	// Continues asks the job to read and plan again as soon as this write is made.
	Continues bool
	// TrySuccessor asks for a dry run of the pod's successor first.
	TrySuccessor bool
	// DryRuns are later writes that this one prepares. It is made only if the API server would accept each of them.
	DryRuns []Write
	// Cost is what the write counts against the job's change limit.
	Cost int
}

// A Finding is something that an operator should know about an object, or about a whole job if Object is empty.
// Reason is one word, as in an Event.
type Finding struct {
	Object          corev1.ObjectReference
	Reason, Message string
}

// Findingf formats a finding's message.
func Findingf(object corev1.ObjectReference, reason, format string, args ...any) Finding {
	return Finding{object, reason, fmt.Sprintf(format, args...)}
}

// Reportf adds a finding to the plan.
func (p *Plan) Reportf(object corev1.ObjectReference, reason, format string, args ...any) {
	p.Findings = append(p.Findings, Findingf(object, reason, format, args...))
}

// A Verdict says what one rule made of an object, for `evenkeel explain`.
type Verdict struct {
	Rule    string `json:"rule"`
	Decides bool   `json:"decides"`
	Why     string `json:"why"`
}

// Verdictf formats a verdict's reason.
func Verdictf(rule string, decides bool, format string, args ...any) Verdict {
	return Verdict{rule, decides, fmt.Sprintf(format, args...)}
}

// WhyNotSelected names the first requirement that the labels fail, or is empty.
func WhyNotSelected(selector labels.Selector, set labels.Set) string {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if !r.Matches(set) {
			return "its labels do not meet " + r.String()
		}
	}
	return ""
}

// ReasonIf is empty unless the condition holds, so that cmp.Or can pick the first reason that applies.
func ReasonIf(condition bool, reason string) string {
	if condition {
		return reason
	}
	return ""
}
