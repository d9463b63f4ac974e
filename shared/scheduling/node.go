package scheduling

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type nodeFact struct {
	name   string
	labels labels.Set
	// address is the load balancer's, if the node has one.
	address netip.Addr
}

// NodeFact keeps a node's labels.
func NodeFact(node metav1.Object) Fact {
	return &nodeFact{name: node.GetName(), labels: node.GetLabels()}
}

func (n *nodeFact) key() key { return key{Nodes, "", n.name} }

func (n *nodeFact) same(other Fact) bool {
	o, ok := other.(*nodeFact)
	return ok && n.address == o.address && maps.Equal(n.labels, o.labels)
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
