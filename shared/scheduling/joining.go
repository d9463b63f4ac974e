package scheduling

import (
	"encoding/json"
	"maps"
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
	Node          *metav1.ObjectMeta
	Balancer      Balancer
	CapacityRules []CapacityRule
	DryRun        bool
	Now           time.Time
}

// AdmitNode gives a joining node the least loaded address and its egress capacity, unless it brings
// valid ones. It patches annotations only: NodeRestriction takes our additions for the kubelet's, and may refuse a label.
func (l *Ledger) AdmitNode(req NodeRequest) Answer {
	b, node := req.Balancer, req.Node
	if ignored(node.Labels) {
		return Answer{Outcome: Exempt}
	}
	answer, after := Answer{Outcome: Unmatched}, map[string]string{}
	maps.Copy(after, node.Annotations)
	if capacity := readCapacity(node, req.CapacityRules); capacity.ruled || capacity.byRule && !capacity.held {
		answer.Outcome, after = Placed, capacity.annotations(after, nil)
	}

	var address Address
	if len(b.Addresses) > 0 && b.selects(node.Labels) {
		if at := l.addressFor(b, node); at >= 0 {
			address = b.Addresses[at]
			answer.Outcome, after[b.Annotation] = Placed, address.Text
		} else {
			answer = Answer{Outcome: Unplaced, Warnings: []string{"no load-balancer address was given, since all are down"}}
		}
	}
	if answer.Outcome != Unmatched && validation.ValidateAnnotationsSize(after) != nil {
		return Answer{Outcome: Unplaced, Warnings: []string{"the node was given nothing, since its annotations are at their limit"}}
	}

	if !req.DryRun {
		l.startJoining(node.Name, address.IP, req.Now)
	}
	var p patch
	p.annotate(node.Annotations, after)
	answer.Patch = p.encode()
	return answer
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

func (l *Ledger) startJoining(name string, address netip.Addr, admitted time.Time) {
	// A kubelet that restarts tries to create its node again, and that create will fail.
	mayJoin := name != "" && len(name) <= utilvalidation.DNS1123SubdomainMaxLength && l.node(name) == nil
	if address.IsValid() && mayJoin && len(l.joining) < maxReservations {
		l.stopJoining(name)
		l.joining[name] = joiningNode{address, admitted}
		l.addLoad(address, 1)
	}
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
