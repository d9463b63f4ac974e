package ledger

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
)

const (
	// maxReservations bounds memory. Past it the oldest is dropped, so no pod is turned away.
	maxReservations = 20_000
	// reservationTTL is how long a pod may take to show in the watch.
	reservationTTL = 10 * time.Second
	// unconfirmedTTL is the same for a pod that may well have been refused.
	unconfirmedTTL = time.Second
	// ttlPerReservation is added to that for each other pod on its way, since a large batch is slow to show.
	ttlPerReservation = 50 * time.Millisecond
	// watchTimeout is how long an answer may wait for a watch that is known to be behind.
	watchTimeout = 750 * time.Millisecond
	// shortWatchTimeout applies where the wait may be in vain, and holds up a controller's worker.
	shortWatchTimeout = 250 * time.Millisecond
)

// A reservation holds the slot of an admitted pod, which may never exist, until the watch shows it.
type reservation struct {
	reservedPod
	made      time.Time
	namespace *Namespace
	// unconfirmed is set when the ReplicaSet reports ReplicaFailure. Its pods may then have been refused, so the
	// reservation expires early.
	unconfirmed bool

	owned *owned
	byAge *list.Element
	entry entry
	// selections are those that count it, and confinedTo is its group unless it only prefers that.
	selections []*selection
	confinedTo string
}

// Reservations returns how many admitted pods and nodes the watches have yet to show.
func (l *Ledger) Reservations() int { return len(l.reservations) + len(l.joining) }

// Expire drops the reservations whose objects should have shown by now. Call it several times a second.
func (l *Ledger) Expire(now time.Time) {
	for _, r := range l.reservations {
		if now.Sub(r.made) >= reservationTTL || (r.unconfirmed && r.owned.stalled(r.made, now)) {
			l.release(r)
			l.prune(r.Namespace)
		}
	}
	for name, node := range l.joining {
		if now.Sub(node.admitted) >= reservationTTL {
			l.stopJoining(name)
		}
	}
	maps.DeleteFunc(l.relabels, func(_ string, r relabel) bool { return now.Sub(r.admitted) >= relabelTTL })
	for name := range l.cluster.unseen {
		l.prune(name)
	}
	clear(l.cluster.unseen)
}

// stalled reports that no pod of the ReplicaSet has shown for a while, since a reservation was made. ReplicaFailure
// alone is no proof: it stays until a whole round of creates has succeeded, which after a quota lifts may be hundreds.
func (o *owned) stalled(made, now time.Time) bool {
	if o.progressed {
		o.progressed, o.lastProgress = false, now
	}
	ttl := unconfirmedTTL + time.Duration(len(o.reserved)-1)*ttlPerReservation
	return now.Sub(o.lastProgress) >= ttl && now.Sub(made) >= ttl
}

func (ns *Namespace) reserve(pod reservedPod, made time.Time) *reservation {
	l, r := ns.ledger, &reservation{reservedPod: pod, made: made, namespace: ns}
	l.release(l.reservations[r.Token])
	// Only one pod of a name can exist, so this is a retry of a create that was refused.
	l.release(ns.named[r.Name])
	if len(l.reservations) >= maxReservations {
		oldest, _ := l.byAge.Front().Value.(*reservation)
		l.release(oldest)
	}

	l.reservations[r.Token], r.byAge = r, l.byAge.PushBack(r)
	ns.reserved[r] = true
	if r.Name != "" {
		ns.named[r.Name] = r
	}
	if r.owned = ns.ensureOwned(r.Owner); r.owned != nil {
		if r.Owner == r.owned.owner {
			r.Owner = r.owned.owner // frees this call's copy of the strings
		}
		rs := ns.replicaSet(r.Owner)
		r.owned.reserved, r.unconfirmed = append(r.owned.reserved, r), rs != nil && rs.failing
		r.owned.reindex()
	}
	r.recount()
	return r
}

// release takes nil too.
func (l *Ledger) release(r *reservation) {
	if r == nil {
		return
	}
	r.entry.erase()
	for _, s := range r.selections {
		s.AddUnbound(r.confinedTo, -1)
	}
	delete(l.reservations, r.Token)
	l.byAge.Remove(r.byAge)
	delete(r.namespace.reserved, r)
	delete(r.namespace.named, r.Name)
	if r.owned != nil {
		r.owned.reserved = model.Without(r.owned.reserved, r)
		r.owned.reindex()
	}
}

// recount takes nil too. While a pod of the same name is counted, the reservation is not:
// either the create will fail, or the watch is about to show that pod gone.
func (r *reservation) recount() {
	if r == nil {
		return
	}
	r.entry.erase()
	ns := r.namespace
	if pod := ns.pod(r.Name); r.Owner.Class == model.StatefulSet || (pod != nil && pod.counted()) {
		return
	}
	if p, _ := ns.stateNamed(r.PolicyKind, r.Policy).under(r.Weights); p != nil {
		r.entry = p.enter(r.owned, r.Owner, p.GroupNamed(r.Group), r.Slot)
	}
}

// agreesWithReplicas reports whether our count allows for a ReplicaSet's new pod, so that it can be decided now.
//
// The controller asks for a pod only when it has fewer than its replicas. If we count that many
// already, either a watch is behind, or some reservations are for pods that were refused and still
// hold the lowest slots. So wait for the watch, and then give up the oldest reservations.
// As long as pods and reservations never exceed replicas, no slot beyond replicas is handed out.
func (ns *Namespace) agreesWithReplicas(owner model.Owner, arrived, now time.Time) bool {
	waited, rs, o := now.Sub(arrived), ns.replicaSet(owner), ns.owners[owner.UID]
	if rs == nil || o == nil {
		return rs != nil && rs.replicas > 0 || waited >= watchTimeout
	}
	excess := o.live + len(o.reserved) + 1 - rs.replicas
	if excess <= 0 {
		return true
	}

	unconfirmed := slices.ContainsFunc(o.reserved, func(r *reservation) bool { return r.unconfirmed })
	if waited < shortWatchTimeout || (!unconfirmed && waited < watchTimeout) {
		return false
	}
	// Reservations made since this call arrived are its own batch. If the earlier ones cannot
	// account for the excess, it is the ReplicaSet that we see late, and they may all be real.
	if excess > len(o.reserved) || o.reserved[excess-1].made.After(arrived) {
		return waited >= watchTimeout
	}
	for range excess {
		ns.ledger.release(o.reserved[0])
	}
	return true
}

// unconfirmedPeers returns the reservations of other ReplicaSets that a new pod should not count, since
// their pods are being refused and may never come. worthWaiting says that a short wait may tell more:
// some of those may be real, or a ReplicaSet has yet to show whether its first pod got through.
//
// An owner that is itself being refused counts them all: it most likely shares their quota, and
// both get their slots back as they fill.
func (ns *Namespace) unconfirmedPeers(p *policyState, owner model.Owner) (entries []*entry, worthWaiting bool) {
	if rs := ns.replicaSet(owner); p.PerWorkload || rs != nil && rs.failing {
		return nil, false
	}
	for o := range ns.unproven {
		if p.tallies[tallyKey{replicaSet: o}] == nil || o.owner.UID == owner.UID || !o.arePeersOf(owner) {
			continue
		}
		worthWaiting = worthWaiting || o.live == 0
		for _, r := range o.reserved {
			// One with a name may stand for the new pod itself, and must not be left out twice.
			if r.unconfirmed && r.Name == "" {
				entries, worthWaiting = append(entries, &r.entry), true
			}
		}
	}
	return entries, worthWaiting
}
