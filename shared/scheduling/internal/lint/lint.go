// Package lint finds mistakes in policies, and the workloads that they would not suit. `evenkeel lint`, the warnings
// at `kubectl apply` and a policy's audit all ask it. It judges nodes by the same counts as admission does.
package lint

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/disruption"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// Severity says how sure it is that a finding is a mistake.
type Severity string

// The severities.
const (
	// Error is for a policy, or a part of one, that cannot be used.
	Error Severity = "error"
	// Warning is for a policy that would not do what it says, or would harm a workload.
	Warning Severity = "warning"
	// Note is for what may well be meant.
	Note Severity = "note"
)

// Evictions says whether the chart lets the placement job evict pods.
type Evictions int

// What is known of the chart.
const (
	EvictionsUnknown Evictions = iota
	EvictionsAllowed
	EvictionsRefused
)

// A Finding is about one policy.
type Finding struct {
	plan.Finding
	Severity Severity
}

// A Result has each policy's findings together, with those about single workloads last.
type Result struct {
	Policies int
	Findings []Finding
	// Skipped says which checks had nothing to go by.
	Skipped []string
}

// An Input is the policies to check, and what is known of their cluster. Add a controller before what it controls.
type Input struct {
	// Live says that it is all of a cluster, so that what it lacks does not exist.
	Live      bool
	Evictions Evictions
	// Serves says whether the chart's values let a namespace's pods be placed. Nil means all.
	Serves func(namespace string) bool
	// Stop, if not nil, is asked between workloads whether to give up.
	Stop func() bool

	policies []subject
	// others are not checked, but may place the same pods.
	others     []*policy.Policy
	allNodes   []*model.Node
	namespaces map[string]labels.Set
	workloads  map[string][]model.Workload
	// controllers marks those that have been added. byPods has the index of each workload known only by its pods.
	controllers map[controller]bool
	byPods      map[controller]int
}

// A subject is a policy to check.
type subject struct {
	*policy.Policy
	ignored []string
}

// AddPolicy takes one of any of the three kinds.
func (in *Input) AddPolicy(object *unstructured.Unstructured) {
	compile := policy.FromPodSplit
	switch object.GetKind() {
	case "ClusterPodSplit":
		compile = policy.FromClusterPodSplit
	case "PlacementPolicy":
		compile = policy.FromPlacementPolicy
	}
	ignored := strings.Fields(strings.ReplaceAll(object.GetAnnotations()[api.LintIgnoreAnnotation], ",", " "))
	p := compile(object)
	if p.Problem == "" && p.Kind != model.Policies {
		p.Problem = refusedBySchema(object)
	}
	in.policies = append(in.policies, subject{p, ignored})
}

// A linter holds what all policies share during one Lint.
type linter struct {
	*Input
	*checker
	Result
	// acting has the valid policies that are not in audit, by namespace, with the cluster's under "".
	acting map[string][]*policy.Policy
}

// A policyLinter works on one policy, as it would be if it acted.
type policyLinter struct {
	*linter
	*policy.Policy
	ignored []string
	groups  *groupNodes
}

// Lint checks the policies. Call it once.
func (in *Input) Lint() Result {
	l := &linter{Input: in, checker: newChecker(slices.Values(in.allNodes)), acting: map[string][]*policy.Policy{}}
	l.Policies = len(in.policies)
	in.sortWorkloads()
	slices.SortFunc(in.policies, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	all := slices.Clone(in.others)
	for _, s := range in.policies {
		all = append(all, s.Policy)
	}
	for _, p := range all {
		if p.Problem == "" && !p.Audit {
			l.acting[p.Namespace] = append(l.acting[p.Namespace], p)
		}
	}
	for _, s := range in.policies {
		(&policyLinter{linter: l, Policy: s.Acting(), ignored: s.ignored}).check()
	}
	return l.Result
}

func (l *policyLinter) check() {
	if l.Problem != "" {
		l.reportf(Error, "InvalidPolicy", "%s", l.Problem)
		return
	}
	if l.WindowProblem != "" {
		l.reportf(Error, "InvalidWindow", "%s", l.WindowProblem)
	}
	if len(l.nodes) == 0 {
		l.skip("there is no node, so node labels, taints, zones and the size of groups are not checked")
	}
	l.groups = l.nodesOf(l.Policy)
	l.checkChart()
	l.checkPinning()
	l.checkGroups()
	l.checkPrecedence()
	l.checkPods()
}

func (l *policyLinter) checkChart() {
	asked := slices.DeleteFunc([]string{
		plan.ReasonIf(l.FallbackAfter != nil, "fallbackAfter"), plan.ReasonIf(l.Rebalance, "rebalance"),
		plan.ReasonIf(l.ReplaceOnDrain, "replaceOnDrain"),
	}, func(field string) bool { return field == "" })
	switch {
	case len(asked) == 0:
	case l.Evictions == EvictionsUnknown:
		l.skip("the chart's settings are not known, so it is not checked that they allow fallback and rebalancing")
	case l.Evictions == EvictionsRefused:
		l.reportf(Warning, "EvictionsNotAllowed", "no pod is evicted for %s: that needs the chart's "+
			"jobs.placement.allowEvictions, with the job enabled and not in dryRun", strings.Join(asked, " or "))
	}
}

// checkPinning finds a group whose own annotations keep its pods from ever being moved out of it.
func (l *policyLinter) checkPinning() {
	for _, g := range l.Groups {
		if g.Pod == nil || !l.Rebalance {
			continue
		}
		annotations := map[string]string{}
		for key, value := range g.Pod.Annotations {
			annotations[key] = string(value)
		}
		if disruption.PinsForEver(annotations) {
			l.reportf(Warning, "GroupPinsPods",
				"group %s marks its pods as not to be evicted, so rebalancing never moves one out of it", g.Name)
		}
	}
}

// checkPrecedence goes by the selectors alone, since a default that no pod needs today is no mistake.
func (l *policyLinter) checkPrecedence() {
	var first *policy.Policy
	for _, other := range l.acting[l.Namespace] {
		if other.Key != l.Key && policy.Beats(other, l.Policy) && implies(l.Pods, other.Pods) &&
			(!l.ClusterWide() || implies(l.Namespaces, other.Namespaces)) &&
			(first == nil || policy.Beats(other, first)) {
			first = other
		}
	}
	if first != nil {
		l.reportf(Warning, "AlwaysBeaten", "%s matches every pod that this policy does, and wins because %s",
			first, policy.WhyItWins(first, l.Policy))
	}
}

func (l *policyLinter) reportf(severity Severity, reason, format string, args ...any) {
	if severity == Error || !slices.Contains(l.ignored, reason) {
		l.Findings = append(l.Findings, Finding{plan.Findingf(l.Object, reason, format, args...), severity})
	}
}

func (l *linter) skip(why string) {
	if !slices.Contains(l.Skipped, why) {
		l.Skipped = append(l.Skipped, why)
	}
}

// describe reads like "Deployment shop/web".
func describe(w *model.Workload) string {
	kind, name, named := strings.Cut(w.Name, "/")
	if !named {
		return "a pod with no controller in " + w.Namespace
	}
	return kind + " " + w.Namespace + "/" + name
}

func (in *Input) labelsOf(namespace string) labels.Set {
	return labels.Merge(in.namespaces[namespace], labels.Set{corev1.LabelMetadataName: namespace})
}

func (in *Input) serves(namespace string) bool {
	return !model.Ignored(in.namespaces[namespace]) && (in.Serves == nil || in.Serves(namespace))
}

// covers reports whether a policy is for the pods of a namespace.
func (in *Input) covers(p *policy.Policy, namespace string) bool {
	if !p.ClusterWide() {
		return p.Namespace == namespace
	}
	return p.Namespaces.Matches(in.labelsOf(namespace))
}
