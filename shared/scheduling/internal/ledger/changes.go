package ledger

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
)

// This file decides how far a group may change a pod.

// A podSelector is a controller's, as protobuf. That is small and comparable, and is seldom read.
type podSelector string

func newPodSelector(selector *metav1.LabelSelector) podSelector {
	if selector == nil {
		return ""
	}
	text, _ := selector.Marshal() // It has only strings.
	return podSelector(text)
}

// tellsApart is for two sets of labels that differ only in that key.
func (s podSelector) tellsApart(key string, a, b labels.Set) bool {
	if !strings.Contains(string(s), key) {
		return false
	}
	var decoded metav1.LabelSelector
	if decoded.Unmarshal([]byte(s)) != nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(&decoded)
	return err != nil || selector.Matches(a) != selector.Matches(b)
}

// controllerSelector returns that of the pod's controller, if we watch its kind and have seen it.
func (a *admission) controllerSelector() (selector podSelector, known, awaited bool) {
	if rs := a.ns.replicaSet(a.owner); rs != nil {
		return rs.selector, true, false
	}
	if set := a.ns.statefulSet(a.owner); set != nil {
		return set.selector, true, false
	}
	j, awaited := a.job()
	if j != nil {
		return j.selector, true, false
	}
	ours := a.owner.Class == model.ReplicaSet || a.owner.Class == model.StatefulSet
	return "", false, awaited || ours && a.owner.Watched
}

// whyControllerChanges says how adding or removing one label could change who controls the pod, or is empty.
// A controller that loses a new pod asks for another, without end. One that gains a pod deletes a pod.
func (a *admission) whyControllerChanges(key string, before, after labels.Set) string {
	if a.owner.Class != model.NoOwner {
		switch selector, known, _ := a.controllerSelector(); {
		case !known:
			return "the selector of its " + a.owner.Kind + " is not known"
		case selector.tellsApart(key, before, after):
			return "its " + a.owner.Kind + " would no longer select it"
		}
		return ""
	}
	if a.ns == nil {
		return ""
	}
	for _, kind := range []model.Kind{model.ReplicaSets, model.StatefulSets, model.Jobs} {
		for _, fact := range a.ns.facts[kind] {
			if selectorOf(fact).tellsApart(key, before, after) {
				return "that would change which controller selects it"
			}
		}
	}
	return ""
}

func selectorOf(fact model.Fact) podSelector {
	switch f := fact.(type) {
	case *replicaSet:
		return f.selector
	case *statefulSet:
		return f.selector
	case *job:
		return f.selector
	}
	return ""
}

func (a *admission) awaitsController() bool {
	_, _, awaited := a.controllerSelector()
	return awaited && a.mayWait(shortWatchTimeout)
}

func (a *admission) readContainers() {
	if a.Containers != nil {
		a.Containers.CopyTo(&a.Pod.Spec)
		a.Containers = nil
	}
}

// strip finds the original pod. A label that a copy got from a group is its own if its controller selects by it.
// It returns false if the call should wait to see that controller.
func (a *admission) strip() bool {
	if _, placed := a.Pod.Annotations[api.AddedAnnotation]; placed {
		a.readContainers()
	}
	a.original = podpatch.Strip(a.Pod)
	if len(a.original.Labels) == len(a.Pod.Labels) {
		return true
	}
	if a.awaitsController() {
		return false
	}
	own := labels.Set(a.Pod.Labels)
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if a.original.Labels.Has(key) {
			continue
		}
		rest := maps.Clone(own)
		if delete(rest, key); a.whyControllerChanges(key, own, rest) == "" {
			own = rest
		}
	}
	a.original.Labels = own
	return true
}

// allowChanges completes a placement in a group that changes its pods. It may return errBehind.
func (a *admission) allowChanges(placement *podpatch.Placement) error {
	g := &placement.Policy.Groups[placement.Group]
	if g.Pod == nil {
		return nil
	}
	if len(g.Pod.Labels) > 0 && a.awaitsController() {
		return errBehind
	}
	a.readContainers()
	// A dry run leaves no reservation, and no token.
	reinvoked := a.earlier != nil || a.DryRun && model.TokenOf(a.Pod) == 0
	placement.Changes = podpatch.Changes{Labels: labels.Set{}, LimitRanges: a.ns.LimitRanges(), Reinvoked: reinvoked}
	all := a.original.Labels
	for _, key := range slices.Sorted(maps.Keys(g.Pod.Labels)) {
		if all.Has(key) {
			continue
		}
		next := labels.Merge(all, labels.Set{key: string(g.Pod.Labels[key])})
		why := a.whyControllerChanges(key, all, next)
		// The pod would be counted under one policy and its successor placed by another.
		if a.ns.Policies.For(next) != a.ns.Policies.For(all) {
			why = "that would change which policy matches it"
		}
		if why != "" {
			a.warnf("this pod does not get the label %s of group %q, since %s", key, g.Name, why)
			continue
		}
		all, placement.Changes.Labels[key] = next, next[key]
	}
	return nil
}

// keepsPolicy is false for a pod that a policy matches only by a label that it got from a group. Its successor would be
// placed by another policy.
func (ns *Namespace) keepsPolicy(pod *corev1.Pod) bool {
	return ns.Policies.For(labels.Set(pod.Labels)) == ns.Policies.For(podpatch.Strip(pod).Labels)
}
