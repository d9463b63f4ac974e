package scheduling

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
)

// A barePod is a pod as it would be without what an earlier admission added to it or to the pod
// it was copied from.
type barePod struct {
	pod         *corev1.Pod
	annotations map[string]string
	affinity    *corev1.Affinity
	tolerations []corev1.Toleration
	// removals turn the pod's affinity into the one above, and tolerationRemovals its tolerations.
	removals, tolerationRemovals patch

	added additions
	// intact means that the added affinity was all still there.
	intact  bool
	hadCost bool
}

var stampedAnnotations = []string{
	api.PolicyAnnotation, api.GroupAnnotation, api.SlotAnnotation, api.TokenAnnotation, api.AddedAnnotation,
	api.AzurePolicyAnnotation, api.AzurePreferenceAnnotation,
}

func strip(pod *corev1.Pod) barePod {
	b := barePod{pod: pod, annotations: pod.Annotations, affinity: pod.Spec.Affinity, tolerations: pod.Spec.Tolerations}
	record, stamped := pod.Annotations[api.AddedAnnotation]
	if !stamped {
		return b
	}
	// With an unreadable record nothing is known to be ours, so all of it stays the pod's own.
	if json.Unmarshal([]byte(record), &b.added) != nil || !b.added.plausible() {
		b.added = additions{}
	}

	b.annotations = maps.Clone(pod.Annotations)
	for _, key := range stampedAnnotations {
		delete(b.annotations, key)
	}
	// A cost that someone has changed since is theirs.
	if b.hadCost = b.added.Cost && b.annotations[corev1.PodDeletionCost] == costOf(int(slotOf(pod))); b.hadCost {
		delete(b.annotations, corev1.PodDeletionCost)
	}

	for _, ours := range b.added.Tolerations {
		if i := lastIndex(b.tolerations, func(t corev1.Toleration) bool { return sameToleration(t, ours) }); i >= 0 {
			b.tolerations = slices.Concat(b.tolerations[:i], b.tolerations[i+1:])
			b.tolerationRemovals.remove(index(tolerationsPath, i))
		}
	}
	if b.affinity != nil && b.affinity.NodeAffinity != nil {
		b.affinity = &corev1.Affinity{NodeAffinity: b.affinity.NodeAffinity.DeepCopy()}
		b.intact = true
		b.stripRequired(b.affinity.NodeAffinity)
		b.stripPreferred(b.affinity.NodeAffinity)
	}
	return b
}

// plausible reports whether a policy could have made these additions, which bounds the search for them.
func (a additions) plausible() bool {
	const most = maxLabels + maxExpressions
	terms := slices.Concat(a.Required, a.Preferred)
	return len(terms) <= most && len(a.Tolerations) <= podsplit.MaxTolerations && !slices.ContainsFunc(terms, func(t term) bool { return len(t) == 0 || len(t) > most })
}

func (b barePod) wishes() wishes {
	w := wishes{selector: b.pod.Spec.NodeSelector}
	if b.affinity != nil && b.affinity.NodeAffinity != nil {
		w.required = b.affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return w
}

// unplace returns the patch that leaves the bare pod.
func (b barePod) unplace() patch {
	var p patch
	p.annotate(b.pod.Annotations, b.annotations)
	return slices.Concat(p, b.removals, b.tolerationRemovals)
}

func (b *barePod) stripPreferred(affinity *corev1.NodeAffinity) {
	preferred := &affinity.PreferredDuringSchedulingIgnoredDuringExecution
	for _, ours := range b.added.Preferred {
		i := lastIndex(*preferred, func(t corev1.PreferredSchedulingTerm) bool {
			return t.Weight == preferredWeight && len(t.Preference.MatchFields) == 0 && sameTerm(t.Preference.MatchExpressions, ours)
		})
		if i < 0 {
			b.intact = false
			continue
		}
		*preferred = slices.Delete(*preferred, i, i+1)
		b.removals.remove(index(preferredPath, i))
	}
}

// stripRequired undoes multiply, and keeps whatever was added to the terms since.
func (b *barePod) stripRequired(affinity *corev1.NodeAffinity) {
	if len(b.added.Required) == 0 {
		return
	}
	required := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) == 0 || len(required.NodeSelectorTerms) > maxTerms {
		b.intact = false
		return
	}

	var kept []corev1.NodeSelectorTerm
	for _, t := range required.NodeSelectorTerms {
		which, at := findAdded(t.MatchExpressions, b.added.Required)
		if which < 0 {
			b.intact = b.intact && matchesNothing(t)
			kept = append(kept, t)
			continue
		}
		n := len(b.added.Required[which])
		t.MatchExpressions = slices.Delete(t.MatchExpressions, at, at+n)
		isCopy := which > 0 && slices.ContainsFunc(kept, func(k corev1.NodeSelectorTerm) bool {
			return sameTerm(k.MatchExpressions, t.MatchExpressions) && sameTerm(k.MatchFields, t.MatchFields)
		})
		// Earlier removals have moved this term to len(kept).
		if isCopy || matchesNothing(t) {
			b.removals.remove(index(termsPath, len(kept)))
			continue
		}
		for range n {
			b.removals.remove(index(expressionsPath(len(kept)), at))
		}
		kept = append(kept, t)
	}

	if required.NodeSelectorTerms = kept; len(kept) == 0 {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		b.removals.remove(requiredPath)
	}
}

// findAdded returns which of our terms stands in the requirements, and where, or -1. It looks
// from the end, where we append, since the pod may have asked for the same thing itself.
func findAdded(requirements term, ours []term) (which, at int) {
	for end := len(requirements); end > 0; end-- {
		for which, t := range ours {
			if at := end - len(t); at >= 0 && sameTerm(requirements[at:end], t) {
				return which, at
			}
		}
	}
	return -1, 0
}

func lastIndex[T any](items []T, match func(T) bool) int {
	for i, item := range slices.Backward(items) {
		if match(item) {
			return i
		}
	}
	return -1
}
