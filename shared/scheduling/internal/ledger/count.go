package ledger

import (
	"iter"
	"slices"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// A pod is the fact of one, with its entry in the tally of the policy that matches it.
type pod struct {
	model.Pod
	entry entry
}

// PodFact makes a pod ready for a ledger.
func PodFact(p model.Pod) model.Fact { return &pod{Pod: p} }

func (ns *Namespace) pod(name string) *pod { return lookup[*pod](ns, model.Pods, name) }

func (ns *Namespace) pods() iter.Seq[*pod] {
	return func(yield func(*pod) bool) {
		for _, fact := range ns.facts[model.Pods] {
			if p, ok := fact.(*pod); ok && !yield(p) {
				return
			}
		}
	}
}

func (ns *Namespace) addPod(p *pod) {
	ns.eachSelection(func(s *selection) { s.AddPod(&p.Pod, 1) })
	if shared := p.Shared(); shared.Live {
		ns.ensureOwned(shared.Owner).addLive(1)
	}
	if r := ns.ledger.reservations[p.Token]; r != nil && r.namespace == ns {
		if r.unconfirmed {
			r.owned.progressed = true
		}
		ns.ledger.release(r)
	}
	ns.count(p)
	ns.named[p.Name].recount()
}

func (ns *Namespace) removePod(p *pod) {
	ns.eachSelection(func(s *selection) { s.AddPod(&p.Pod, -1) })
	ns.uncount(p)
	if shared := p.Shared(); shared.Live {
		ns.ensureOwned(shared.Owner).addLive(-1)
	}
	ns.named[p.Name].recount()
}

// count counts a pod under the policy that now matches it. Call uncount first if its node has changed.
// It leaves out StatefulSets' pods, which go by their ordinal.
func (ns *Namespace) count(p *pod) {
	defer ns.ledger.indexByNode(p, p.counted())
	old, shared := p.entry, p.Shared()
	p.entry.erase()
	if !shared.Live || shared.Exempt || shared.Owner.Class == model.StatefulSet {
		return
	}
	matched, _ := ns.policyFor(p.Labels(), shared.Weights)
	if matched == nil {
		return
	}
	// Reading the labels of each pod's node is half the work of an edit, and most edits leave the groups as they are.
	group, slot := int(old.group), int(old.slot)
	if old.tally == nil || !old.tally.policy.sameNameAndGroups(matched) {
		group, slot = ns.Position(&p.Pod, matched.Policy)
	}
	p.entry = matched.enter(ns.ensureOwned(shared.Owner), shared.Owner, group, slot)
}

func (ns *Namespace) uncount(p *pod) {
	defer ns.ledger.indexByNode(p, p.counted())
	p.entry.erase()
}

func (p *pod) counted() bool { return p.entry.tally != nil }

// indexByNode does nothing for a pod that stays counted, as most do when a policy is edited.
func (l *Ledger) indexByNode(p *pod, wasCounted bool) {
	switch {
	case p.counted() == wasCounted || p.NodeName() == "":
	case wasCounted:
		model.RemoveFrom(l.podsByNode, p.NodeName(), p)
	default:
		model.AddTo(&l.podsByNode, p.NodeName(), p)
	}
}

// Position returns the group that a pod counts for under a policy, and the slot that it holds. The group is where
// the pod really is if its node is known, and otherwise where it was sent. On a node that is in two groups, a pod
// counts for the one that it was sent to.
func (ns *Namespace) Position(pod *model.Pod, p *policy.Policy) (group, slot int) {
	group, slot = p.SentTo(pod)
	node := ns.Node(pod.NodeName())
	if node == nil || (group != policy.NoGroup && p.Groups[group].Contains(node.Labels)) {
		return group, slot
	}
	return slices.IndexFunc(p.Groups, func(g policy.Group) bool { return g.Contains(node.Labels) }), slot
}

// Node returns any node of the cluster, or nil.
func (ns *Namespace) Node(name string) *model.Node { return ns.ledger.nodes.Node(name) }

func (l *Ledger) node(name string) *model.NodeFact {
	return lookup[*model.NodeFact](l.namespaces[""], model.Nodes, name)
}

func (l *Ledger) addNode(n *model.NodeFact) {
	l.nodes.Add(n.Node)
	l.stopJoining(n.Name)
	l.addLoad(n.Address, 1)
	l.recountOn(n.Name)
}

func (l *Ledger) removeNode(n *model.NodeFact) {
	l.nodes.Remove(n.Node)
	l.addLoad(n.Address, -1)
	l.recountOn(n.Name)
}

func (l *Ledger) recountOn(node string) {
	for _, p := range slices.Clone(l.podsByNode[node]) {
		ns := l.namespaces[p.Namespace()]
		ns.uncount(p)
		ns.count(p)
	}
}

func (ns *Namespace) addPolicy(p *policy.Policy) {
	l, set, states := ns.ledger, &ns.Policies, ns.states
	if p.ClusterWide() {
		set, states = &l.cluster.Set, l.cluster.states
		l.cluster.version++
	}
	if set.Add(p); p.Problem != "" {
		skipped := plan.Findingf(p.Object, "InvalidPolicy", "The policy is skipped: %s", p.Problem)
		l.findings = append(l.findings, skipped)
	} else if states[p] = newPolicyState(p); !p.ClusterWide() {
		l.stale[ns] = true
	}
}

func (ns *Namespace) removePolicy(p *policy.Policy) {
	if ns.Policies.Remove(p); p.Problem == "" {
		delete(ns.states, p)
		ns.ledger.stale[ns] = true
	}
}

// recountStale counts afresh where policies changed, since any pod may now belong to another.
func (l *Ledger) recountStale() {
	for ns := range l.stale {
		for p := range ns.pods() {
			ns.count(p)
		}
		for r := range ns.reserved {
			r.recount()
		}
		delete(l.stale, ns)
	}
}
