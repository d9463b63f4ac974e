package scheduling

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

type claimFact struct {
	namespace, name      string
	volume, selectedNode string
}

// ClaimFact keeps the volume, or the node, that a claim is tied to.
func ClaimFact(claim *corev1.PersistentVolumeClaim) Fact {
	return &claimFact{
		namespace:    claim.Namespace,
		name:         claim.Name,
		volume:       claim.Spec.VolumeName,
		selectedNode: claim.Annotations[api.SelectedNodeAnnotation],
	}
}

func (c *claimFact) key() key       { return key{Claims, c.namespace, c.name} }
func (c *claimFact) same(Fact) bool { return false }
func (c *claimFact) enter(*Ledger)  {}
func (c *claimFact) leave(*Ledger)  {}

// A tie limits the nodes that a pod can run on, through one of its volumes.
type tie = *nodeaffinity.LazyErrorNodeSelector

func newTie(terms ...corev1.NodeSelectorTerm) tie {
	return nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms})
}

type volumeFact struct {
	name                      string
	claimNamespace, claimName string
	ties                      []tie
}

// topologyLabels are those by which older volumes give their place, with the node label for each.
var topologyLabels = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// VolumeFact keeps the nodes that a volume can be used from.
func VolumeFact(volume *corev1.PersistentVolume) Fact {
	fact := &volumeFact{name: volume.Name}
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
	return fact
}

func (v *volumeFact) key() key       { return key{Volumes, "", v.name} }
func (v *volumeFact) same(Fact) bool { return false }

func (v *volumeFact) enter(l *Ledger) {
	if v.claimName != "" {
		ns := l.namespace(v.claimNamespace)
		ns.promised[v.claimName] = append(ns.promised[v.claimName], v)
	}
}

func (v *volumeFact) leave(l *Ledger) {
	if v.claimName != "" {
		unlist(l.namespace(v.claimNamespace).promised, v.claimName, v)
		l.prune(v.claimNamespace)
	}
}

// volumeTies returns what the pod's volumes ask of its node. complete is false if a claim or a
// volume has not been seen, as when it was made a moment before the pod.
func (l *Ledger) volumeTies(ns *namespace, pod *corev1.Pod) (ties []tie, complete bool) {
	complete = true
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		name := source.PersistentVolumeClaim.ClaimName
		claim, seen := ns.facts[Claims][name].(*claimFact)
		complete = complete && seen
		switch {
		case seen && claim.volume != "":
			if volume := lookup[*volumeFact](l, key{Volumes, "", claim.volume}); volume != nil {
				ties = append(ties, volume.ties...)
			} else {
				// It could be anywhere, so no node can be trusted to reach it.
				ties, complete = append(ties, newTie()), false
			}
		case seen && claim.selectedNode != "":
			ties = append(ties, newTie(nodeNamed(claim.selectedNode)))
		default:
			for _, volume := range ns.promised[name] {
				ties = append(ties, volume.ties...)
			}
		}
	}
	return ties, complete
}

// reaches reports whether some node of the group suits both the pod and its volumes. It walks
// the nodes, but only for a pod that has such volumes.
func (l *Ledger) reaches(g *group, own wishes, ties []tie) bool {
	if len(ties) == 0 {
		return true
	}
	cluster := l.namespaces[""]
	if cluster == nil {
		return false
	}
	if own.required != nil {
		ties = append(ties, newTie(own.required.NodeSelectorTerms...))
	}
	if selector := own.selectorTerm(); len(selector) > 0 {
		ties = append(ties, newTie(corev1.NodeSelectorTerm{MatchExpressions: selector}))
	}
	var candidate corev1.Node
	for _, fact := range cluster.facts[Nodes] {
		if node, ok := fact.(*nodeFact); ok && g.contains(node.labels) {
			candidate.Name, candidate.Labels = node.name, node.labels
			if allHold(ties, &candidate) {
				return true
			}
		}
	}
	return false
}

func allHold(ties []tie, node *corev1.Node) bool {
	for _, t := range ties {
		// A term that does not parse matches no node, here as in the scheduler.
		if ok, _ := t.Match(node); !ok {
			return false
		}
	}
	return true
}
