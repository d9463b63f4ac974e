package scheduling

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

type replicaSetFact struct {
	namespace, name string
	uid             types.UID
	// workload is the controller whose revision this is, or "".
	workload string
	revision int
	replicas int
	// failing means that its last attempt to create pods was refused, by a quota for one.
	failing bool
}

// ReplicaSetFact keeps a ReplicaSet's size and its place among the revisions of its workload.
func ReplicaSetFact(rs *appsv1.ReplicaSet) Fact {
	fact := &replicaSetFact{
		namespace: rs.Namespace,
		name:      rs.Name,
		uid:       rs.UID,
		replicas:  int(ptr.Deref(rs.Spec.Replicas, 1)),
		failing: slices.ContainsFunc(rs.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
			return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
		}),
	}
	revision, err := strconv.Atoi(cmp.Or(rs.Annotations[api.DeploymentRevisionAnnotation], rs.Annotations[api.RolloutRevisionAnnotation]))
	// Without a revision number, the ReplicaSets of one controller may well be meant to run side by side.
	if ref := metav1.GetControllerOfNoCopy(rs); ref != nil && err == nil {
		fact.workload, fact.revision = workloadName(ref.Kind, ref.Name), revision
	}
	return fact
}

func (rs *replicaSetFact) key() key { return key{ReplicaSets, rs.namespace, rs.name} }

func (rs *replicaSetFact) same(other Fact) bool {
	o, ok := other.(*replicaSetFact)
	return ok && *rs == *o
}

func (rs *replicaSetFact) enter(l *Ledger) {
	ns := l.namespace(rs.namespace)
	if rs.workload != "" {
		ns.revisions[rs.workload] = append(ns.revisions[rs.workload], rs)
	}
	if c := ns.crews[rs.uid]; c != nil && rs.failing {
		for _, r := range c.reserved {
			r.doubted = true
		}
	}
}

func (rs *replicaSetFact) leave(l *Ledger) {
	unlist(l.namespace(rs.namespace).revisions, rs.workload, rs)
}

// A crew is the pods and reservations of one ReplicaSet. It lasts as long as they do, whether or
// not the ReplicaSet itself has been seen. The nil crew stands for all other pods.
type crew struct {
	namespace *namespace
	owner     owner
	live      int
	// reserved is oldest first.
	reserved []*reservation
	// stirred is set when a reserved pod shows. Expire turns that into lastShown.
	stirred   bool
	lastShown time.Time
}

// stalled reports that neither a reservation made then nor any other has got through lately. A
// ReplicaSet says that it is failing until a whole round of creates has succeeded, which after a quota is lifted may be hundreds.
func (c *crew) stalled(made, now time.Time) bool {
	if c.stirred {
		c.stirred, c.lastShown = false, now
	}
	life := doubtedLife + time.Duration(len(c.reserved)-1)*slowCreate
	return now.Sub(c.lastShown) >= life && now.Sub(made) >= life
}

// crewOf makes the crew if it is missing, so the caller must add a member.
func (ns *namespace) crewOf(o owner) *crew {
	if o.kind != replicaSetOwner {
		return nil
	}
	if ns.crews[o.uid] == nil {
		ns.crews[o.uid] = &crew{namespace: ns, owner: o}
	}
	return ns.crews[o.uid]
}

func (c *crew) addLive(n int) {
	if c != nil {
		c.live += n
		c.disbandIfEmpty()
	}
}

func (c *crew) disbandIfEmpty() {
	if c.live == 0 && len(c.reserved) == 0 {
		delete(c.namespace.crews, c.owner.uid)
	}
}

// replicaSet returns the owner's fact, or nil.
func (ns *namespace) replicaSet(o owner) *replicaSetFact {
	if rs, ok := ns.facts[ReplicaSets][o.name].(*replicaSetFact); ok && rs.uid == o.uid {
		return rs
	}
	return nil
}

func (ns *namespace) workloadOf(o owner) string {
	if rs := ns.replicaSet(o); rs != nil {
		return rs.workload
	}
	return o.workload
}

// workloadLabel names what a pod belongs to, across its revisions.
func (ns *namespace) workloadLabel(o owner) string {
	if o.kind == noOwner {
		return "Pod"
	}
	return cmp.Or(ns.workloadOf(o), workloadName(o.kindName, o.name))
}

func (ns *namespace) superseded(o owner) bool {
	rs := ns.replicaSet(o)
	return rs != nil && slices.ContainsFunc(ns.revisions[rs.workload], func(other *replicaSetFact) bool { return other.revision > rs.revision })
}

// countsFor reports whether the crew's pods are peers of a new pod of that owner. Other revisions
// of the pod's own workload, and superseded revisions of any other, are on their way out.
func (c *crew) countsFor(o owner) bool {
	if c == nil || c.owner.uid == o.uid {
		return true
	}
	ns := c.namespace
	if workload := ns.workloadOf(c.owner); workload != "" && workload == ns.workloadOf(o) {
		return false
	}
	return !ns.superseded(c.owner)
}
