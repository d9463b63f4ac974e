package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const (
	// maxTerms limits a pod's required node affinity, after multiplying. The scheduler tries
	// each term on each node.
	maxTerms = 64
	// maxPodSize keeps a patched pod well within what etcd stores, which is 1.5 MiB.
	maxPodSize = 1 << 20
	// preferredWeight is the highest that Kubernetes allows.
	preferredWeight = 100
	// usualOperations are our annotations, an affinity and a toleration.
	usualOperations = 8
)

// A stamp is a decision, as it is written on a pod.
type stamp struct {
	policy   string
	group    *group
	slot     int
	token    token
	required bool
	// cost asks for a deletion cost, unless the pod has one of its own.
	cost bool
}

// additions is the JSON in api.AddedAnnotation. Running pods hold it, so it can only gain fields.
type additions struct {
	Required    []term              `json:"required,omitempty"`
	Preferred   []term              `json:"preferred,omitempty"`
	Cost        bool                `json:"cost,omitempty"`
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// costOf makes a shrinking ReplicaSet remove the highest slots first, which leaves a prefix.
func costOf(slot int) string { return strconv.Itoa(-slot) }

// place returns the encoded patch that follows start and puts the stamp on a pod of that size.
// A patch that makes a pod invalid would reject it, so every limit is checked here.
func (b barePod) place(s stamp, start patch, size int) ([]byte, error) {
	var added additions
	if s.required {
		added.Required = s.group.required
	} else {
		added.Preferred = s.group.preferred
	}
	for _, t := range s.group.tolerations {
		if !slices.ContainsFunc(b.tolerations, func(own corev1.Toleration) bool { return sameToleration(own, t) }) {
			added.Tolerations = append(added.Tolerations, t)
		}
	}

	annotations := map[string]string{}
	maps.Copy(annotations, b.annotations)
	maps.Copy(annotations, s.group.annotations)
	annotations[api.PolicyAnnotation] = s.policy
	annotations[api.GroupAnnotation] = s.group.name
	annotations[api.SlotAnnotation] = strconv.Itoa(s.slot)
	if s.token != 0 {
		annotations[api.TokenAnnotation] = s.token.String()
	}
	if _, own := annotations[corev1.PodDeletionCost]; s.cost && !own {
		annotations[corev1.PodDeletionCost], added.Cost = costOf(s.slot), true
	}
	annotations[api.AddedAnnotation] = string(mustEncode(added))
	if err := validation.ValidateAnnotationsSize(annotations); err != nil {
		return nil, fmt.Errorf("with ours, %w", err)
	}

	p := append(make(patch, 0, len(start)+usualOperations), start...)
	p.annotate(b.pod.Annotations, annotations)
	if !b.intact || !added.sameAffinity(b.added) {
		copied, err := b.checkTerms(added.Required)
		if err != nil {
			return nil, err
		}
		size += copied
		p = append(p, b.removals...)
		p.addAffinity(b.affinity, added)
	}
	if len(b.tolerationRemovals) != len(added.Tolerations) || !slices.EqualFunc(added.Tolerations, b.added.Tolerations, sameToleration) {
		if p = append(p, b.tolerationRemovals...); len(added.Tolerations) > 0 {
			appendAll(&p, tolerationsPath, len(b.tolerations), added.Tolerations)
		}
	}
	encoded := p.encode()
	if size += len(encoded); size > maxPodSize {
		return nil, fmt.Errorf("the pod would have about %d bytes; the limit is %d", size, maxPodSize)
	}
	return encoded, nil
}

func sameToleration(a, b corev1.Toleration) bool {
	return a.MatchToleration(&b) && ptr.Equal(a.TolerationSeconds, b.TolerationSeconds)
}

func (a additions) sameAffinity(b additions) bool {
	return slices.EqualFunc(a.Required, b.Required, sameTerm) && slices.EqualFunc(a.Preferred, b.Preferred, sameTerm)
}

// checkTerms applies the limit on terms, and returns how many bytes the copies of the pod's own will take.
func (b barePod) checkTerms(ours []term) (int, error) {
	required := b.wishes().required
	if required == nil || len(ours) < 2 {
		return 0, nil
	}
	own := required.NodeSelectorTerms
	if n := len(own) * len(ours); n > maxTerms {
		return 0, fmt.Errorf("the pod's %d node affinity terms times the group's %d make %d; the limit is %d", len(own), len(ours), n, maxTerms)
	}
	return len(mustEncode(own)) * (len(ours) - 1), nil
}

func (p *patch) addAffinity(affinity *corev1.Affinity, added additions) {
	var fresh corev1.NodeAffinity
	if len(added.Required) > 0 {
		fresh.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{}
	}
	for _, t := range added.Required {
		terms := &fresh.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		*terms = append(*terms, corev1.NodeSelectorTerm{MatchExpressions: t})
	}
	for _, t := range added.Preferred {
		fresh.PreferredDuringSchedulingIgnoredDuringExecution = append(fresh.PreferredDuringSchedulingIgnoredDuringExecution,
			corev1.PreferredSchedulingTerm{Weight: preferredWeight, Preference: corev1.NodeSelectorTerm{MatchExpressions: t}})
	}

	switch {
	case len(added.Required)+len(added.Preferred) == 0:
	case affinity == nil:
		p.add(affinityPath, corev1.Affinity{NodeAffinity: &fresh})
	case affinity.NodeAffinity == nil:
		p.add(nodeAffinityPath, fresh)
	case len(added.Preferred) > 0:
		appendAll(p, preferredPath, len(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution),
			fresh.PreferredDuringSchedulingIgnoredDuringExecution)
	case affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil:
		p.add(requiredPath, fresh.RequiredDuringSchedulingIgnoredDuringExecution)
	default:
		p.multiply(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, added.Required)
	}
}

// multiply ANDs two ORs: each of the pod's terms gets our first in place, and a copy for each further one.
func (p *patch) multiply(own []corev1.NodeSelectorTerm, ours []term) {
	next := len(own)
	for i, t := range own {
		if matchesNothing(t) {
			continue
		}
		for _, further := range ours[1:] {
			p.copy(index(termsPath, i), termsPath+"/-")
			appendAll(p, expressionsPath(next), len(t.MatchExpressions), further)
			next++
		}
		appendAll(p, expressionsPath(i), len(t.MatchExpressions), ours[0])
	}
}
