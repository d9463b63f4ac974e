package scheduling

import (
	"encoding/json"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

type healthFact struct {
	name string
	down []string
}

// HealthFact keeps the addresses that the lbip job last found down, from its ConfigMap.
// A damaged one means none.
func HealthFact(stored *corev1.ConfigMap) Fact {
	var memory api.LBMemory
	if json.Unmarshal([]byte(stored.Data[api.MemoryKey]), &memory) != nil {
		memory.Down = nil
	}
	return &healthFact{stored.Name, memory.Down}
}

// There is one such fact, so it is kept with those of the whole cluster.
func (h *healthFact) key() key       { return key{Results, "", h.name} }
func (h *healthFact) same(Fact) bool { return false }
func (h *healthFact) enter(*Ledger)  {}
func (h *healthFact) leave(*Ledger)  {}

type joiningNode struct {
	address  netip.Addr
	admitted time.Time
}

// A NodeRequest asks what a node that is being created should be given.
type NodeRequest struct {
	Node     *metav1.ObjectMeta
	Balancer Balancer
	DryRun   bool
	Now      time.Time
}

// AdmitNode gives a joining node the least loaded address, unless it brings a valid one. It patches
// annotations only: NodeRestriction takes our additions for the kubelet's, and may refuse a label.
func (l *Ledger) AdmitNode(req NodeRequest) Answer {
	b, node := req.Balancer, req.Node
	if ignored(node.Labels) {
		return Answer{Outcome: Exempt}
	}
	if len(b.Addresses) == 0 || !b.selects(node.Labels) {
		return Answer{Outcome: Unmatched}
	}
	at := l.addressFor(b, node)
	if at < 0 {
		return Answer{Outcome: Unplaced, Warnings: []string{"no load-balancer address was given, since all are down"}}
	}
	address := b.Addresses[at]
	if size := len(mustEncode(node.Annotations)) + len(b.Annotation) + len(address.Text); size > validation.TotalAnnotationSizeLimitB {
		return Answer{Outcome: Unplaced, Warnings: []string{"no load-balancer address was given, since the node's annotations are at their limit"}}
	}

	// A kubelet that restarts tries to create its node again, and that create will fail.
	mayJoin := node.Name != "" && len(node.Name) <= utilvalidation.DNS1123SubdomainMaxLength && l.node(node.Name) == nil
	if mayJoin && !req.DryRun && len(l.joining) < maxReservations {
		l.stopJoining(node.Name)
		l.joining[node.Name] = joiningNode{address.IP, req.Now}
		l.addLoad(address.IP, 1)
	}
	var p patch
	p.setAnnotation(node.Annotations, b.Annotation, address.Text)
	return Answer{Outcome: Placed, Patch: p.encode()}
}

// addressFor returns an address's index, or -1 if none is up.
func (l *Ledger) addressFor(b Balancer, node *metav1.ObjectMeta) int {
	var down []string
	if health := lookup[*healthFact](l, key{Results, "", api.JobObjectName(api.LBJob)}); health != nil {
		down = health.down
	}
	up := b.up(down)

	// What it brings, else what this name was given before: it is a retry, or the watch is behind.
	earlier := l.joining[node.Name].address
	if known := l.node(node.Name); known != nil {
		earlier = known.address
	}
	for _, text := range []string{node.Annotations[b.Annotation], earlier.String()} {
		if at := b.find(text); at >= 0 && up[at] {
			return at
		}
	}

	loads := make([]int, len(b.Addresses))
	for i, a := range b.Addresses {
		loads[i] = l.loads[a.IP]
	}
	return b.leastLoaded(loads, nil, up)
}

func (l *Ledger) stopJoining(name string) {
	l.addLoad(l.joining[name].address, -1)
	delete(l.joining, name)
}

func (l *Ledger) addLoad(address netip.Addr, n int) {
	if !address.IsValid() {
		return
	}
	if l.loads[address] += n; l.loads[address] == 0 {
		delete(l.loads, address)
	}
}
