package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// stuckAfter is how long the scheduler gets to see room that we see.
const stuckAfter = 5 * time.Minute

// grow finds the pending pods room, and sets each pool's target.
func (p *poolPlanner) grow() {
	for _, s := range p.pools {
		if s.noGrowth == "" {
			s.target = max(s.target, s.least)
		}
	}
	waiting := p.withoutTheFutile(p.packOnExisting())
	forPods := map[*poolState]int{}
	// The next run packs onto machines on their way, which may come out otherwise than packing pool by pool.
	// So do as it will, until that leaves nothing to add. Then running again adds none.
	left, used := p.packOnComing(waiting, forPods)
	for p.addNodes(left, forPods) {
		left, used = p.packOnComing(waiting, forPods)
	}
	p.Report.Pending.OnComing = len(waiting) - len(left)
	for _, s := range p.pools {
		s.target = max(s.target, s.Quantity+used[s]-s.coming)
	}
	p.reportUnplaced(left)

	for _, s := range p.pools {
		switch {
		case s.target > max(s.Quantity, s.least):
			p.raise(s, "pods are waiting for a node")
		case s.target > s.Quantity:
			p.raise(s, "it is below "+s.bound("minimum", s.least))
		case s.Quantity < s.least && s.LeftAlone == "" && p.stopped == "":
			p.unmet(p.poolObject(s), "BelowMinimum", "it is below %s, but %s", s.bound("minimum", s.least), s.noGrowth)
		}
	}
}

const (
	// After so many misses no pool grows for a pod, for so long. One miss can be another pod that came first.
	missesAllowed, missesLast = 2, 6 * time.Hour
	maxMissed                 = 300
)

// withoutTheFutile is the brake for whatever our model of a new node gets wrong.
func (p *poolPlanner) withoutTheFutile(waiting []demand) []demand {
	// A node that came while a pod waited, and took no pod older than itself, shows what a new one is good for.
	fresh := map[*poolState][]*host{}
	for _, s := range p.pools {
		for _, m := range s.members {
			if m.state == machineRunning && m.host.open() && s.template != nil && !slices.ContainsFunc(m.host.tenants, func(t *tenant) bool {
				return !t.stays && t.created <= m.host.node.CreationTimestamp.Unix()
			}) {
				fresh[s] = append(fresh[s], m.host)
			}
		}
		slices.SortStableFunc(fresh[s], func(a, b *host) int { return b.node.CreationTimestamp.Compare(a.node.CreationTimestamp.Time) })
	}
	return slices.DeleteFunc(waiting, func(d demand) bool {
		miss := p.missOf(d, fresh)
		if len(miss.Nodes) > 0 && len(p.Memory.Missed) < maxMissed {
			p.Memory.Missed[d.uid] = miss
		}
		if len(miss.Nodes) < missesAllowed {
			return false
		}
		p.Report.Pending.Unplaced++
		p.unmet(d.object(), "NewNodesDoNotHelp", "%d new nodes should have taken it and did not, so no pool grows for it before %s", len(miss.Nodes), miss.At.Add(missesLast).Format(time.RFC3339))
		return true
	})
}

func (p *poolPlanner) missOf(d demand, fresh map[*poolState][]*host) Miss {
	miss := p.before.Missed[d.uid]
	if p.Now.Sub(miss.At) >= missesLast {
		miss = Miss{}
	}
	for _, s := range p.pools {
		for _, h := range fresh[s][:min(len(fresh[s]), missesAllowed)] {
			if len(miss.Nodes) < missesAllowed && !h.node.CreationTimestamp.Time.Before(d.unschedulable) && !slices.Contains(miss.Nodes, h.node.UID) && s.template.misfit(d) == noMisfit {
				miss = Miss{append(slices.Clip(miss.Nodes), h.node.UID), p.Now}
			}
		}
	}
	return miss
}

func (s *poolState) bound(kind string, n int) string {
	if s.window != "" {
		return fmt.Sprintf("its %s of %d in the window %s", kind, n, s.window)
	}
	return fmt.Sprintf("its %s of %d", kind, n)
}

// packOnExisting returns the pods that need a new node, in the order for packing. Pods that the
// scheduler has yet to try take room too, but ask for no more.
func (p *poolPlanner) packOnExisting() (waiting []demand) {
	var pending []demand
	for _, t := range p.fleet.tenants {
		if t.node != "" || t.stays || t.expendable {
			continue
		}
		d := p.fleet.demandOf(t)
		if !t.unschedulable.IsZero() {
			p.Report.Pending.Pods++
			if d.unknown != "" {
				p.Report.Pending.Unplaced++
				p.unmet(t.object(), "NotModelled", "no pool grows for it, since we cannot tell where it fits, given %s", d.unknown)
				continue
			}
		}
		pending = append(pending, d)
	}
	p.sortForPacking(pending)

	packer := newPacker(p.destinations())
	for _, d := range pending {
		at := packer.place(d)
		switch {
		case d.unschedulable.IsZero():
		case at < 0:
			waiting = append(waiting, d)
		default:
			p.Report.Pending.OnExisting++
			if h := packer.hosts[at]; p.Now.Sub(d.unschedulable) > stuckAfter && p.Now.Sub(h.node.CreationTimestamp.Time) > stuckAfter {
				p.notice(d.object(), "FitsAlready", "no pool grows for it, since by all that we model it fits on %s; see the scheduler's Events", h.name())
			}
		}
	}
	return waiting
}

// destinations are the nodes that take pods, and will stay.
func (p *poolPlanner) destinations() []*host {
	return slices.DeleteFunc(slices.Clone(p.hosts), func(h *host) bool {
		m := p.memberOn[h]
		return !h.open() || m != nil && (m.leaving || m.victim || m.state == machineDeleting || m.state == machineCreating)
	})
}

// sortForPacking puts the pods with the fewest pools to go to first, so that others do not use those up.
func (p *poolPlanner) sortForPacking(pending []demand) {
	type ranked struct {
		demand
		pools int
	}
	choices, all := map[packKey]int{}, make([]ranked, len(pending))
	for i, d := range pending {
		key := packKey{d.shape, d.place, nil}
		if _, known := choices[key]; !known {
			choices[key] = 0
			for _, s := range p.pools {
				if s.template != nil && s.template.misfit(d) == noMisfit {
					choices[key]++
				}
			}
		}
		all[i] = ranked{d, choices[key]}
	}
	for i, r := range sortedPointers(all, func(a, b *ranked) int {
		if a.pools != b.pools {
			return cmp.Compare(a.pools, b.pools)
		}
		return largestFirst(a.demand, b.demand)
	}) {
		pending[i] = r.demand
	}
}

// packOnComing returns the pods that are left, and how many nodes of each pool the others took.
func (p *poolPlanner) packOnComing(waiting []demand, added map[*poolState]int) (left []demand, used map[*poolState]int) {
	left, used = waiting, map[*poolState]int{}
	for _, s := range p.pools {
		if n := s.coming + s.target - s.Quantity + added[s]; n > 0 && s.template != nil {
			var hosts []*host
			hosts, left = packOnNew(s.template, n, left)
			used[s] = len(hosts)
		}
	}
	return left, used
}

// packOnNew opens up to so many copies of the template.
func packOnNew(template *host, most int, pods []demand) (hosts []*host, left []demand) {
	packer, fits := newPacker(nil), map[packKey]bool{}
	for _, d := range pods {
		key := packKey{d.shape, d.place, d.identity}
		if _, known := fits[key]; !known {
			fits[key] = template.misfit(d) == noMisfit
		}
		switch {
		case !fits[key]:
			left = append(left, d)
		case packer.place(d) >= 0:
		case len(packer.hosts) < most:
			packer.hosts = append(packer.hosts, template.clone())
			packer.place(d)
		default:
			left = append(left, d)
		}
	}
	return packer.hosts, left
}

// addNodes gives pods to the pool that wastes least, and the rest to the next. It reports whether any grew.
func (p *poolPlanner) addNodes(pods []demand, added map[*poolState]int) (grew bool) {
	type option struct {
		pool  *poolState
		nodes int
		left  []demand
		waste float64
	}
	for len(pods) > 0 {
		var options []option
		for _, s := range p.pools {
			if room := s.most - s.target - added[s]; room > 0 && s.noGrowth == "" && s.template != nil {
				if hosts, left := packOnNew(s.template, room, pods); len(hosts) > 0 {
					options = append(options, option{s, len(hosts), left, waste(hosts)})
				}
			}
		}
		if len(options) == 0 {
			break
		}
		best := slices.MinFunc(options, func(a, b option) int { return cmp.Or(cmp.Compare(a.waste, b.waste), cmp.Compare(a.nodes, b.nodes)) })
		added[best.pool] += best.nodes
		pods, grew = best.left, true
	}
	return grew
}

// waste is the unused part of the CPU plus that of the memory.
func waste(hosts []*host) (sum float64) {
	for _, i := range []int{cpuAt, memoryAt} {
		var free, all float64
		for _, h := range hosts {
			free, all = free+float64(h.free[i]), all+float64(h.allocatable[i])
		}
		sum += free / max(1, all)
	}
	return sum
}

func (p *poolPlanner) reportUnplaced(pods []demand) {
	type verdict struct{ reason, message string }
	verdicts := map[packKey]verdict{}
	for _, d := range pods {
		key := packKey{d.shape, d.place, d.identity}
		v, known := verdicts[key]
		if !known {
			v.reason, v.message = p.whyUnplaced(d)
			verdicts[key] = v
		}
		p.Report.Pending.Unplaced++
		p.unmet(d.object(), v.reason, "%s", v.message)
	}
}

func (p *poolPlanner) whyUnplaced(d demand) (reason, message string) {
	reason = "NoPoolFits"
	var causes []string
	for _, s := range p.pools {
		switch {
		case s.LeftAlone != "":
		case s.template == nil:
			causes = append(causes, s.Name+" has no node to go by, and no annotations for CPU and memory")
		case s.template.misfit(d) != noMisfit:
			causes = append(causes, fmt.Sprintf("a node of %s has %s", s.Name, p.fleet.explain(s.template.misfit(d))))
		case s.target >= s.most:
			// What the operator caps stays capped, so only a pool within its bounds keeps a node for this.
			reason, s.wanted, causes = "PoolsFull", s.Quantity <= s.most, append(causes, s.Name+" is at "+s.bound("maximum", s.most))
		default:
			reason, s.wanted, causes = "PoolsFull", true, append(causes, s.Name+" may not grow, since "+s.noGrowth)
		}
	}
	return reason, cmp.Or(strings.Join(causes, "; "), "no pool takes part")
}
