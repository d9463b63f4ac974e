// Package podpatch writes a placement on a pod as a JSON Patch, and takes an earlier one out again. A patch that made a
// pod invalid would reject it whatever the webhook's failure policy, so every limit is checked here.
package podpatch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

const (
	// maxTerms limits a pod's required node affinity, after multiplying. The scheduler tries each term on each node.
	maxTerms = 64
	// maxPodSize keeps a patched pod well within what etcd stores, which is 1.5 MiB.
	maxPodSize = 1 << 20
	// maxReason limits Weakened. A pod's author can write the record, and a status quotes it.
	maxReason = 200
	// preferredWeight is the highest that Kubernetes allows.
	preferredWeight = 100

	tolerationsPath  = "/spec/tolerations"
	affinityPath     = "/spec/affinity"
	nodeAffinityPath = affinityPath + "/nodeAffinity"
	requiredPath     = nodeAffinityPath + "/requiredDuringSchedulingIgnoredDuringExecution"
	termsPath        = requiredPath + "/nodeSelectorTerms"
	preferredPath    = nodeAffinityPath + "/preferredDuringSchedulingIgnoredDuringExecution"
)

func expressionsPath(term int) string { return plan.Index(termsPath, term) + "/matchExpressions" }

// A Placement is a decision, as it is written on a pod.
type Placement struct {
	Policy *policy.Policy
	// Group may be policy.NoGroup only in Renumber.
	Group, Slot int
	Token       model.Token
	// Required asks for required node affinity, and not preferred.
	Required bool
	// Weakened says why the affinity is preferred although the policy asks for required. Renumber ignores it.
	Weakened string
	// Prefer is for a pod with required affinity, and says which of the group's nodes it should try first.
	Prefer model.Term
	// Ignored are the changes to the pod's spread constraints.
	Ignored []Ignored
	// WithoutTolerations leaves out the group's.
	WithoutTolerations bool
	// Evictable is for the pod of a Job that does not count its eviction as a failure.
	Evictable bool
	// Cost asks for a deletion cost, unless the pod has one of its own.
	Cost bool
	// Changes is for a group that changes its pods. Renumber ignores it.
	Changes Changes
}

// additions is the JSON in api.AddedAnnotation. Running pods hold it, so it can only gain fields.
type additions struct {
	Required    []model.Term        `json:"required,omitempty"`
	Preferred   []model.Term        `json:"preferred,omitempty"`
	Cost        bool                `json:"cost,omitempty"`
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	Weakened    string              `json:"weakened,omitempty"`
	Ignored     []Ignored           `json:"ignored,omitempty"`
	Evictable   bool                `json:"evictable,omitempty"`
	changes
}

// costOf makes a shrinking ReplicaSet remove the highest slots first, so that the pods left hold the first slots.
func costOf(slot int) string { return strconv.Itoa(-slot) }

// annotations returns the pod's own, with those that record the placement and what was added for it.
func (o Original) annotations(p Placement, added additions) map[string]string {
	all := map[string]string{}
	maps.Copy(all, o.ownAnnotations)
	all[api.PolicyAnnotation], all[api.SlotAnnotation] = p.Policy.Name, strconv.Itoa(p.Slot)
	if p.Group != policy.NoGroup {
		all[api.GroupAnnotation] = p.Policy.Groups[p.Group].Name
		maps.Copy(all, p.Policy.Groups[p.Group].Annotations)
	}
	if p.Token != 0 {
		all[api.TokenAnnotation] = p.Token.String()
	}
	_, ownCost := all[corev1.PodDeletionCost]
	if added.Cost = p.Cost && !ownCost; added.Cost {
		all[corev1.PodDeletionCost] = costOf(p.Slot)
	}
	all[api.AddedAnnotation] = string(plan.Encode(added))
	return all
}

// CheckSize comes before any work or memory is spent on a pod of so many bytes. Validation has not run yet.
func (o Original) CheckSize(size int) error {
	if size > maxPodSize {
		return fmt.Errorf("the pod has %d bytes; the limit is %d", size, maxPodSize)
	}
	if n := len(o.requiredTerms()); n > maxTerms {
		return fmt.Errorf("the pod's required node affinity has %d terms; the limit is %d", n, maxTerms)
	}
	return nil
}

// Place returns the patch that does what start does, and then places a pod of so many bytes.
func (o Original) Place(p Placement, start plan.Patch, size int) ([]byte, error) {
	group := &p.Policy.Groups[p.Group]
	added := additions{Preferred: group.Preferred, Weakened: p.Weakened[:min(len(p.Weakened), maxReason)]}
	if p.Required {
		added = additions{Required: group.Required, Evictable: p.Evictable}
	}
	if added.Ignored = p.Ignored; len(p.Prefer) > 0 {
		added.Preferred = []model.Term{p.Prefer}
	}
	for _, t := range group.Tolerations {
		has := slices.ContainsFunc(o.Tolerations, func(own corev1.Toleration) bool { return sameToleration(own, t) })
		if !has && !p.WithoutTolerations {
			added.Tolerations = append(added.Tolerations, t)
		}
	}
	// This is enough for our annotations, an affinity, a toleration and a spread constraint.
	patch := append(make(plan.Patch, 0, len(start)+len(group.Annotations)+9), start...)
	added.changes = o.change(&patch, group.Pod, p.Changes)
	annotations := o.annotations(p, added)
	maps.Copy(annotations, added.Annotations)
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil {
		return nil, fmt.Errorf("with ours, %w", err)
	}
	patch.Annotate(o.pod.Annotations, annotations)
	if !o.intact || !slices.EqualFunc(added.Required, o.added.Required, sameTerm) ||
		!slices.EqualFunc(added.Preferred, o.added.Preferred, sameTerm) {
		if own, ours := o.requiredTerms(), len(added.Required); len(own) > 0 && ours > 1 {
			if len(own)*ours > maxTerms {
				return nil, fmt.Errorf("the pod's %d node affinity terms times the group's %d make %d; the limit is %d",
					len(own), ours, len(own)*ours, maxTerms)
			}
			// The API server makes the copies, so the patch's length leaves them out.
			size += len(plan.Encode(own)) * (ours - 1)
		}
		patch = append(patch, o.affinityRemovals...)
		addAffinity(&patch, o.affinity, added)
	}
	if len(o.tolerationRemovals) != len(added.Tolerations) ||
		!slices.EqualFunc(added.Tolerations, o.added.Tolerations, sameToleration) {
		if patch = append(patch, o.tolerationRemovals...); len(added.Tolerations) > 0 {
			plan.Append(&patch, tolerationsPath, len(o.Tolerations), added.Tolerations)
		}
	}
	o.patchSpread(&patch, added.Ignored)
	encoded := patch.JSON()
	if size += len(encoded); size > maxPodSize {
		return nil, fmt.Errorf("the pod would have about %d bytes; the limit is %d", size, maxPodSize)
	}
	return encoded, nil
}

// Renumber returns the patch that gives a running pod another group or slot. Its spec cannot change, so what
// admission added stays, with our record of that.
func Renumber(pod *model.PodInfo, p Placement) []byte {
	o := Strip(pod.Object())
	p.Cost = o.HadCost || pod.Owner().UsesDeletionCost()
	before, after := o.pod.Annotations, o.annotations(p, o.added)
	for key := range o.added.Annotations {
		if value, has := before[key]; has && !slices.Contains(ourAnnotations, key) && key != corev1.PodDeletionCost {
			after[key] = value
		}
	}
	if p.Group == policy.NoGroup {
		delete(after, api.GroupAnnotation)
	}
	for _, key := range []string{api.AzurePolicyAnnotation, api.AzurePreferenceAnnotation} {
		if p.Group == policy.NoGroup || p.Policy.Groups[p.Group].Annotations[key] == "" {
			delete(after, key)
		}
	}
	// A PodInfo keeps only some annotations. A placeholder stands for the rest, or the patch would replace them all.
	if len(before) == 0 && pod.HasAnnotations {
		before[""], after[""] = "", ""
	}
	patch := plan.PatchFor(pod.UID)
	patch.TestAnnotations(before, api.SlotAnnotation, api.AddedAnnotation, corev1.PodDeletionCost)
	patch.Annotate(before, after)
	return patch.JSON()
}

func sameTerm(a, b model.Term) bool { return slices.EqualFunc(a, b, model.SameRequirement) }

func sameToleration(a, b corev1.Toleration) bool {
	return a.MatchToleration(&b) && ptr.Equal(a.TolerationSeconds, b.TolerationSeconds)
}

func addAffinity(patch *plan.Patch, own *corev1.Affinity, added additions) {
	var ours corev1.NodeAffinity
	required := &ours.RequiredDuringSchedulingIgnoredDuringExecution
	preferred := &ours.PreferredDuringSchedulingIgnoredDuringExecution
	if len(added.Required) > 0 {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, len(added.Required))}
	}
	for i, t := range added.Required {
		(*required).NodeSelectorTerms[i].MatchExpressions = t
	}
	for _, t := range added.Preferred {
		term := corev1.NodeSelectorTerm{MatchExpressions: t}
		*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: preferredWeight, Preference: term})
	}

	switch {
	case len(added.Required)+len(added.Preferred) == 0:
	case own == nil:
		patch.Add(affinityPath, corev1.Affinity{NodeAffinity: &ours})
	case own.NodeAffinity == nil:
		patch.Add(nodeAffinityPath, ours)
	default:
		if len(added.Preferred) > 0 {
			length := len(own.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
			plan.Append(patch, preferredPath, length, *preferred)
		}
		switch ownRequired := own.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; {
		case len(added.Required) == 0:
		case ownRequired == nil:
			patch.Add(requiredPath, *required)
		default:
			multiply(patch, ownRequired, added.Required)
		}
	}
}

// multiply ANDs two ORs: each of the pod's terms gets our first in place, and a copy for each further one.
func multiply(patch *plan.Patch, own *corev1.NodeSelector, ours []model.Term) {
	next := len(own.NodeSelectorTerms)
	for i, t := range own.NodeSelectorTerms {
		if model.MatchesNothing(t) {
			continue
		}
		for _, further := range ours[1:] {
			patch.Copy(plan.Index(termsPath, i), termsPath+"/-")
			plan.Append(patch, expressionsPath(next), len(t.MatchExpressions), further)
			next++
		}
		plan.Append(patch, expressionsPath(i), len(t.MatchExpressions), ours[0])
	}
}
