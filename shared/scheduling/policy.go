package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
)

// A policy is what every policy kind compiles to. Nothing that uses one knows the kind.
type policy struct {
	kind       Kind
	object     corev1.ObjectReference
	generation int64
	// problem says why the policy is skipped. Of the fields below, only pods is then set.
	problem string

	pods     labels.Selector
	priority int32
	required bool
	groups   []group
	sequence sequence
	// perWorkload counts the pods of each controller on their own.
	perWorkload bool
	// fallbackAfter is nil for never. unavailable has until when a workload passes over a group.
	fallbackAfter *time.Duration
	unavailable   map[fallbackKey]time.Time
	// rebalance and status are for the placement job. The ledger does not follow changes to them.
	rebalance bool
	status    podsplit.Status

	tallies map[tallyKey]*tally
	// tiesTold keeps a tie from being reported for every pod.
	tiesTold map[corev1.ObjectReference]bool
}

// compilePolicy reads a stored object of either kind, which may hold anything.
func compilePolicy[T any](kind Kind, object *unstructured.Unstructured, compile func(*policy, *T) field.ErrorList) *policy {
	p := &policy{
		kind: kind,
		object: corev1.ObjectReference{
			APIVersion: object.GetAPIVersion(),
			Kind:       object.GetKind(),
			Namespace:  object.GetNamespace(),
			Name:       object.GetName(),
			UID:        object.GetUID(),
		},
		generation: object.GetGeneration(),
		// Until its selector is read, it may have been meant for any pod.
		pods: labels.Everything(),
	}

	// Through JSON, since the unstructured converter wraps numbers that are too large.
	var typed T
	text, err := object.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &typed)
	}
	if err != nil {
		p.problem = err.Error()
		return p
	}
	p.problem = describe(compile(p, &typed))
	return p
}

func (p *policy) name() string { return p.object.Name }

func (p *policy) String() string {
	return fmt.Sprintf("%s %s/%s", p.object.Kind, p.object.Namespace, p.object.Name)
}

// groupNamed returns the group's index, or -1.
func (p *policy) groupNamed(name string) int {
	return slices.IndexFunc(p.groups, func(g group) bool { return g.name == name })
}

func (p *policy) key() key { return key{p.kind, p.object.Namespace, p.object.Name} }

func (p *policy) same(other Fact) bool {
	o, ok := other.(*policy)
	return ok && p.object.UID != "" && p.object.UID == o.object.UID && p.generation == o.generation && maps.EqualFunc(p.unavailable, o.unavailable, time.Time.Equal)
}

func (p *policy) enter(l *Ledger) {
	ns := l.namespace(p.object.Namespace)
	if p.problem != "" {
		ns.broken = insertPolicy(ns.broken, p)
		l.notices = append(l.notices, Notice{p.object, "InvalidPolicy", "The policy is skipped: " + p.problem})
		return
	}
	ns.policies = insertPolicy(ns.policies, p)
	ns.index.add(p)
	l.stale[ns] = true
}

func (p *policy) leave(l *Ledger) {
	ns := l.namespace(p.object.Namespace)
	ns.broken = without(ns.broken, p)
	ns.policies = without(ns.policies, p)
	if p.problem == "" {
		ns.index.remove(p)
		l.stale[ns] = true
	}
}

// insertPolicy keeps policies in order of precedence.
func insertPolicy(policies []*policy, p *policy) []*policy {
	i, _ := slices.BinarySearchFunc(policies, p, byPrecedence)
	return slices.Insert(policies, i, p)
}

func byPrecedence(a, b *policy) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), trueFirst(a.required, b.required), cmp.Compare(a.name(), b.name()), cmp.Compare(a.kind, b.kind))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// policyFor returns the policy that places a pod with these labels, or nil.
func (ns *namespace) policyFor(podLabels labels.Labels) (first *policy) {
	for p := range ns.index.matching(podLabels) {
		if first == nil || byPrecedence(p, first) < 0 {
			first = p
		}
	}
	return first
}

// maxSkippedWarnings keeps a namespace of broken policies from flooding each answer.
const maxSkippedWarnings = 3

// skipped returns a warning for each broken policy that may have been meant for the pod.
func (ns *namespace) skipped(podLabels labels.Labels) []string {
	var warnings []string
	for _, p := range ns.broken {
		if len(warnings) < maxSkippedWarnings && p.pods.Matches(podLabels) {
			warnings = append(warnings, fmt.Sprintf("%s is skipped: %s", p, p.problem))
		}
	}
	return warnings
}

// newTies returns a notice for each policy that loses the pod to a winner of equal priority,
// the first time that it does.
func (ns *namespace) newTies(winner *policy, podLabels labels.Labels) []Notice {
	var notices []Notice
	for _, p := range slices.SortedFunc(ns.index.matching(podLabels), byPrecedence) {
		if p == winner || p.priority != winner.priority || p.tiesTold[winner.object] {
			continue
		}
		if p.tiesTold == nil {
			p.tiesTold = map[corev1.ObjectReference]bool{}
		}
		p.tiesTold[winner.object] = true
		notices = append(notices, Notice{p.object, "PolicyTie",
			fmt.Sprintf("%s matches the same pods with the same weight (%d), and places them because %s", winner, p.priority, whyItWins(winner, p))})
	}
	return notices
}

// whyItWins is for two of equal priority.
func whyItWins(winner, loser *policy) string {
	switch {
	case winner.required != loser.required:
		return "it is strict"
	case winner.name() == loser.name():
		return "its kind comes first"
	}
	return "its name comes first"
}
