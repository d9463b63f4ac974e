package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// An EgressCluster is all that Antrea's agents schedule from, in any order.
type EgressCluster struct {
	Nodes    []EgressNode
	Pools    []EgressPool
	Egresses []Egress
	// DefaultCapacity is the agents' maxEgressIPsPerNode.
	DefaultCapacity int
}

// An EgressNode is what matters of a Node.
type EgressNode struct {
	metav1.ObjectMeta
	// Ready is our best sign that its agent is alive in gossip.
	Ready, Cordoned bool
}

func (n *EgressNode) alive() bool { return n.Ready && n.Labels[corev1.LabelOSStable] == "linux" }

func (n *EgressNode) object() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Name, UID: n.UID}
}

// An EgressPool is an ExternalIPPool.
type EgressPool struct {
	Object corev1.ObjectReference
	Nodes  metav1.LabelSelector
}

// An Egress is scheduled if it has both an address and a pool.
type Egress struct {
	Object        corev1.ObjectReference
	Created       time.Time
	Address, Pool string
	// Reported is status.egressNode.
	Reported string
}

// Schedule maps each schedulable Egress to the node that Antrea gives it, or to "".
func (c EgressCluster) Schedule() map[string]string {
	m := newEgressModel(c)
	return m.schedule(m.place(m.capacities, noNode))
}

// An egressModel has the rings built and the addresses hashed, to try many capacities on.
// Nodes are known by their index, in order of name.
type egressModel struct {
	nodes []*EgressNode
	// capacities are those in force.
	capacities []int
	rings      []*ring
	pools      map[string]*compiledPool
	// egresses and claims are in Antrea's order.
	egresses []*Egress
	claims   []claim
	// claimOf is -1 for an Egress whose pool is missing or has no member.
	claimOf []int
	// crossed says that some address is claimed on two rings.
	crossed bool
}

type compiledPool struct {
	*EgressPool
	selector labels.Selector
	problem  error
	// ring is -1 if it has no member.
	ring int
}

// A claim is one address on one ring. Egresses that share both always share their node.
type claim struct {
	address     string
	ring, start int
	// egress is the first to make it.
	egress int
	// earlier is the claim before it of the same address, on another ring, or -1.
	earlier int
}

func newEgressModel(c EgressCluster) *egressModel {
	m := &egressModel{pools: map[string]*compiledPool{}}
	m.nodes = sortedPointers(c.Nodes, func(a, b *EgressNode) int { return strings.Compare(a.Name, b.Name) })
	for _, node := range m.nodes {
		m.capacities = append(m.capacities, capacityOf(annotationOf(node.Annotations, api.EgressCapacityAnnotation), c.DefaultCapacity))
	}
	m.addPools(c.Pools)
	m.egresses = inAntreasOrder(c.Egresses)
	m.addClaims()
	return m
}

// inAntreasOrder leaves out those that are not schedulable. Creation times are whole seconds.
func inAntreasOrder(all []Egress) []*Egress {
	type keyed struct {
		created int64
		index   int
	}
	keys := make([]keyed, 0, len(all))
	for i := range all {
		if e := &all[i]; e.Address != "" && e.Pool != "" {
			keys = append(keys, keyed{e.Created.Unix(), i})
		}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if a.created != b.created {
			return cmp.Compare(a.created, b.created)
		}
		return strings.Compare(all[a.index].Object.Name, all[b.index].Object.Name)
	})
	ordered := make([]*Egress, len(keys))
	for i, key := range keys {
		ordered[i] = &all[key.index]
	}
	return ordered
}

func sortedPointers[T any](items []T, compare func(a, b *T) int) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	slices.SortFunc(pointers, compare)
	return pointers
}

// addPools gives pools with the same members one ring.
func (m *egressModel) addPools(pools []EgressPool) {
	bySelector, byMembers := map[string]int{}, map[string]int{}
	for _, pool := range sortedPointers(pools, func(a, b *EgressPool) int { return cmp.Compare(a.Object.Name, b.Object.Name) }) {
		compiled := &compiledPool{EgressPool: pool, ring: -1}
		m.pools[pool.Object.Name] = compiled
		if compiled.selector, compiled.problem = metav1.LabelSelectorAsSelector(&pool.Nodes); compiled.problem != nil {
			continue
		}
		if ring, seen := bySelector[compiled.selector.String()]; seen {
			compiled.ring = ring
			continue
		}
		var members []int
		var key []byte
		for i, node := range m.nodes {
			if node.alive() && compiled.selector.Matches(labels.Set(node.Labels)) {
				members, key = append(members, i), append(strconv.AppendInt(key, int64(i), 36), ' ')
			}
		}
		if known, seen := byMembers[string(key)]; seen {
			compiled.ring = known
		} else if len(members) > 0 {
			compiled.ring, byMembers[string(key)] = len(m.rings), len(m.rings)
			m.rings = append(m.rings, &ring{pool: pool.Object.Name, members: members})
		}
		bySelector[compiled.selector.String()] = compiled.ring
	}
}

func (m *egressModel) addClaims() {
	// Each address's latest claim, plus one.
	latest := make(map[string]int, len(m.egresses))
	m.claims, m.claimOf = make([]claim, 0, len(m.egresses)), slices.Repeat([]int{-1}, len(m.egresses))
	for i, e := range m.egresses {
		pool := m.pools[e.Pool]
		if pool == nil || pool.ring < 0 {
			continue
		}
		earlier := latest[e.Address] - 1
		same := earlier
		for same >= 0 && m.claims[same].ring != pool.ring {
			same = m.claims[same].earlier
		}
		if same < 0 {
			r := m.rings[pool.ring]
			if r.claims++; r.points == nil {
				r.build(m.nodeName)
			}
			same, m.crossed = len(m.claims), m.crossed || earlier >= 0
			m.claims = append(m.claims, claim{e.Address, pool.ring, r.start(e.Address), i, earlier})
			latest[e.Address] = same + 1
		}
		m.claimOf[i] = same
	}
}

func (m *egressModel) nodeName(node int) string {
	if node == noNode {
		return ""
	}
	return m.nodes[node].Name
}

// nodeOf returns where an Egress is.
func (m *egressModel) nodeOf(egress int, p assignment) int {
	if m.claimOf[egress] < 0 {
		return noNode
	}
	return p.nodes[m.claimOf[egress]]
}

func (m *egressModel) schedule(p assignment) map[string]string {
	schedule := make(map[string]string, len(m.egresses))
	for i, e := range m.egresses {
		schedule[e.Object.Name] = m.nodeName(m.nodeOf(i, p))
	}
	return schedule
}

// whyUnassigned returns one word, and a sentence.
func (m *egressModel) whyUnassigned(e *Egress) (reason, message string) {
	switch pool := m.pools[e.Pool]; {
	case pool == nil:
		return "NoSuchPool", fmt.Sprintf("there is no ExternalIPPool %q", e.Pool)
	case pool.problem != nil:
		return "NoMember", fmt.Sprintf("the node selector of pool %s is invalid", e.Pool)
	case pool.ring < 0:
		return "NoMember", fmt.Sprintf("pool %s selects no Linux node that is ready", e.Pool)
	}
	return "AllFull", fmt.Sprintf("every node of pool %s is at its capacity", e.Pool)
}
