package scheduling

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

type claimFact struct {
	namespace, name      string
	volume, selectedNode string
	class                string
}

// ClaimFact keeps the volume, or the node, that a claim is tied to.
func ClaimFact(claim *corev1.PersistentVolumeClaim) Fact { return newClaimFact(claim) }

func newClaimFact(claim *corev1.PersistentVolumeClaim) *claimFact {
	return &claimFact{
		namespace:    claim.Namespace,
		name:         claim.Name,
		volume:       claim.Spec.VolumeName,
		class:        volumehelpers.GetPersistentVolumeClaimClass(claim),
		selectedNode: claim.Annotations[api.SelectedNodeAnnotation],
	}
}

func (c *claimFact) key() key       { return key{Claims, c.namespace, c.name} }
func (c *claimFact) same(Fact) bool { return false }
func (c *claimFact) enter(*Ledger)  {}
func (c *claimFact) leave(*Ledger)  {}

type volumeFact struct {
	name                      string
	claimNamespace, claimName string
	ties                      []tie
	// place is the same for volumes with the same ties, such as all of a zone.
	place string
	class string
	// available means that it waits for any claim of its class.
	available bool
}

// topologyLabels are those by which older volumes give their place, with the node label for each.
var topologyLabels = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// VolumeFact keeps the nodes that a volume can be used from.
func VolumeFact(volume *corev1.PersistentVolume) Fact { return newVolumeFact(volume) }

func newVolumeFact(volume *corev1.PersistentVolume) *volumeFact {
	fact := &volumeFact{name: volume.Name, class: volumehelpers.GetPersistentVolumeClass(volume), available: volume.Spec.ClaimRef == nil}
	if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase != corev1.VolumeReleased {
		fact.claimNamespace, fact.claimName = ref.Namespace, ref.Name
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		fact.ties = append(fact.ties, newTie(affinity.Required.NodeSelectorTerms...))
	}
	for _, pair := range topologyLabels {
		if places, ok := volume.Labels[pair[0]]; ok {
			in := oneOf(pair[1], strings.Split(places, "__")...)
			fact.ties = append(fact.ties, newTie(corev1.NodeSelectorTerm{MatchExpressions: term{in}}))
		}
	}
	for _, t := range fact.ties {
		fact.place += string(mustEncode(t.terms))
	}
	return fact
}

func (v *volumeFact) key() key       { return key{Volumes, "", v.name} }
func (v *volumeFact) same(Fact) bool { return false }

func (v *volumeFact) enter(l *Ledger) {
	if v.available {
		l.available[v.class] = append(l.available[v.class], v)
	}
	if v.claimName != "" {
		ns := l.namespace(v.claimNamespace)
		ns.promised[v.claimName] = append(ns.promised[v.claimName], v)
	}
}

func (v *volumeFact) leave(l *Ledger) {
	if v.available {
		unlist(l.available, v.class, v)
	}
	if v.claimName != "" {
		unlist(l.namespace(v.claimNamespace).promised, v.claimName, v)
		l.prune(v.claimNamespace)
	}
}

// storage is what a pod's volumes ask of its node.
type storage struct {
	ties []tie
	// choices has, for each unbound claim, the volumes made in advance of which it will get one.
	choices [][]*volumeFact
	// anywhere means that a volume is, or may come to be, in a place that we cannot know.
	anywhere bool
	// unseen means that a claim or a volume is not in the ledger, as when it was made a moment before the pod.
	unseen bool
}

func (l *Ledger) storageOf(ns *namespace, pod *corev1.Pod) storage {
	var s storage
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		name := source.PersistentVolumeClaim.ClaimName
		claim, seen := ns.facts[Claims][name].(*claimFact)
		s.unseen = s.unseen || !seen
		switch {
		case seen && claim.volume != "":
			if volume := lookup[*volumeFact](l, key{Volumes, "", claim.volume}); volume != nil {
				s.ties = append(s.ties, volume.ties...)
			} else {
				s.anywhere, s.unseen = true, true
			}
		case seen && claim.selectedNode != "":
			s.ties = append(s.ties, newTie(nodeNamed(claim.selectedNode)))
		case len(ns.promised[name]) > 0:
			for _, volume := range ns.promised[name] {
				s.ties = append(s.ties, volume.ties...)
			}
		case pod.Name == "":
			// Pods of one template share the claim, and whichever is scheduled first decides its place.
			s.anywhere = true
		case seen && len(l.available[claim.class]) > 0:
			s.choices = append(s.choices, l.available[claim.class])
		}
	}
	return s
}
