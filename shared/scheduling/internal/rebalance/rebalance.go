package rebalance

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

func (p *policyPlanner) blockf(format string, args ...any) {
	if p.blocked == "" {
		p.blocked = fmt.Sprintf(format, args...)
	}
}

// rebalance moves the fewest pods that restore a split, as far as is safe now.
func (p *policyPlanner) rebalance(s *split) {
	if p.underWay[s.key] {
		if record, known := p.previous.Moves[s.key]; known {
			p.Memory.Moves[s.key] = record
		}
		return
	}
	if !p.policy.Rebalance {
		return
	}
	record, changing := p.previous.Moves[s.key], p.changingWorkload(s)
	if delete(p.Memory.Moves, s.key); changing == "" {
		p.regroup(s)
		record = p.checkLastMoves(s, record)
	}
	switch {
	case s.missing() == 0 && p.brokenSpreads(s) == 0:
		p.moving = p.moving || s.regrouped
		// Failures are not forgotten at once, since a workload may be in balance at one size and not at the next.
		if p.Now.Sub(record.NotBefore) >= longestMoveBackOff {
			return
		}
	case !p.AllowEvictions:
		p.blockf("the chart does not allow evictions")
	case p.sum.Closed && record.Moved == 0 && !s.regrouped:
		if p.sum.NextWindow.IsZero() {
			p.blockf("no window ever opens")
		}
	case p.WebhookDown != "":
		p.blockf("%s", p.WebhookDown)
	case p.replicaFailure(s) != "":
		p.blockf("%s", p.replicaFailure(s))
	case p.Evicted || record.Moved > 0 || s.regrouped:
		// Earlier moves have yet to land, or admission has yet to see the regrouped pods.
		if p.moving = true; p.Evicted && record.Moved == 0 {
			p.after(time.Second) // the next run may begin what this one no longer does
		}
	case changing != "":
		p.waitf("%s is not ready, or is changing", changing)
	case p.before(record.NotBefore) && !record.NoRoom:
		p.blockf("pods that were moved did not land where meant, so the next try is at %s",
			record.NotBefore.Format(time.RFC3339))
	case len(p.Memory.Moves) >= maxRecords:
		p.blockf("moves are being followed for %d other workloads", maxRecords)
	default:
		p.moveSome(s, &record)
	}
	if record.Moved+record.Failures > 0 {
		p.Memory.Moves[s.key] = record
	}
}

// changingWorkload names a workload of the split that is not at its size or has two revisions, or is empty.
// The counts mean little until that is over.
func (p *policyPlanner) changingWorkload(s *split) string {
	workloads := []*workload{s.pods[0].workload}
	if !p.policy.PerWorkload && !s.byOrdinal {
		workloads = slices.DeleteFunc(slices.Clone(p.workloads), func(w *workload) bool {
			return w.pods[0].Owner().Class == model.StatefulSet
		})
	}
	revision := func(pod *pod) string { return pod.Labels().Get(appsv1.StatefulSetRevisionLabel) }
	for _, w := range workloads {
		first, owner := w.pods[0], w.pods[0].Owner()
		replicas, known := p.ns.Replicas(owner)
		// A ReplicaSet replaces a pod that is still terminating, and other controllers may not.
		terminating := p.snapshot.terminating[owner.UID] && (!known || owner.Class == model.StatefulSet)
		otherRevision := func(pod *pod) bool { return pod.Owner().UID != owner.UID || revision(pod) != revision(first) }
		rollingOut := p.ns.Superseded(owner) || slices.ContainsFunc(w.pods, otherRevision)
		if first.replaceable() && (terminating || known && len(w.pods) != replicas || rollingOut) {
			return w.name
		}
	}
	return ""
}

// regroup spares an eviction where a pod's node is also in a group that lacks a pod.
func (p *policyPlanner) regroup(s *split) {
	for _, pod := range s.pods {
		node := p.ns.Node(pod.NodeName())
		if node == nil || pod.group == policy.NoGroup || pod.transient() {
			continue
		}
		for to := range p.policy.Groups {
			if s.hasSurplus(pod.group) && s.lacks(to) && p.policy.Groups[to].Contains(node.Labels) &&
				(!s.byOrdinal || p.ordinalGroup(pod) == to) {
				s.shift(pod.group, to)
				pod.group, s.regrouped = to, true
				break
			}
		}
	}
}
