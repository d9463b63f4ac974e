// Package status adds up what the placement job has found for each part of a policy, and words it as the policy's
// status and as findings.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/marks"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/savings"
)

// Write is the action that patches a PodSplit's status.
const Write = "status"

// A PolicyStatus is a policy of any kind, as it was read.
type PolicyStatus struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	podsplit.Status
	// These are only a ClusterPodSplit's.
	Namespaces  int                       `json:"namespaces,omitempty"`
	FurthestOff []podsplit.WorkloadStatus `json:"furthestOff,omitempty"`
}

// An Input is a policy, and the run that plans for it.
type Input struct {
	Policy *policy.Policy
	Nodes  policy.GroupNodes

	// Plan gets the findings and the write.
	Plan           *plan.Plan
	Now            time.Time
	AllowEvictions bool
	// Before reports that a time is yet to come, and then has the plan fall due at it.
	Before func(time.Time) bool
}

// A Summary is what the parts of one policy share, and what they add up to.
type Summary struct {
	Input
	// Closed says that no window is open, and NextWindow when one is, if ever.
	Closed     bool
	NextWindow time.Time
	// Marks are those that the status will have, and NewMark says that it has yet to get one of them.
	Marks   marks.Set
	NewMark bool

	Status                   PolicyStatus
	Weakened, IgnoredWeights Examples

	total   Part
	tallies []*savings.Tally
	// namespace is the last that has been counted in the status.
	namespace string
}

// A Part is what has been found for a policy's pods in one namespace.
type Part struct {
	Tally *savings.Tally
	// Missing counts the pods that groups lack. One workload's surplus does not make up for another's lack.
	Missing, Workloads int
	// Waiting is by group.
	Waiting map[string]int
	// Overflow describes a group whose pods are wanted in its fallbackTo.
	Overflow, Failure, Blocked, ScopeHint, OwnRulesHint string
	Drains, Replacing, Pending, Moving                  bool
}

// A Split is the pods that admission counts together.
type Split struct {
	Namespace, Workload string
	Pods, Missing       int
	// These are by group.
	Actual, Wanted []int
}

// Examples counts some things, and keeps the first.
type Examples struct {
	n     int
	first string
}

// Add counts one.
func (e *Examples) Add(example string) { e.n, e.first = e.n+1, cmp.Or(e.first, example) }

// describe is empty for none.
func (e *Examples) describe(what string) string {
	return plan.ReasonIf(e.n > 0, fmt.Sprintf("%d %s, such as %s", e.n, what, e.first))
}

// New returns a summary of no pods.
func New(in Input) *Summary {
	s, whole := &Summary{Input: in, Marks: marks.Set{}, total: Part{Waiting: map[string]int{}}}, in.Policy
	s.Status = PolicyStatus{Kind: whole.Object.Kind, Namespace: whole.Namespace, Name: whole.Name}
	if s.Status.ObservedGeneration = whole.Generation; whole.Problem != "" {
		return s
	}
	for group, nodes := range s.Nodes.Counts {
		s.Status.Groups = append(s.Status.Groups, podsplit.GroupStatus{Name: whole.GroupName(group), Nodes: nodes})
	}
	if whole.Audit {
		s.Status.Audit = &podsplit.Audit{}
	}
	s.keepActiveMarks()
	s.checkWindows()
	return s
}

// AddSplit takes those of one namespace one after another.
func (s *Summary) AddSplit(split Split) {
	s.Status.Pods += split.Pods
	for group, pods := range split.Wanted {
		s.Status.Groups[group].Wanted += pods
	}
	if !s.Policy.ClusterWide() {
		return
	}
	if s.namespace != split.Namespace {
		s.namespace, s.Status.Namespaces = split.Namespace, s.Status.Namespaces+1
	}
	s.rank(split)
}

// rank lists a split in the status if it is among the furthest off.
func (s *Summary) rank(split Split) {
	list := s.Status.FurthestOff
	at, _ := slices.BinarySearchFunc(list, split.Missing, func(w podsplit.WorkloadStatus, missing int) int {
		return cmp.Or(missing-w.Missing, -1)
	})
	if split.Missing == 0 || at >= podsplit.MaxFurthestOff {
		return
	}
	list = slices.Insert(list, at, podsplit.WorkloadStatus{
		Namespace: split.Namespace, Workload: split.Workload, Missing: split.Missing,
		Summary: s.describe(func(group int) (int, int) { return split.Actual[group], split.Wanted[group] }),
	})
	s.Status.FurthestOff = list[:min(len(list), podsplit.MaxFurthestOff)]
}

// describe reads like "on-demand 3/4, spot 7/6".
func (s *Summary) describe(counts func(group int) (actual, wanted int)) string {
	var parts []string
	for group, g := range s.Status.Groups {
		actual, wanted := counts(group)
		parts = append(parts, fmt.Sprintf("%s %d/%d", g.Name, actual, wanted))
	}
	return strings.Join(parts, ", ")
}

// LacksOwnRulesHint is true until a part has had one.
func (s *Summary) LacksOwnRulesHint() bool { return s.total.OwnRulesHint == "" }

// AddPart keeps the first of each kind of message.
func (s *Summary) AddPart(p Part) {
	t := &s.total
	s.tallies, t.Missing, t.Workloads = append(s.tallies, p.Tally), t.Missing+p.Missing, t.Workloads+p.Workloads
	for group, n := range p.Waiting {
		t.Waiting[group] += n
	}
	t.Overflow, t.Failure = cmp.Or(t.Overflow, p.Overflow), cmp.Or(t.Failure, p.Failure)
	t.Blocked, t.ScopeHint = cmp.Or(t.Blocked, p.Blocked), cmp.Or(t.ScopeHint, p.ScopeHint)
	t.OwnRulesHint = cmp.Or(t.OwnRulesHint, p.OwnRulesHint)
	t.Drains, t.Replacing, t.Moving = t.Drains || p.Drains, t.Replacing || p.Replacing, t.Moving || p.Moving
	t.Pending = t.Pending || p.Pending ||
		slices.ContainsFunc(s.Status.Groups, func(g podsplit.GroupStatus) bool { return g.Pending > 0 })
}
