package scheduling

import (
	"container/list"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const (
	// maxReservations bounds memory. Past it the oldest is dropped, so no pod is turned away.
	maxReservations = 20_000
	// reservationLife is how long a pod may take to show in the watch.
	reservationLife = 10 * time.Second
	// doubtedLife is the same for a pod that may well have been refused.
	doubtedLife = time.Second
	// slowCreate is added for each other pod on its way, since a large batch is slow to show.
	slowCreate = 50 * time.Millisecond
	// patience is how long an answer may wait for a watch that is known to be behind.
	patience = 750 * time.Millisecond
	// briefPatience applies where the wait may be in vain, and holds up a controller's worker.
	briefPatience = 250 * time.Millisecond
)

// A token ties a reservation to its pod. Zero is none.
type token uint64

func (t token) String() string { return strconv.FormatUint(uint64(t), 16) }

func tokenOf(pod *corev1.Pod) token {
	n, err := strconv.ParseUint(pod.Annotations[api.TokenAnnotation], 16, 64)
	if err != nil {
		return 0
	}
	return token(n)
}

// A reservation holds the slot of an admitted pod, which may never exist, until the watch shows it.
type reservation struct {
	token     token
	made      time.Time
	namespace *namespace
	// name is empty for a pod that the API server will name.
	name  string
	owner owner
	// The policy and group go by name, so that the reservation outlives an edit of the policy.
	policy key
	group  string
	slot   int
	// doubted is set once its ReplicaSet shows that creates are failing.
	doubted bool

	crew    *crew
	age     *list.Element
	counted mark
}

// Reservations returns how many admitted pods and nodes the watches have yet to show.
func (l *Ledger) Reservations() int { return len(l.reservations) + len(l.joining) }

// Expire drops the reservations whose objects should have shown by now. Call it several times a second.
func (l *Ledger) Expire(now time.Time) {
	for _, r := range l.reservations {
		if now.Sub(r.made) >= reservationLife || (r.doubted && r.crew.stalled(r.made, now)) {
			l.release(r)
		}
	}
	for name, node := range l.joining {
		if now.Sub(node.admitted) >= reservationLife {
			l.stopJoining(name)
		}
	}
}

func (l *Ledger) reserve(r *reservation) {
	ns := r.namespace
	l.release(l.reservations[r.token])
	// Only one pod of a name can exist, so this is a retry of a create that was refused.
	l.release(ns.named[r.name])
	if len(l.reservations) >= maxReservations {
		oldest, _ := l.byAge.Front().Value.(*reservation)
		l.release(oldest)
	}

	l.reservations[r.token] = r
	r.age = l.byAge.PushBack(r)
	if r.name != "" {
		ns.named[r.name] = r
	}
	if r.crew = ns.crewOf(r.owner); r.crew != nil {
		r.crew.reserved = append(r.crew.reserved, r)
		rs := ns.replicaSet(r.owner)
		r.doubted = rs != nil && rs.failing
	}
	r.recount()
}

// release takes nil too.
func (l *Ledger) release(r *reservation) {
	if r == nil {
		return
	}
	r.counted.erase()
	delete(l.reservations, r.token)
	l.byAge.Remove(r.age)
	delete(r.namespace.named, r.name)
	if r.crew != nil {
		r.crew.reserved = without(r.crew.reserved, r)
		r.crew.disbandIfEmpty()
	}
}

// recount takes nil too. While a pod of the same name is counted, the reservation is not:
// either the create will fail, or the watch is about to show that pod gone.
func (r *reservation) recount() {
	if r == nil {
		return
	}
	r.counted.erase()
	if pod := r.namespace.pod(r.name); r.owner.kind == statefulSetOwner || (pod != nil && pod.counted.tally != nil) {
		return
	}
	if p, ok := r.namespace.facts[r.policy.kind][r.policy.name].(*policy); ok && p.problem == "" {
		r.counted = p.count(r.crew, r.owner, p.groupNamed(r.group), r.slot)
	}
}

func (ns *namespace) pod(name string) *podFact {
	pod, _ := ns.facts[Pods][name].(*podFact)
	return pod
}

// makeRoom reports whether a ReplicaSet's new pod can be decided now.
//
// The controller asks for a pod only when it has fewer than its replicas. If we count that many
// already, either a watch is behind, or some reservations are for pods that were refused and still
// hold the lowest slots. So wait for the watch, and then give up the oldest reservations.
// As long as pods and reservations never exceed replicas, no slot beyond replicas is handed out.
func (l *Ledger) makeRoom(ns *namespace, o owner, arrived, now time.Time) bool {
	waited := now.Sub(arrived)
	rs := ns.replicaSet(o)
	if rs == nil {
		return waited >= patience
	}
	c := ns.crews[o.uid]
	if c == nil {
		return rs.replicas > 0 || waited >= patience
	}
	excess := c.live + len(c.reserved) + 1 - rs.replicas
	if excess <= 0 {
		return true
	}

	doubted := slices.ContainsFunc(c.reserved, func(r *reservation) bool { return r.doubted })
	if waited < briefPatience || (!doubted && waited < patience) {
		return false
	}
	// Reservations made since this call arrived are its own batch. If the earlier ones cannot
	// account for the excess, it is the ReplicaSet that we see late, and they may all be real.
	if excess > len(c.reserved) || c.reserved[excess-1].made.After(arrived) {
		return waited >= patience
	}
	for range excess {
		l.release(c.reserved[0])
	}
	return true
}

// doubtfulFor returns the reservations of other ReplicaSets that a new pod should not count, since
// their pods are being refused and may never come. unsettled says that a short wait may tell more:
// some of those may be real, or a ReplicaSet has yet to show whether its first pod got through.
//
// An owner that is itself being refused counts them all: it most likely shares their quota, and
// both get their slots back as they fill.
func (p *policy) doubtfulFor(ns *namespace, o owner) (doubtful []*mark, unsettled bool) {
	if rs := ns.replicaSet(o); p.perWorkload || rs != nil && rs.failing {
		return nil, false
	}
	for key := range p.tallies {
		c := key.crew
		if c == nil || len(c.reserved) == 0 || c.owner.uid == o.uid || !c.countsFor(o) {
			continue
		}
		unsettled = unsettled || c.live == 0
		for _, r := range c.reserved {
			// One with a name may be set aside already, as standing for the new pod itself.
			if r.doubted && r.name == "" {
				doubtful, unsettled = append(doubtful, &r.counted), true
			}
		}
	}
	return doubtful, unsettled
}
