package scheduling

import "slices"

// An assignment is what Antrea's algorithm gives under one set of capacities.
type assignment struct {
	// nodes has each claim's node, or noNode.
	nodes []int
	// loads counts each node's distinct addresses.
	loads []int
	// binding marks the nodes that turned an address away. Raising any other's capacity moves nothing.
	binding []bool
}

// place runs Antrea's algorithm. The lost node may be noNode.
func (m *egressModel) place(capacities []int, lost int) assignment {
	return m.placeBy(capacities, func(c *claim, fits func(int) bool) int {
		r := m.rings[c.ring]
		return r.walk(c.start, len(r.points), lost, fits)
	})
}

// placeBy lets choose walk the ring for each claim in turn.
func (m *egressModel) placeBy(capacities []int, choose func(c *claim, fits func(node int) bool) int) assignment {
	a := assignment{make([]int, len(m.claims)), make([]int, len(m.nodes)), make([]bool, len(m.nodes))}
	var c *claim
	holds := func(node int) bool {
		for other := c.earlier; other >= 0; other = m.claims[other].earlier {
			if a.nodes[other] == node {
				return true
			}
		}
		return false
	}
	fits := func(node int) bool {
		fit := a.loads[node] < capacities[node] || holds(node)
		a.binding[node] = a.binding[node] || !fit
		return fit
	}

	// Loads only grow, so a ring that was full once need not be walked again.
	full := make([]bool, len(m.rings))
	for i := range m.claims {
		c, a.nodes[i] = &m.claims[i], noNode
		if full[c.ring] && c.earlier < 0 {
			continue
		}
		node := choose(c, fits)
		if node == noNode {
			full[c.ring] = true
		} else if !holds(node) {
			a.loads[node]++
		}
		a.nodes[i] = node
	}
	return a
}

// moves counts the addresses that leave their node. One that had none has no connection to lose.
func (a assignment) moves(next assignment) (n int) {
	for i, node := range a.nodes {
		if node != noNode && next.nodes[i] != node {
			n++
		}
	}
	return n
}

// strands counts the addresses that have a node here, and none next.
func (a assignment) strands(next assignment) (n int) {
	for i, node := range a.nodes {
		if node != noNode && next.nodes[i] == noNode {
			n++
		}
	}
	return n
}

// losses finds what the loss of each node does to an assignment, by following only the addresses
// that it displaces. A displaced address takes the first node that had room when its turn came,
// and may push that node's newest address out in turn.
type losses struct {
	*egressModel
	capacities []int
	before     assignment
	// holders lists each node's claims in order. changed lays one loss over it.
	holders [][]int
	changed map[int][]int
}

func (m *egressModel) losses(capacities []int, before assignment) *losses {
	l := &losses{egressModel: m, capacities: capacities, before: before, holders: make([][]int, len(m.nodes))}
	for i, node := range before.nodes {
		if node != noNode {
			l.holders[node] = append(l.holders[node], i)
		}
	}
	return l
}

// of returns the new node, or noNode, of each claim that the loss affects.
func (l *losses) of(lost int) map[int]int {
	after := map[int]int{}
	// In these two rare cases a loss can also do an address good, so there is no short cut.
	if l.crossed && len(l.holders[lost]) > 0 || slices.ContainsFunc(l.rings, func(r *ring) bool { return len(r.contested) > 0 && r.contested[lost] }) {
		for i, node := range l.place(l.capacities, lost).nodes {
			if node != l.before.nodes[i] {
				after[i] = node
			}
		}
		return after
	}
	l.changed = map[int][]int{}
	for _, displaced := range l.holders[lost] {
		for displaced >= 0 {
			node := l.nextNode(displaced, lost)
			after[displaced] = node
			displaced = l.admit(displaced, node)
		}
	}
	return after
}

func (l *losses) held(node int) []int {
	if claims, ok := l.changed[node]; ok {
		return claims
	}
	return l.holders[node]
}

func (l *losses) nextNode(displaced, lost int) int {
	fits := func(node int) bool {
		held := l.held(node)
		return node != lost && (len(held) < l.capacities[node] || len(held) > 0 && held[len(held)-1] > displaced)
	}
	c := l.claims[displaced]
	r := l.rings[c.ring]
	// Before a long walk, see whether it can end anywhere.
	node := r.walk(c.start, len(r.members), lost, fits)
	if node == noNode && slices.ContainsFunc(r.members, fits) {
		node = r.walk(c.start, len(r.points), lost, fits)
	}
	return node
}

// admit returns the claim that has to make room, or -1.
func (l *losses) admit(arriving, node int) int {
	if node == noNode {
		return -1
	}
	held := l.held(node)
	at, _ := slices.BinarySearch(held, arriving)
	held, pushed := slices.Concat(held[:at], []int{arriving}, held[at:]), -1
	if len(held) > l.capacities[node] {
		held, pushed = held[:len(held)-1], held[len(held)-1]
	}
	l.changed[node] = held
	return pushed
}
