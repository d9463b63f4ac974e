package scheduling

import (
	"cmp"
	"crypto/sha256"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Client is a node, as a client of the load balancer.
type Client struct {
	Node metav1.ObjectMeta
	// Mounts has an entry for each of the driver's attachments to the node: the address that it
	// recorded, or "" while it is pending. A node with any is busy, and its mounts cannot be moved.
	Mounts []string

	hash [sha256.Size]byte
}

// rebalancing is a Rebalance being worked out.
type rebalancing struct {
	Balancer
	Rebalance
	up []bool
	// pinned counts the nodes that cannot move, by address. idle lists those that can.
	pinned []int
	idle   [][]*Client
	// homeless need an address. So do strays, but their load is on a retired one and counts nowhere.
	homeless, strays []*Client
	strayLoads       []int
}

// Rebalance gives every selected node an address that is up, and evens the load with the fewest
// moves. With no address up it moves nothing. Planning again after any of the moves gives the rest.
func (b Balancer) Rebalance(clients []Client, down []string) Rebalance {
	n := len(b.Addresses)
	r := rebalancing{Balancer: b, up: b.up(down), pinned: make([]int, n), idle: make([][]*Client, n), strayLoads: make([]int, n)}
	for i, a := range b.Addresses {
		r.Loads = append(r.Loads, Load{Address: a.Text, Weight: a.Weight, Up: r.up[i]})
	}
	for _, c := range scatter(clients) {
		if len(c.Mounts) > 0 {
			r.sortBusy(c)
		} else {
			r.sortIdle(c)
		}
	}

	targets := r.loadsNow()
	if slices.Contains(r.up, true) {
		targets = r.even()
	} else {
		r.Moves = nil
	}
	for i := range r.Loads {
		r.Loads[i].Nodes = targets[i]
	}
	// Within a kind, the emptiest address first, so that a run cut short has evened what it could.
	slices.SortFunc(r.Moves, func(x, y Move) int {
		return cmp.Or(cmp.Compare(x.Kind, y.Kind), b.compareLoads(x.to, x.load, y.to, y.load), cmp.Compare(x.Node, y.Node))
	})
	slices.SortFunc(r.Retired, func(x, y RetiredMount) int {
		return cmp.Or(cmp.Compare(x.Node, y.Node), cmp.Compare(x.Address, y.Address))
	})
	r.Retired = slices.Compact(r.Retired)
	return r.Rebalance
}

// byScatter orders nodes by a hash of their names. By name, a whole node pool would get one address.
func byScatter(a, b *Client) int { return slices.Compare(a.hash[:], b.hash[:]) }

func scatter(clients []Client) []*Client {
	ordered := make([]*Client, len(clients))
	for i, c := range clients {
		c.hash = sha256.Sum256([]byte(c.Node.Name))
		ordered[i] = &c
	}
	slices.SortFunc(ordered, byScatter)
	return ordered
}

func (r *rebalancing) annotated(c *Client) int { return r.find(c.Node.Annotations[r.Annotation]) }

func (r *rebalancing) sortIdle(c *Client) {
	at := r.annotated(c)
	switch _, has := c.Node.Annotations[r.Annotation]; {
	case ignored(c.Node.Labels):
		if at >= 0 {
			r.pinned[at]++
		}
	case !r.selects(c.Node.Labels):
		if has {
			r.move(Release, c, 0, 0)
		}
	case at < 0:
		r.homeless = append(r.homeless, c)
	default:
		r.idle[at] = append(r.idle[at], c)
	}
}

func (r *rebalancing) sortBusy(c *Client) {
	at := r.annotated(c)
	mounted, recorded := r.mountedFrom(c, at)
	if mounted >= 0 {
		r.pinned[mounted]++
		r.Loads[mounted].BusyNodes++
	}
	switch {
	case !r.selects(c.Node.Labels):
	case at >= 0 && (r.up[at] || at == mounted):
		r.respell(c, at)
		if at != mounted {
			r.strayLoads[at]++
		}
	case mounted >= 0 && r.up[mounted]:
		r.move(Restore, c, mounted, 0)
	case recorded:
		r.strays = append(r.strays, c)
	default:
		r.homeless = append(r.homeless, c)
	}
}

// mountedFrom returns the listed address that a busy node counts on, or -1, and whether any mount
// has recorded one. Pending mounts will use the annotated address, which also wins among several.
func (r *rebalancing) mountedFrom(c *Client, annotated int) (address int, recorded bool) {
	var listed []int
	for _, text := range c.Mounts {
		recorded = recorded || text != ""
		if i := r.find(text); i >= 0 {
			listed = append(listed, i)
		} else if text != "" {
			r.Retired = append(r.Retired, RetiredMount{c.Node.Name, text})
		}
	}
	switch {
	case !recorded || slices.Contains(listed, annotated):
		return annotated, recorded
	case len(listed) == 0:
		return -1, true
	}
	return slices.MinFunc(listed, func(i, j int) int { return cmp.Or(trueFirst(r.up[i], r.up[j]), cmp.Compare(i, j)) }), true
}

func (r *rebalancing) loadsNow() []int {
	now := slices.Clone(r.pinned)
	for i, idle := range r.idle {
		now[i] += len(idle)
	}
	return now
}

// even deals all nodes that can move onto the least loaded addresses, which gives each address its
// target, and then moves only the surplus. It returns the targets.
func (r *rebalancing) even() []int {
	now := r.loadsNow()
	targets := r.deal(r.pinned, now, len(r.homeless)+len(slices.Concat(r.idle...)))

	movers := r.homeless
	for i, idle := range r.idle {
		staying := min(len(idle), targets[i]-r.pinned[i])
		for _, c := range idle[:staying] {
			r.respell(c, i)
		}
		movers = append(movers, idle[staying:]...)
	}
	r.fill(movers, now, targets)
	r.fill(r.strays, r.strayLoads, r.deal(r.strayLoads, nil, len(r.strays)))
	return targets
}

// deal returns the loads after n more nodes.
func (r *rebalancing) deal(loads, now []int, n int) []int {
	loads = slices.Clone(loads)
	for range n {
		loads[r.leastLoaded(loads, now, r.up)]++
	}
	return loads
}

// fill pairs movers with vacancies, both in order, so that the rest pair up the same way once some have moved.
func (r *rebalancing) fill(movers []*Client, now, targets []int) {
	slices.SortFunc(movers, byScatter)
	for i := range r.Addresses {
		for load := now[i]; load < targets[i]; load++ {
			r.move(r.whyMoved(movers[0]), movers[0], i, load)
			movers = movers[1:]
		}
	}
}

func (r *rebalancing) whyMoved(c *Client) MoveKind {
	switch at := r.annotated(c); {
	case at < 0:
		return Assign
	case !r.up[at]:
		return Evacuate
	}
	return Balance
}

func (r *rebalancing) respell(c *Client, at int) {
	if c.Node.Annotations[r.Annotation] != r.Addresses[at].Text {
		r.move(Respell, c, at, 0)
	}
}

func (r *rebalancing) move(kind MoveKind, c *Client, to, load int) {
	m := Move{Kind: kind, Node: c.Node.Name, From: c.Node.Annotations[r.Annotation], to: to, load: load}
	if kind != Release {
		m.To = r.Addresses[to].Text
	}
	var p patch
	p.test(uidPath, c.Node.UID)
	p.test("/metadata/labels", c.Node.Labels)
	p.testAnnotation(c.Node.Annotations, r.Annotation)
	p.setAnnotation(c.Node.Annotations, r.Annotation, m.To)
	m.Patch = p.encode()
	r.Moves = append(r.Moves, m)
}
