package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// ExplainPod goes through the policies of a pod's namespace in order, and then the groups of the one that places it.
func (l *Ledger) ExplainPod(pod *corev1.Pod) (verdicts []plan.Verdict) {
	ns, set := l.namespace(pod.Namespace), labels.Set(pod.Labels)
	switch {
	case model.Exempt(pod, model.OwnerOf(pod)):
		const why = "policies leave alone DaemonSets' and mirror pods, and those labelled " + api.IgnoreLabel
		return append(verdicts, plan.Verdictf("exemption", true, why))
	case ns == nil || ns.Policies.Empty() && l.cluster.Empty():
		return append(verdicts, plan.Verdictf("no policy", true, "its namespace has none"))
	}
	winner := ns.Policies.For(set)
	for _, p := range ns.Policies.All() {
		v := plan.Verdict{Rule: p.String(), Decides: p == winner, Why: plan.WhyNotSelected(p.Pods, set)}
		switch {
		case p.Problem != "":
			v.Why = "it is skipped: " + p.Problem
		case v.Why == "" && p.Audit:
			v.Decides, v.Why = false, "it matches, but is in audit"
		case p == winner:
			v.Why = fmt.Sprintf("it is the first that matches, at priority %d", p.Priority)
		case v.Why != "":
		case p.ClusterWide() && !winner.ClusterWide():
			v.Why = "it matches, but the namespace's own policies come first"
		case p.Priority < winner.Priority:
			v.Why = fmt.Sprintf("it matches, but its priority of %d is lower", p.Priority)
		default:
			v.Why = "it matches at the same priority, but the other wins because " + policy.WhyItWins(winner, p)
		}
		verdicts = append(verdicts, v)
	}
	for _, p := range l.cluster.All() {
		if why := plan.WhyNotSelected(p.Namespaces, ns.Labels()); why != "" {
			verdicts = append(verdicts, plan.Verdictf(p.String(), false, "it does not select the namespace: %s", why))
		}
	}
	if winner == nil || winner.Audit {
		return verdicts
	}
	winner, err := winner.WithWeights(weightsOf(pod))
	if err != nil {
		verdicts = append(verdicts, plan.Verdictf(api.WeightsAnnotation, false, "it is ignored: %v", err))
	} else if winner.Weights != "" {
		verdicts = append(verdicts, plan.Verdictf(api.WeightsAnnotation, true, "its weights are %s", winner.Weights))
	}
	return append(verdicts, ns.explainGroups(pod, winner)...)
}

func (ns *Namespace) explainGroups(pod *corev1.Pod, p *policy.Policy) (verdicts []plan.Verdict) {
	kept := model.NewPod(pod)
	sent, _ := p.SentTo(&kept)
	if kept.Token == 0 || sent == policy.NoGroup {
		verdicts = append(verdicts, plan.Verdictf("admission", false, "it was not placed by this policy as it stands: "+
			"it came before that, or while the webhook was down, or every group was full"))
	}
	original := podpatch.Strip(pod)
	if why := original.Weakened(); why != "" {
		verdicts = append(verdicts, plan.Verdictf("admission", false, "it only prefers its group, since %s", why))
	}
	actual, slot := ns.Position(&kept, p)
	allowed := ns.ledger.nodes.AllowedGroups(p, original.NodeAffinity())
	slotsGroup, rank, numbered := p.Sequence.At(slot)
	for i, g := range p.Groups {
		v := plan.Verdict{Rule: "group " + g.Name, Decides: i == actual}
		switch {
		case i == sent && numbered && slotsGroup == i:
			v.Why = fmt.Sprintf("its slot, %d, is this group's pod number %d", slot, rank+1)
		case i == sent:
			v.Why = "it was sent here, since its slot's own group could not take it"
		case i == actual:
			v.Why = "its node is in this group"
		case !allowed[i]:
			v.Why = "its own node selector or affinity rules this group out"
		case numbered:
			v.Why = fmt.Sprintf("its slot, %d, is one of %s", slot, p.GroupName(slotsGroup))
		default:
			v.Why = "it is not on a node of this group"
		}
		if i == sent && i != actual {
			v.Why += ", but it landed on " + pod.Spec.NodeName + ", outside the group"
		} else if why := ns.ledger.nodes.WhyNoNode(&g, pod); i == sent && pod.Spec.NodeName == "" && why != "" {
			v.Why += "; it waits, since the group " + why
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// ExplainFallback says that a pod was sent to its group in place of another, or is empty. Admission leaves no record
// of that on the pod, so it goes by the pod's slot and peers, which must be in the ledger.
func (l *Ledger) ExplainFallback(pod *corev1.Pod, now time.Time) string {
	ns, kept := l.namespace(pod.Namespace), model.NewPod(pod)
	if ns == nil || kept.Token == 0 || kept.Shared().Exempt {
		return ""
	}
	state, _ := ns.policyFor(labels.Set(pod.Labels), weightsOf(pod))
	if state == nil || state.FallbackAfter == nil || state.Audit {
		return ""
	}
	p := state.Policy
	sent, slot := p.SentTo(&kept)
	if actual, _ := ns.Position(&kept, p); sent == policy.NoGroup || sent != actual {
		return ""
	}
	owner, allowed := model.OwnerOf(pod), l.nodes.AllowedGroups(p, podpatch.Strip(pod).NodeAffinity())
	workload, unlisted := ns.Workload(owner), ""
	for i, g := range p.Groups {
		if i == sent || !allowed[i] || !ns.standsInFor(state, i, owner, position{sent, slot}) {
			continue
		}
		mark, listed := p.Mark(ns.name, workload, i)
		if !listed {
			unlisted = cmp.Or(unlisted, g.Name)
			continue
		}
		until, tense := mark.Until.UTC(), "is"
		if !now.Before(until) {
			tense = "was"
		}
		return fmt.Sprintf("It was sent to group %s through fallback: group %s %s unavailable to %s until %s.",
			p.GroupName(sent), g.Name, tense, workload, until.Format(time.RFC3339))
	}
	return plan.ReasonIf(unlisted != "", fmt.Sprintf(
		"It is in group %s in place of group %s, probably through a fallback that has ended.",
		p.GroupName(sent), unlisted))
}

// standsInFor reports whether the pod at this position, which is in another group, is one that this group lacks.
func (ns *Namespace) standsInFor(p *policyState, group int, owner model.Owner, at position) bool {
	if list := p.Groups[group].FallbackTo; list != nil || owner.Class == model.StatefulSet {
		return p.GroupAt(at.slot) == group && (list == nil || slices.Contains(list, at.group))
	}
	peers, size := ns.peersOf(p, owner), 0
	for i := range p.Groups {
		size += peers.in(i)
	}
	// While lost pods are being replaced, the others are not yet too many.
	replicas, _ := ns.Replicas(owner)
	size = max(size, replicas)
	// The first size slots are the right split. The group lacks one of them, and the pod has none.
	next, exists := p.Sequence.Slot(group, peers.in(group))
	return exists && next < size && at.slot >= size
}

// ExplainNode says which group of each policy a node is in.
func (l *Ledger) ExplainNode(node *metav1.ObjectMeta) (verdicts []plan.Verdict) {
	for _, p := range Policies(l) {
		if p.Problem != "" {
			continue
		}
		for _, g := range p.Groups {
			selected := "its labels meet " + cmp.Or(g.Selector.String(), "the empty selector")
			verdicts = append(verdicts, plan.Verdictf(p.String()+", group "+g.Name, g.Contains(node.Labels), "%s%s",
				cmp.Or(plan.WhyNotSelected(g.Selector, node.Labels), selected),
				plan.ReasonIf(g.Outside, "; this group is the nodes outside that selector")))
		}
	}
	return verdicts
}
