package scheduling

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const (
	firstBackOff, longestBackOff = 5 * time.Minute, 30 * time.Minute
	// failuresLast is how long after a back-off the next failure still counts as one in a row.
	failuresLast = 3 * time.Hour
	// pauseAfterUndo keeps a node that could not be removed from being cordoned again at once.
	pauseAfterUndo = 5 * time.Minute
	// rancherActsWithin is how long a lower quantity may still take effect after someone raised it again.
	rancherActsWithin = time.Minute
	// settlingTimeouts is how many drain timeouts an empty node waits for its pool to settle.
	settlingTimeouts = 3
)

// removalOf treats a damaged annotation as one that has timed out.
func removalOf(h *host) (removal api.Removal, has bool) {
	if h == nil {
		return removal, false
	}
	text, has := h.node.Annotations[api.RemovalAnnotation]
	if has && json.Unmarshal([]byte(text), &removal) != nil {
		removal = api.Removal{}
	}
	return removal, has
}

// advance takes each removal in a pool one step on: cordoned, drained, marked, paid for. Each step
// rests on a reading made after the one before, and on nothing but what that reading shows.
func (p *poolPlanner) advance(s *poolState) {
	p.seeOffVictims(s)
	var ready []*member
	for _, m := range s.members {
		_, cordoned := removalOf(m.host)
		_, ours := m.mark()
		if m.victim || m.state == machineDeleting || !cordoned && !ours {
			continue
		}
		if why := p.whyCallOff(s, m); why != "" {
			if ours {
				p.fence(s)
			}
			p.callOff(m, why)
			continue
		}
		m.leaving = true
		switch {
		case cordoned && !p.drain(m.host):
		case !s.canShrinkNow() || cordoned && p.waitsForUpdate(m):
		case ours:
			ready = append(ready, m)
		default:
			p.markMachine(m, "its node is empty")
		}
	}
	p.giveBack(s, ready)
}

// waitsForUpdate lets a node go that never became ready, since Rancher counts as updating while it waits for one.
func (p *poolPlanner) waitsForUpdate(m *member) bool { return p.rancher.Updating && !m.stillborn() }

// canShrinkNow reports whether a lower quantity would remove exactly the Machines that we marked.
func (s *poolState) canShrinkNow() bool {
	return s.noShrink == "" && s.unsettled == "" && s.target == s.Quantity && (s.missing == 0 || s.stalled)
}

// giveBack lowers the quantity for the marked Machines, and for those that did not come.
func (p *poolPlanner) giveBack(s *poolState, ready []*member) {
	late := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !m.late || m.victim })
	if !s.canShrinkNow() || p.Request.byHand() && s.missing > 0 {
		if len(late) > 0 && s.LeftAlone == "" {
			p.unmet(p.poolObject(s), "NotJoined", "Machine %s has not joined in time, and stays since %s", late[0].Name, cmp.Or(s.noShrink, s.unsettled, "others are still appearing"))
		}
		return
	}
	// Quantity with no Machine absorbs a decrement first, so all of it has to go before any Machine can.
	unmade := min(s.missing, max(0, s.Quantity-s.least))
	// And Rancher may take any marked Machine, so every one must be ready to go.
	marks := s.count(func(m *member) bool {
		_, ours := m.mark()
		return ours
	})
	if unmade < s.missing || len(ready) < marks {
		ready = nil
	}
	for _, m := range late {
		_, ours := m.mark()
		switch {
		case ours || p.Request.byHand() || p.refused(m.object(), actionMark) || p.refused(p.poolObject(s), actionShrink):
		case s.staying()-s.missing > s.least:
			m.leaving = true
			p.markMachine(m, "it has not joined in time")
		default:
			p.unmet(p.poolObject(s), "NotJoined", "Machine %s has not joined in time, and stays since the pool is at %s", m.Name, s.bound("minimum", s.least))
		}
	}
	if unmade < s.missing {
		p.unmet(p.poolObject(s), "NotJoined", "Rancher has not made %d of its Machines in time", s.missing)
	}
	// With a mark still to be made or taken off, there would be more marks than Machines to remove.
	marking := slices.ContainsFunc(p.Writes, func(w PoolWrite) bool { return w.Object.Kind == "Machine" && w.pool == s.Name })
	if unmade+len(ready) > 0 && !marking && !p.refused(p.poolObject(s), actionShrink) {
		p.lower(s, unmade, ready)
	}
}

// seeOffVictims looks after the Machines whose decrement is written. It never lowers the quantity again.
func (p *poolPlanner) seeOffVictims(s *poolState) {
	victims := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !m.victim || m.state == machineDeleting })
	saved := s.standing <= s.Quantity && (p.Request.Restore || p.Now.Sub(s.record.Shrunk) >= rancherActsWithin)
	for _, m := range victims {
		if marked, _ := m.mark(); saved {
			p.callOff(m, "the quantity no longer asks for it to go")
		} else if !marked && s.standing > s.Quantity {
			p.markMachine(m, "the quantity was lowered for it, and its mark is gone")
		} else {
			p.notice(m.object(), "Removing", "the quantity is lowered for it, so it stays marked until Rancher removes it")
		}
	}
	if len(victims) > 0 && saved || p.Request.Restore && len(victims) == 0 {
		p.forgetVictims(s)
	}
}

// whyCallOff is empty if a removal may go on. In that case its node's pods have been given places.
func (p *poolPlanner) whyCallOff(s *poolState, m *member) string {
	removal, cordoned := removalOf(m.host)
	_, ours := m.mark()
	switch {
	case s.noShrink != "":
		return s.noShrink
	case p.refused(m.object(), actionMark):
		return "the Machine could not be marked"
	case ours && p.refusedForSure(p.poolObject(s), actionShrink):
		return "the quantity could not be lowered"
	case s.staying()-s.missing <= s.least:
		return "the pool would fall below " + s.bound("minimum", s.least)
	case !cordoned && m.joined():
		return "its node is not being drained"
	case !cordoned:
		return ""
	case !m.host.node.Spec.Unschedulable:
		return "someone has uncordoned it"
	case !p.ScaleDown && !removal.ByHand && !p.Request.byHand():
		return "scale-down is off"
	case s.wanted && m.host.ready:
		return "pods are waiting for a node of its pool"
	}
	limit, cause := p.DrainTimeout*settlingTimeouts, cmp.Or(s.unsettled, "its pool is still changing")
	if left := p.leftOn(m.host); len(left) > 0 {
		limit, cause = p.DrainTimeout, left[0].String()+" is still there"
		if i := slices.IndexFunc(left, func(t *tenant) bool { return p.refused(t.object(), actionEvict) }); i >= 0 {
			return left[i].String() + " could not be evicted"
		}
	} else if s.canShrinkNow() && !p.waitsForUpdate(m) && p.refusals(p.poolObject(s), actionShrink) == nil {
		// However late this run is, there is nothing left to wait for.
		limit = p.Now.Sub(removal.Since) + time.Second
	}
	if p.Now.Sub(removal.Since) >= limit || removal.Since.IsZero() {
		return "it took too long: " + cause
	}
	if kept := p.whyKept(m, false); kept != "" {
		return kept
	}
	return p.rehome(m)
}

// leftOn returns the pods that must be gone before the node is. One that a dead kubelet cannot finish does not count.
func (p *poolPlanner) leftOn(h *host) []*tenant {
	return slices.DeleteFunc(slices.Clone(h.tenants), func(t *tenant) bool {
		return t.stays || !t.bound || !h.ready && !t.deadline.IsZero() && p.Now.After(t.deadline)
	})
}

// drain evicts what budgets allow now, and reports whether the node is empty.
func (p *poolPlanner) drain(h *host) (empty bool) {
	left := p.leftOn(h)
	for _, t := range left {
		// One that is not ready may not need the budget. The Eviction API knows.
		if t.moves() && (p.ScaleDown || p.Request.byHand()) && (!t.ready || p.spendBudget(t)) {
			p.evict(t, "node "+h.name()+" is being removed")
		}
	}
	if len(left) > 0 {
		p.notice(h.object(), "Draining", "its removal goes on in a later run, when its pods are gone")
	}
	return len(left) == 0
}

// callOff takes the mark off first. A node that took pods again while still marked could be removed with them.
func (p *poolPlanner) callOff(m *member, why string) {
	m.leaving, p.calledOff = false, why
	if _, ours := m.mark(); ours {
		p.unmarkMachine(m, why)
	}
	if _, cordoned := removalOf(m.host); cordoned {
		p.uncordon(m.host, m.Labels[api.MachinePoolLabel], why)
		p.Memory.Paused[m.host.node.UID] = p.Now.Add(pauseAfterUndo)
	}
}

// releaseStrays undoes what we hold on Machines and nodes that belong to no pool any more.
func (p *poolPlanner) releaseStrays() {
	if p.Request.Restore {
		p.forgetGonePools()
	}
	for _, m := range p.members {
		known := slices.ContainsFunc(p.pools, func(s *poolState) bool { return s.Name == m.Labels[api.MachinePoolLabel] })
		if !known && m.DeletionTimestamp == nil {
			p.callOff(m, "it is in no pool")
		}
	}
	for _, h := range p.hosts {
		// The node of a Machine that has just gone soon follows it.
		if removal, has := removalOf(h); has && p.memberOn[h] == nil && (p.Request.Restore || h.ready && p.Now.Sub(removal.Since) >= p.DrainTimeout*settlingTimeouts) {
			p.uncordon(h, "", "it has no Machine")
		}
	}
}

// A PoolRefusal is a write of this run that failed.
type PoolRefusal struct {
	Object corev1.ObjectReference
	Action string
	// Unsure says that no answer came, so it may yet take effect.
	Unsure bool
}

func (p *poolPlanner) refusals(object corev1.ObjectReference, action string) (found []PoolRefusal) {
	for _, r := range p.Refused {
		if r.Object == object && r.Action == action {
			found = append(found, r)
		}
	}
	return found
}

func (p *poolPlanner) refused(object corev1.ObjectReference, action string) bool {
	return len(p.refusals(object, action)) > 0
}

func (p *poolPlanner) refusedForSure(object corev1.ObjectReference, action string) bool {
	found := p.refusals(object, action)
	return len(found) > 0 && !slices.ContainsFunc(found, func(r PoolRefusal) bool { return r.Unsure })
}

func machines(n int) string {
	if n == 1 {
		return "1 Machine"
	}
	return fmt.Sprint(n, " Machines")
}
