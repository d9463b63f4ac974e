package scheduling

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const noSlot = -1

// traits are what the pods of a workload have in common. They are interned, which is most of
// what keeps the ledger small.
type traits struct {
	namespace string
	labels    labelText
	owner     owner
	// policy and group say where the pod was sent, if it was.
	policy, group string
	// live is false once a pod is terminating or finished.
	live bool
	// peer is false for pods that policies leave alone, and for StatefulSets', which go by ordinal.
	peer bool
}

type podFact struct {
	name    string
	traits  unique.Handle[traits]
	node    unique.Handle[string]
	token   token
	slot    int32
	counted mark
}

// PodFact keeps what the ledger needs of a pod. Any pod's labels are kept, since a policy may
// come to match it later.
// The webhook decodes only the fields read here: see cluster.LeanPods.
func PodFact(pod *corev1.Pod) Fact {
	owner := ownerOf(pod)
	return &podFact{
		name: pod.Name,
		traits: unique.Make(traits{
			namespace: pod.Namespace,
			labels:    newLabelText(pod.Labels),
			owner:     owner,
			policy:    pod.Annotations[api.PolicyAnnotation],
			group:     pod.Annotations[api.GroupAnnotation],
			live:      pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed,
			peer:      !exempt(pod, owner) && owner.kind != statefulSetOwner,
		}),
		node:  unique.Make(pod.Spec.NodeName),
		token: tokenOf(pod),
		slot:  slotOf(pod),
	}
}

// exempt reports a pod that no policy places or counts.
func exempt(pod *corev1.Pod, owner owner) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || owner.kind == daemonSetOwner || ignored(pod.Labels)
}

func slotOf(pod *corev1.Pod) int32 {
	slot, err := strconv.ParseInt(pod.Annotations[api.SlotAnnotation], 10, 32)
	if err != nil || slot < 0 || slot >= maxSlots {
		return noSlot
	}
	return int32(slot)
}

func (p *podFact) key() key { return key{Pods, p.traits.Value().namespace, p.name} }

func (p *podFact) same(other Fact) bool {
	o, ok := other.(*podFact)
	return ok && p.traits == o.traits && p.node == o.node && p.token == o.token && p.slot == o.slot
}

func (p *podFact) enter(l *Ledger) {
	t := p.traits.Value()
	ns := l.namespace(t.namespace)
	if t.live {
		ns.crewOf(t.owner).addLive(1)
	}
	if r := l.reservations[p.token]; r != nil && r.namespace == ns {
		if r.doubted {
			r.crew.stirred = true
		}
		l.release(r)
	}
	l.countPod(p)
	ns.named[p.name].recount()
}

func (p *podFact) leave(l *Ledger) {
	t := p.traits.Value()
	ns := l.namespace(t.namespace)
	l.uncountPod(p)
	if t.live {
		ns.crewOf(t.owner).addLive(-1)
	}
	ns.named[p.name].recount()
}

// countPod enters a pod in the tally of the policy that matches it now.
func (l *Ledger) countPod(p *podFact) {
	t := p.traits.Value()
	if !t.live || !t.peer {
		return
	}
	ns := l.namespaces[t.namespace]
	policy := ns.policyFor(t.labels)
	if policy == nil {
		return
	}
	sent, slot := -1, noSlot
	if t.policy == policy.name() {
		sent, slot = policy.groupNamed(t.group), int(p.slot)
	}
	node := p.node.Value()
	p.counted = policy.count(ns.crewOf(t.owner), t.owner, l.groupOn(node, policy, sent), slot)
	if node != "" {
		l.residents[node] = append(l.residents[node], p)
	}
}

func (l *Ledger) uncountPod(p *podFact) {
	if node := p.node.Value(); node != "" && p.counted.tally != nil {
		unlist(l.residents, node, p)
	}
	p.counted.erase()
}

// labelText is a label set as one comparable string, "a=1,b=2,". Neither separator is valid in a label.
type labelText string

func newLabelText(set map[string]string) labelText {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(set)) {
		text.WriteString(key + "=" + set[key] + ",")
	}
	return labelText(text.String())
}

// Lookup, Has and Get make it a labels.Labels.
func (t labelText) Lookup(key string) (string, bool) {
	for pair := range strings.SplitSeq(string(t), ",") {
		if k, value, ok := strings.Cut(pair, "="); ok && k == key {
			return value, true
		}
	}
	return "", false
}

func (t labelText) Has(key string) bool {
	_, ok := t.Lookup(key)
	return ok
}

func (t labelText) Get(key string) string {
	value, _ := t.Lookup(key)
	return value
}
