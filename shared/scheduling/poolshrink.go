package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// maxTimers keeps the memory within its ConfigMap. Further nodes get their turn as these go.
const maxTimers = 1000

// A candidate is a node that might go.
type candidate struct {
	*member
	pool  *poolState
	usage float64
}

// candidates returns the nodes that are not leaving yet, the least used first.
func (p *poolPlanner) candidates(pools ...*poolState) (all []candidate) {
	for _, s := range pools {
		for _, m := range s.members {
			if m.host == nil || m.leaving || m.victim || m.state == machineDeleting || s.LeftAlone != "" {
				continue
			}
			c := candidate{m, s, m.host.usage()}
			// DaemonSets alone keep no node.
			if !slices.ContainsFunc(m.host.tenants, (*tenant).moves) {
				c.usage = 0
			}
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(a.usage, b.usage) })
	return all
}

// shrink begins the removal of nodes that have been underused for long enough, or that put their pool over its maximum.
func (p *poolPlanner) shrink() {
	var grown time.Time
	busy := map[*poolState]bool{}
	for _, s := range p.pools {
		if s.target > s.Quantity {
			grown = p.Now
		} else if s.record.Grown.After(grown) {
			grown = s.record.Grown
		}
		busy[s] = s.staying() < s.target || s.target != s.Quantity
	}

	for _, c := range p.candidates(p.pools...) {
		status, why := p.whyUnneeded(c, grown)
		if why == "" {
			continue
		}
		status.Status = cmp.Or(status.Status, when(busy[c.pool], "its pool is already changing"))
		if status.Status == "" {
			status.Status = p.pausedFor(c)
		}
		if status.Status == "" {
			status.Status = p.tryToRemove(c, why)
		}
		p.Report.Idle = append(p.Report.Idle, status)
	}
	for _, s := range p.pools {
		if s.staying() > s.most && s.LeftAlone == "" && !busy[s] && p.Allowance > 0 {
			p.unmet(p.poolObject(s), "OverMaximum", "it is over %s, but %s", s.bound("maximum", s.most), cmp.Or(s.noShrink, s.unsettled, "no more of its nodes can go"))
		}
	}
}

// whyUnneeded is empty for a node that is needed. The status says what an unneeded one still waits for, if anything.
func (p *poolPlanner) whyUnneeded(c candidate, grown time.Time) (status IdleNode, why string) {
	status = IdleNode{Node: c.host.name(), Pool: c.pool.Name, UsedPercent: int(c.usage*100 + 0.5)}
	underused := c.usage*100 < float64(p.UnderusedPercent) && c.state == machineRunning
	if underused {
		status.Since = p.timeIdle(c)
	}
	switch {
	case c.stillborn():
		why = "it has not become ready in time"
	case c.pool.staying() > c.pool.most:
		why = "its pool is over " + c.pool.bound("maximum", c.pool.most)
	case underused:
		why = fmt.Sprintf("it has been under %d%% used since %s", p.UnderusedPercent, status.Since.Format(time.RFC3339))
		status.Status = p.waitFor(c, status.Since, grown)
	}
	return status, why
}

// staying is the quantity once the removals under way are done.
func (s *poolState) staying() int {
	return s.target - s.count(func(m *member) bool { return m.leaving && !m.victim })
}

func (p *poolPlanner) timeIdle(c candidate) time.Time {
	since, known := p.before.Idle[c.host.node.UID]
	if !known || since.After(p.Now) {
		since = p.Now
	}
	// Timers that run keep their place, so that they can end.
	if known || p.newTimers < maxTimers-len(p.before.Idle) {
		p.Memory.Idle[c.host.node.UID] = since
		if !known {
			p.newTimers++
		}
	}
	return since
}

func (p *poolPlanner) waitFor(c candidate, since, grown time.Time) string {
	if c.pool.staying() <= c.pool.least {
		return "its pool is at " + c.pool.bound("minimum", c.pool.least)
	}
	due := slices.MaxFunc([]time.Time{since.Add(p.UnneededTime), grown.Add(p.DelayAfterAdd)}, time.Time.Compare)
	if !due.After(p.Now) {
		return ""
	}
	return cmp.Or(p.whyKept(c.member, true), "it waits until "+due.Format(time.RFC3339))
}

func (p *poolPlanner) pausedFor(c candidate) string {
	switch until := p.Memory.Paused[c.host.node.UID]; {
	case !p.ScaleDown:
		return "scale-down is off"
	case !until.IsZero():
		return "its last removal was called off, so it waits until " + until.Format(time.RFC3339)
	case c.host.node.Spec.Unschedulable:
		return "someone else has cordoned it"
	case !c.host.ready && !c.stillborn():
		return "it is not ready"
	case p.Allowance <= 0:
		p.Deferred++
		return "the run is at its change limit"
	}
	return ""
}

func (p *poolPlanner) tryToRemove(c candidate, why string) (status string) {
	if blocked := p.begin(c, why); blocked != "" {
		p.notice(c.host.object(), "Blocked", "%s, but %s", why, blocked)
		return blocked
	}
	return "its removal begins"
}

// begin cordons a node if every check passes, or else says why not.
func (p *poolPlanner) begin(c candidate, why string) (blocked string) {
	s := c.pool
	switch {
	case s.staying() <= s.least:
		blocked = "its pool would fall below " + s.bound("minimum", s.least)
	case s.missing > 0:
		blocked = "its pool lacks Machines, which would absorb a lower quantity"
	case p.waitsForUpdate(c.member):
		blocked = "Rancher is updating the cluster"
	case s.wanted && c.host.ready:
		blocked = "pods are waiting for a node of its pool"
	case slices.ContainsFunc(c.host.tenants, func(t *tenant) bool { return t.moves() && t.node != c.host.name() || !t.bound }):
		blocked = "other pods are about to go there"
	}
	if blocked = cmp.Or(s.noShrink, s.unsettled, blocked, p.whyKept(c.member, true)); blocked != "" {
		return blocked
	}
	if blocked = p.rehome(c.member); blocked != "" {
		return blocked
	}
	evictions := 0
	for _, t := range c.host.tenants {
		if t.moves() {
			evictions++
			p.spendBudget(t)
		}
	}
	p.cordon(c.host, fmt.Sprintf("%s; then %d of its pods are evicted, Machine %s is marked, and %s goes to %d", why, evictions, c.Name, s.Name, s.staying()))
	return ""
}

// whyKept has the rules that do not depend on other nodes. A budget with no room keeps a drain from
// starting, but one under way only waits for it.
func (p *poolPlanner) whyKept(m *member, starting bool) string {
	switch node := &m.host.node; {
	case says(node.Annotations, api.ScaleDownDisabledAnnotation, "true"):
		return "it is annotated " + api.ScaleDownDisabledAnnotation
	case ignored(node.Labels):
		return "it is labelled " + api.IgnoreLabel
	case p.contested[m.host]:
		return "more than one Machine matches it"
	}
	for _, t := range m.host.tenants {
		if !t.moves() || !t.bound || t.node != m.host.name() {
			continue
		}
		switch budgets := p.fleet.budgetsOf(t); {
		case t.pinned != "":
			return fmt.Sprintf("%s %s", t, t.pinned)
		case len(budgets) > 1:
			return fmt.Sprintf("%s is under more than one PodDisruptionBudget, so it cannot be evicted", t)
		case len(budgets) == 0 && t.system:
			return fmt.Sprintf("%s is in kube-system, and has no PodDisruptionBudget", t)
		case len(budgets) == 1 && starting && p.spent[budgets[0]] >= budgets[0].allowed:
			return fmt.Sprintf("PodDisruptionBudget %s has no room for %s", budgets[0].name, t)
		}
	}
	return ""
}

// spendBudget reports whether the pod's budget still had room.
func (p *poolPlanner) spendBudget(t *tenant) bool {
	for _, b := range p.fleet.budgetsOf(t) {
		if p.spent[b]++; p.spent[b] > b.allowed {
			return false
		}
	}
	return true
}

// rehome gives the node's pods places elsewhere and takes it out of the running, or changes nothing and says why.
func (p *poolPlanner) rehome(m *member) (blocked string) {
	if p.spare == nil {
		// The fullest first, so that the others stay free to go.
		p.spare = p.destinations()
		slices.SortStableFunc(p.spare, func(a, b *host) int { return cmp.Compare(b.usage(), a.usage()) })
	}
	others := slices.DeleteFunc(slices.Clone(p.spare), func(h *host) bool { return h == m.host })
	if self := p.selfDemand(); m.host.bars(self) == noMisfit && !slices.ContainsFunc(others, func(h *host) bool { return h.couldRun(self) }) {
		return "it is the last node that can run this job"
	}

	var moving []demand
	for _, t := range m.host.tenants {
		if t.moves() && !t.expendable {
			moving = append(moving, p.fleet.demandOf(t))
		}
	}
	slices.SortFunc(moving, largestFirst)
	was := map[*host]*host{}
	for _, d := range moving {
		i := slices.IndexFunc(others, func(h *host) bool { return d.unknown == "" && h.misfit(d) == noMisfit })
		if i < 0 {
			for h, before := range was {
				*h = *before
			}
			if d.unknown != "" {
				return fmt.Sprintf("we cannot tell where %s fits, given %s", d.tenant, d.unknown)
			}
			return fmt.Sprintf("%s fits nowhere else", d.tenant)
		}
		if was[others[i]] == nil {
			was[others[i]] = others[i].clone()
		}
		others[i].add(d.tenant)
	}
	m.leaving, p.spare = true, others
	return ""
}

// couldRun leaves out the node's other pods, since the job's priority lets it take their place.
func (h *host) couldRun(d demand) bool { return newHost(h.fleetNode).misfit(d) == noMisfit }
