package rebalance

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/disruption"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// move releases or evicts a pod, if admission would send its successor where the round wants one, and that is safe.
// It returns that group, or policy.NoGroup if the pod stays.
func (p *policyPlanner) move(r *round, pod *pod) int {
	w, purpose := pod.workload, disruption.Rebalance
	if w.surges {
		purpose = disruption.Release
	}
	if why := cmp.Or(p.rules.WhyNotEvicted(pod.PodInfo, purpose), p.whyHeldBack(pod)); why != "" {
		p.blockf("pod %s %s", pod.Name, why)
		p.waits = p.waits || p.justReady(w)
		return policy.NoGroup
	}
	to, required, commit := p.successor(pod)
	if p.hasRoomElsewhere(r, pod, to) {
		if r.over, p.moving = true, true; r.record.Moved == 0 { // or the mark would turn away their successors
			p.markFull(w, to, p.Now.Add(p.backOff(1, longestFallback)))
		}
		return policy.NoGroup
	}
	if !p.isWanted(r, pod, to) {
		p.blockf("admission would not send the successor of pod %s to a group that lacks one", pod.Name)
		return policy.NoGroup
	}
	write := plan.Write{
		Object: pod.Reference(), Action: plan.Evict, From: p.policy.GroupName(pod.group), To: p.policy.GroupName(to),
		// The runner passes on the memory of a round that has a chain, and a later round must know of this move.
		Chain: string(pod.UID), Cost: 1, TrySuccessor: true,
	}
	write.Reason = fmt.Sprintf("%s has %d of %d pods under %s", write.To, r.actual[to], r.wanted[to], p.policy)
	if r.goal == mendSpread {
		write.Reason = "the spread of " + w.name + " is over its maxSkew"
	}

	next, node, why := p.destination(r, pod, to)
	asks := r.goal == fillGroups && required && !r.needRoom && len(next.Volumes.Affinity) == 0
	switch {
	case why != "":
		p.blockf("%s", why)
		return policy.NoGroup
	case node != nil:
	case asks && w.surges:
		write.Reason += ", and no node with room; its successor asks an autoscaler for one"
	case asks && len(w.pods) > 1 && p.startProbe(to):
		r.over, r.recorded.probePod = true, pod.UID
		write.Reason += ", and no node with room; this one pod asks an autoscaler for one"
	default:
		p.blockf("no node of %s can take pod %s", write.To, pod.Name)
		return policy.NoGroup
	}

	commit()
	next.assume(node)
	if w.surges {
		write = p.release(pod, write, api.Surge{})
	} else {
		p.rules.Spend(pod.PodInfo)
		r.evictions--
	}
	if w.spread != nil && node != nil {
		w.spread.Add(p.nodeOf(pod), -1)
		w.spread.Add(node.Labels, 1)
	}
	r.shift(pod.group, to)
	p.Writes, p.moving = append(p.Writes, write), true
	return to
}

// release completes a write that describes a move.
func (p *policyPlanner) release(pod *pod, write plan.Write, record api.Surge) plan.Write {
	deployment := metav1.OwnerReference{Kind: "Deployment", UID: pod.workload.rollout.Deployment}
	_, deployment.Name, _ = strings.Cut(pod.workload.name, "/")
	record.Since = p.Now
	write.Object, write.Action = pod.Reference(), Release
	write.Patch = podpatch.Release(pod.PodInfo, deployment, record)
	// In its ReplicaSet's chain it follows the evictions of the last round, so that maxSurge holds.
	write.Chain, write.Cost, write.TrySuccessor = string(pod.Owner().UID), 1, true
	return write
}

// batchReleases has a ReplicaSet's releases for each group made in batches of 1, 2, 4 and so on, as its controller
// creates pods. Each starts with a dry run, so a quota that fills up leaves few moves to undo.
func batchReleases(writes []plan.Write) {
	counts := map[[2]string]uint{}
	for i := range writes {
		if w := &writes[i]; w.Action == Release {
			key := [2]string{w.Chain, w.To}
			counts[key]++
			w.Parallel = bits.OnesCount(counts[key]) > 1
		}
	}
}

func (p *policyPlanner) isWanted(r *round, pod *pod, to int) bool {
	switch {
	case to == policy.NoGroup:
		return false
	case r.goal == mendSpread:
		return to == pod.group
	}
	return to != pod.group &&
		(r.lacks(to) || p.climbs(r.split, pod, to) || r.goal == followOrdinal && p.ordinalGroup(pod) == to)
}

// destination finds a node that the pod's successor fits, and where it keeps or mends the spread. If there is none, it
// says why the pod must stay. With no reason either, the group is simply full, and a new node could help.
func (p *policyPlanner) destination(r *round, pod *pod, to int) (next replacement, node *fit.NodeInfo, why string) {
	w, group := pod.workload, p.policy.GroupName(to)
	find, keepsSpread := p.nodeFor, nodeFilter(anyNode)
	if w.surges {
		find = p.nodeBeside
	}
	if spread := p.spreadOfWorkload(w); spread != nil {
		keepsSpread = func(n *fit.NodeInfo) bool {
			gain := spread.Gain(p.nodeOf(pod), n.Labels)
			return gain > 0 || gain == 0 && r.goal != mendSpread
		}
	}
	if next, node = find(pod, to, keepsSpread); next.Unknown != "" {
		return next, nil, fmt.Sprintf("we cannot tell where pod %s fits, given %s", pod.Name, next.Unknown)
	}
	if node != nil {
		return next, node, ""
	}

	_, elsewhere := find(pod, to, anyNode)
	_, onceGone := p.nodeFor(pod, to, keepsSpread)
	inGroup := func(n *fit.NodeInfo) bool { return n.Schedulable() && p.policy.Groups[to].Contains(n.Labels) }
	suits := func(n *fit.NodeInfo) bool { return inGroup(n) && keepsSpread(n) }
	nodes := p.cluster.Nodes
	switch {
	case onceGone != nil:
		why = fmt.Sprintf("the successor of pod %s could run in %s only once that pod is gone", pod.Name, group)
	case elsewhere != nil || slices.ContainsFunc(nodes, inGroup) && !slices.ContainsFunc(nodes, suits):
		why = fmt.Sprintf("%s has no room where pod %s would keep the spread of %s", group, pod.Name, w.name)
	}
	return next, nil, why
}
