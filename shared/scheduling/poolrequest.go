package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A PoolRequest is what someone asks for in place of the job's own work. The zero one asks for nothing.
type PoolRequest struct {
	List, Restore bool
	// Pool is to have Size machines.
	Pool string
	Size int
	// Node is to be removed.
	Node string
	// Begun says that an earlier run has started on it, so that what was called off is not begun again.
	Begun bool
}

func (r PoolRequest) byHand() bool { return r.Pool != "" || r.Node != "" }

const askedFor = "it was asked for by hand"

// doByHand skips the timers and the test for underuse, and no other check.
func (p *poolPlanner) doByHand() {
	s, m := p.requested()
	if s == nil {
		return
	}
	// Pending pods take their room, and other removals theirs, but only this pool is written.
	p.grow()
	for _, other := range p.pools {
		if other.target = other.Quantity; other != s {
			p.advance(other)
		}
	}
	p.Writes, p.Notices, p.Unmet, p.calledOff = nil, nil, 0, ""
	p.advance(s)

	steps := len(p.Writes)
	var why string
	if m != nil {
		why = p.removeByHand(s, m)
		p.Unfinished = m.leaving && !m.victim
	} else {
		why = p.resizeByHand(s)
		p.Unfinished = s.target > p.Request.Size
	}
	if why != "" {
		p.Writes, p.Unfinished, p.Refusal = p.Writes[:steps], false, why
	}
}

// requested returns the pool, and the member if a node is asked for. The pool is nil if there is nothing to do.
func (p *poolPlanner) requested() (*poolState, *member) {
	name := p.Request.Pool
	var m *member
	if node := p.Request.Node; node != "" {
		i := slices.IndexFunc(p.hosts, func(h *host) bool { return h.name() == node })
		if i >= 0 {
			m = p.memberOn[p.hosts[i]]
		}
		switch {
		case m != nil:
			name = m.Labels[api.MachinePoolLabel]
		case p.Request.Begun: // it has gone since
			return nil, nil
		case i < 0:
			p.Refusal = fmt.Sprintf("there is no node %q", node)
			return nil, nil
		default:
			p.Refusal = fmt.Sprintf("node %s is no Machine of Rancher's cluster %s", node, p.rancher.Cluster.Name)
			return nil, nil
		}
	}
	var names []string
	for _, s := range p.pools {
		if names = append(names, s.Name); s.Name == name {
			return s, m
		}
	}
	p.Refusal = fmt.Sprintf("there is no pool %q; the pools are: %s", name, strings.Join(names, ", "))
	return nil, nil
}

// hadItsTry says why a request that has had its try is not begun again.
func (p *poolPlanner) hadItsTry() string {
	if p.calledOff != "" {
		return "the removal is called off, since " + p.calledOff
	}
	if p.Request.Begun || len(p.Refused) > 0 {
		return "the removal was called off; the Events say why"
	}
	return ""
}

func (p *poolPlanner) removeByHand(s *poolState, m *member) (refusal string) {
	if m.leaving || m.victim || m.state == machineDeleting {
		return ""
	}
	if why := p.hadItsTry(); why != "" {
		return why
	}
	if why := p.begin(candidate{member: m, pool: s}, askedFor); why != "" {
		return fmt.Sprintf("node %s stays: %s", m.host.name(), why)
	}
	return ""
}

func (p *poolPlanner) resizeByHand(s *poolState) (refusal string) {
	switch size := p.Request.Size; {
	case cmp.Or(p.stopped, s.LeftAlone) != "":
		return fmt.Sprintf("pool %s is left alone: %s", s.Name, cmp.Or(p.stopped, s.LeftAlone))
	case size < s.least:
		return fmt.Sprintf("%d is below %s", size, s.bound("minimum", s.least))
	case size > s.most:
		return fmt.Sprintf("%d is over %s", size, s.bound("maximum", s.most))
	case size == s.staying():
		return ""
	case size < s.staying():
		if why := p.hadItsTry(); why != "" {
			return why
		}
		return p.shrinkByHand(s, size)
	case s.staying() != s.Quantity:
		return fmt.Sprintf("removals under way take pool %s to %d; wait for them, or undo them with --restore", s.Name, s.staying())
	case s.noGrowth != "":
		return fmt.Sprintf("pool %s may not grow, since %s", s.Name, s.noGrowth)
	}
	s.target = p.Request.Size
	p.raise(s, askedFor)
	return ""
}

// shrinkByHand begins all the removals that it takes, or none. Machines that have not joined go first.
func (p *poolPlanner) shrinkByHand(s *poolState, size int) (refusal string) {
	if s.missing > 0 || !s.canShrinkNow() {
		return fmt.Sprintf("pool %s may not shrink now: %s", s.Name, cmp.Or(s.noShrink, s.unsettled, "its Machines are still appearing or going"))
	}
	for _, m := range s.members {
		if m.host == nil && m.joined() {
			return fmt.Sprintf("Machine %s has lost its node, so it cannot be drained; delete it in Rancher first", m.Name)
		}
		if s.staying() > size && !m.joined() && !m.leaving {
			m.leaving = true
			p.markMachine(m, askedFor)
		}
	}
	var causes []string
	for _, c := range p.candidates(s) {
		if s.staying() == size {
			break
		}
		if why := p.begin(c, askedFor); why != "" {
			causes = append(causes, c.host.name()+": "+why)
		}
	}
	if s.staying() > size {
		return fmt.Sprintf("pool %s can shrink only to %d. %s", s.Name, s.staying(), strings.Join(causes[:min(len(causes), 10)], "; "))
	}
	return ""
}
