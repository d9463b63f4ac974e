package scheduling

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type nodeFact struct {
	name   string
	labels labels.Set
	taints []corev1.Taint
	// address is the load balancer's, if the node has one.
	address netip.Addr
}

// NodeFact keeps a node's labels and taints, and its address under this balancer, which may be the zero one.
func (b Balancer) NodeFact(node *corev1.Node) Fact {
	fact := &nodeFact{name: node.Name, labels: node.Labels, taints: node.Spec.Taints, address: ParseIP(node.Annotations[b.Annotation])}
	if node.Spec.Unschedulable { // the taint for it follows only later
		fact.taints = append(slices.Clip(fact.taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	return fact
}

func (n *nodeFact) key() key { return key{Nodes, "", n.name} }

func (n *nodeFact) same(other Fact) bool {
	o, ok := other.(*nodeFact)
	return ok && n.address == o.address && maps.Equal(n.labels, o.labels) && slices.Equal(n.taints, o.taints)
}

func (n *nodeFact) enter(l *Ledger) {
	if hostname, ok := n.labels[corev1.LabelHostname]; ok {
		l.hostnames[hostname] = append(l.hostnames[hostname], n)
	}
	l.stopJoining(n.name)
	l.addLoad(n.address, 1)
	l.recountOn(n.name)
}

func (n *nodeFact) leave(l *Ledger) {
	unlist(l.hostnames, n.labels[corev1.LabelHostname], n)
	l.addLoad(n.address, -1)
	l.recountOn(n.name)
}

func (l *Ledger) node(name string) *nodeFact { return lookup[*nodeFact](l, key{Nodes, "", name}) }

func (l *Ledger) recountOn(node string) {
	for _, pod := range slices.Clone(l.residents[node]) {
		l.uncountPod(pod)
		l.countPod(pod)
	}
}

// groupOn returns the group that a pod counts for, or -1: where it really is if its node is known,
// otherwise where it was sent. A node in two groups counts for the one its pod was sent to.
func (l *Ledger) groupOn(nodeName string, p *policy, sent int) int {
	node := l.node(nodeName)
	if node == nil || (sent >= 0 && p.groups[sent].contains(node.labels)) {
		return sent
	}
	return slices.IndexFunc(p.groups, func(g group) bool { return g.contains(node.labels) })
}
