package rebalance

import (
	"slices"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/ledger"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

func (p *pod) waiting() bool { return !p.Bound() && !p.Unschedulable.IsZero() }

// timeWaits works out since when each pod has been unschedulable. The scheduler does not say that of a pod that had a
// scheduling gate: its condition keeps the time of its creation. Such a pod counts from the first run that finds it
// waiting.
func (p *policyPlanner) timeWaits(w *workload) {
	key, timers := p.workloadKey(w), 0
	_, hadGates := p.previous.Ungated[key]
	for _, pod := range w.pods {
		if (pod.Gated || hadGates && !pod.Bound()) && len(p.Memory.Ungated) < maxRecords {
			p.Memory.Ungated[key] = time.Time{}
		}
		since, timed := p.previous.Ungated[string(pod.UID)]
		if pod.waitingSince = pod.Unschedulable; !pod.waiting() || !timed && !hadGates && !pod.SpecChanged {
			continue
		}
		if !timed || since.After(p.Now) {
			since = p.Now
		}
		// One overdue pod makes the whole workload fall back, so a few timers are enough.
		if timers++; timed || timers <= maxRecordedPods && len(p.Memory.Ungated) < podsplit.MaxFallbacks {
			p.Memory.Ungated[string(pod.UID)] = since
		}
		pod.waitingSince = since
	}
}

// countWaiting finds the pods that are unschedulable because of our affinity: their group has no node, or a node
// outside it suits them. Whether that node has room does not matter, since an autoscaler could add its like.
// It returns their number by group.
func (p *policyPlanner) countWaiting() map[string]int {
	type class struct {
		template *model.Template
		group    int
	}
	ours, waiting := map[class]bool{}, map[string]int{}
	for _, w := range p.workloads {
		covered := w.released // a released pod serves while its successor waits
		for _, pod := range w.pods {
			if !pod.waiting() || pod.NominatedNode != "" {
				continue
			}
			if covered--; covered >= 0 {
				continue
			}
			c := class{pod.Template, pod.group}
			if _, known := ours[c]; !known {
				ours[c] = p.waitsForOurAffinity(pod)
			}
			if ours[c] {
				waiting[pod.Annotations[api.GroupAnnotation]]++
			}
		}
	}
	return waiting
}

func (p *policyPlanner) waitsForOurAffinity(pod *pod) bool {
	original := podpatch.Strip(pod.Object())
	if !original.HadRequired() || pod.group == policy.NoGroup || p.sum.Nodes.Counts[pod.group] == 0 {
		return original.HadRequired()
	}
	own := model.Constraints{NodeAffinity: original.NodeAffinity(), Tolerations: original.Tolerations}
	requests := podpatch.RequestsIn(pod.Template, &policy.Group{}, nil) // as they are without its group
	for node := range ledger.Nodes(p.snapshot.Ledger) {
		lacks := func(want model.Amount) bool { return want.Value > node.Allocatable.Get(want.Name) }
		large := requests.MilliCPU <= node.Allocatable.MilliCPU && requests.Memory <= node.Allocatable.Memory &&
			!slices.ContainsFunc(requests.Other, lacks)
		if large && !p.policy.Groups[pod.group].Contains(node.Labels) && fit.Feasible(node, &own, nil) == fit.Fits {
			return true
		}
	}
	return false
}
