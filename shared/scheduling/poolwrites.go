package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const (
	actionMark   = "mark"
	actionEvict  = "evict"
	actionShrink = "shrink"
)

// A PoolWrite is a patch to a Node, a Machine or, for a MachinePool, the Cluster. For a Pod it is an eviction.
type PoolWrite struct {
	Object                   corev1.ObjectReference
	Action, From, To, Reason string
	Patch                    []byte
	// Writes of one chain are safe only in their order.
	Chain string
	// Counted says that it starts something, and so counts against the change limit. What it starts is finished whatever the limit.
	Counted bool
	// Continues says that the next step can follow at once, on a fresh reading.
	Continues bool

	pool string
}

func (p *poolPlanner) write(w PoolWrite) {
	w.Chain = cmp.Or(w.Chain, w.Object.Kind+"/"+w.Object.Namespace+"/"+w.Object.Name)
	if w.Counted {
		p.Allowance--
	}
	p.Writes = append(p.Writes, w)
}

func undoChain(pool string) string { return "undo/" + pool }

// poolPatch depends on this pool's entry and record alone, so edits to other pools neither stop it nor are lost.
func (p *poolPlanner) poolPatch(s *poolState, quantity int, record *api.PoolRecord) []byte {
	cluster, key, entry := &p.rancher.Cluster, api.PoolRecordAnnotation(s.Name), index("/spec/rkeConfig/machinePools", s.index)
	var ops patch
	ops.test(uidPath, cluster.UID)
	ops.test(entry, s.Entry)
	ops.testAnnotation(cluster.Annotations, key)
	if quantity != s.Quantity {
		ops.add(entry+"/quantity", quantity)
	}
	text := ""
	if record != nil {
		text = string(mustEncode(record))
	}
	ops.setAnnotation(cluster.Annotations, key, text)
	return ops.encode()
}

func (p *poolPlanner) raise(s *poolState, why string) {
	if p.Allowance <= 0 || p.refused(p.poolObject(s), "grow") {
		if s.target = s.Quantity; p.Allowance <= 0 {
			p.Deferred++
		}
		return
	}
	record := s.record
	record.Grown, record.Victims = p.Now, nil
	p.Memory.Unfilled[s.Name] = UnfilledTimer{s.target, s.filled(), p.Now}
	p.write(PoolWrite{
		Object: p.poolObject(s), Action: "grow", From: strconv.Itoa(s.Quantity), To: strconv.Itoa(s.target), Reason: why,
		Patch: p.poolPatch(s, s.target, &record), Counted: true,
	})
}

// lower records the victims in the same patch as the quantity, so that no later run pays for them again.
func (p *poolPlanner) lower(s *poolState, unmade int, victims []*member) {
	record := s.record
	record.Shrunk, record.Victims = p.Now, nil
	var reasons, names []string
	failed := unmade > 0
	for _, m := range victims {
		record.Victims, names, failed, m.victim = append(record.Victims, m.UID), append(names, m.Name), failed || m.late || m.stillborn(), true
	}
	if len(names) > 0 {
		reasons = append(reasons, "to remove "+strings.Join(names, ", "))
	}
	if unmade > 0 {
		reasons = append(reasons, "to give back "+machines(unmade)+" that Rancher did not make in time")
	}
	if failed {
		if p.Now.Sub(record.BackOffUntil) > failuresLast {
			record.Failures = 0
		}
		record.Failures = max(0, record.Failures) + 1
		record.BackOffUntil = p.Now.Add(min(firstBackOff<<min(record.Failures-1, 8), longestBackOff))
		p.unmet(p.poolObject(s), "BackOff", "machines did not join in time, so it does not grow before %s", record.BackOffUntil.Format(time.RFC3339))
	}
	s.target = s.Quantity - unmade - len(victims)
	p.write(PoolWrite{
		Object: p.poolObject(s), Action: actionShrink, From: strconv.Itoa(s.Quantity), To: strconv.Itoa(s.target), Reason: strings.Join(reasons, ", and "),
		Patch: p.poolPatch(s, s.target, &record),
	})
}

// forgetVictims comes after their marks and cordons are undone. A restore removes the whole record.
func (p *poolPlanner) forgetVictims(s *poolState) {
	if _, has := p.rancher.Cluster.Annotations[api.PoolRecordAnnotation(s.Name)]; !has || s.fenced {
		return
	}
	record := new(s.record)
	if record.Victims = nil; p.Request.Restore {
		record = nil
	}
	p.write(PoolWrite{Object: p.poolObject(s), Action: "forget", Reason: "no removal is under way", Patch: p.poolPatch(s, s.Quantity, record), Chain: undoChain(s.Name)})
}

// fence comes before a mark is taken off. A decrement that got no answer may still arrive, in this run or after a
// killed one, and would then remove the oldest Machine. It tests the record, so changing that voids it.
func (p *poolPlanner) fence(s *poolState) {
	const action = "fence"
	if object := p.poolObject(s); !s.fenced && !p.refusedForSure(object, actionShrink) && !p.refusedForSure(object, action) {
		record := s.record
		record.Undone, s.fenced = record.Undone+1, true
		p.write(PoolWrite{
			Object: object, Action: action, Reason: "so that no late decrement can take effect", Patch: p.poolPatch(s, s.Quantity, &record),
			Chain: undoChain(s.Name), Continues: p.Request.Restore,
		})
	}
}

// forgetGonePools is for a restore.
func (p *poolPlanner) forgetGonePools() {
	cluster := &p.rancher.Cluster
	for _, key := range slices.Sorted(maps.Keys(cluster.Annotations)) {
		name, ours := strings.CutPrefix(key, api.PoolRecordPrefix)
		if ours && !slices.ContainsFunc(p.pools, func(s *poolState) bool { return api.PoolRecordAnnotation(s.Name) == key }) {
			var ops patch
			ops.setAnnotation(cluster.Annotations, key, "")
			p.write(PoolWrite{Object: p.poolObject(&poolState{MachinePool: &MachinePool{Name: name}}), Action: "forget", Reason: "the pool is gone", Patch: ops.encode()})
		}
	}
}

func markPatch(m *member, value string) []byte {
	var ops patch
	ops.test(uidPath, m.UID)
	ops.testAnnotation(m.Annotations, api.DeleteMachineAnnotation)
	ops.setAnnotation(m.Annotations, api.DeleteMachineAnnotation, value)
	return ops.encode()
}

func (p *poolPlanner) markMachine(m *member, why string) {
	p.write(PoolWrite{Object: m.object(), Action: actionMark, Reason: why, Patch: markPatch(m, api.OurMark), Continues: true, pool: m.Labels[api.MachinePoolLabel]})
}

func (p *poolPlanner) unmarkMachine(m *member, why string) {
	pool := m.Labels[api.MachinePoolLabel]
	p.write(PoolWrite{Object: m.object(), Action: "unmark", Reason: why, Patch: markPatch(m, ""), Chain: undoChain(pool), pool: pool})
}

func nodePatch(h *host, removal string, cordoned bool) []byte {
	var ops patch
	ops.test(uidPath, h.node.UID)
	ops.testAnnotation(h.node.Annotations, api.RemovalAnnotation)
	const path = "/spec/unschedulable"
	if h.node.Spec.Unschedulable {
		ops.test(path, true)
	} else {
		ops.test(path, nil)
	}
	if cordoned {
		ops.add(path, true)
	} else if h.node.Spec.Unschedulable {
		ops.remove(path)
	}
	ops.setAnnotation(h.node.Annotations, api.RemovalAnnotation, removal)
	return ops.encode()
}

func (p *poolPlanner) cordon(h *host, why string) {
	removal := mustEncode(api.Removal{Since: p.Now, WasCordoned: h.node.Spec.Unschedulable, ByHand: p.Request.byHand()})
	p.write(PoolWrite{Object: h.object(), Action: "cordon", Reason: why, Patch: nodePatch(h, string(removal), true), Counted: true, Continues: true})
}

func (p *poolPlanner) uncordon(h *host, pool, why string) {
	removal, _ := removalOf(h)
	p.write(PoolWrite{Object: h.object(), Action: "uncordon", Reason: why, Patch: nodePatch(h, "", removal.WasCordoned && h.node.Spec.Unschedulable), Chain: undoChain(pool)})
}

func (p *poolPlanner) evict(t *tenant, why string) {
	p.write(PoolWrite{Object: t.object(), Action: actionEvict, From: t.node, Reason: why})
}
