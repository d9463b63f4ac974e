package rebalance

import (
	"cmp"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/savings"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/status"
)

// count adds the part's pods to the status, before any is counted as moved.
func (p *policyPlanner) count() (part status.Part) {
	counts, room := &p.sum.Status, map[roomQuery]int{}
	tally := savings.NewTally(p.policy, p.namespace, p.ns.LimitRanges())
	p.Tallies = append(p.Tallies, tally)
	for _, s := range p.splits {
		wanted, overflow := p.wantedByRoom(s, room)
		attainable := p.attainable(s, wanted)
		tally.AddSplit(attainable, s.members)
		counted := status.Split{
			Namespace: p.namespace, Workload: podsplit.AllWorkloads, Pods: len(s.pods),
			Actual: s.actual, Wanted: wanted, Missing: s.missingOf(wanted),
		}
		if p.policy.PerWorkload || s.byOrdinal {
			counted.Workload = s.pods[0].workload.name
		}
		p.sum.AddSplit(counted)
		part.Missing, part.Overflow = part.Missing+counted.Missing, cmp.Or(part.Overflow, p.locate(overflow))
		unsent := 0
		for _, pod := range s.pods {
			switch {
			case pod.group != policy.NoGroup && pod.Bound():
				counts.Groups[pod.group].Actual++
			case pod.group != policy.NoGroup:
				counts.Groups[pod.group].Pending++
			case !pod.Bound():
				unsent++
			}
		}
		if counts.Audit != nil { // a pod that is nowhere yet may land where one is lacking
			counts.Audit.WouldMove += max(0, s.missingOf(attainable)-unsent)
		}
	}
	part.Tally = tally
	return part
}

// summarize completes what count has begun, once the part has been planned.
func (p *policyPlanner) summarize(part status.Part) {
	part.Workloads, part.Blocked = len(p.workloads), p.locate(p.blocked)
	if len(p.failures) > 0 {
		part.Failure = p.locate(p.failures[0].String())
	}
	if p.policy.Weights == "" {
		part.ScopeHint = p.locate(p.scopeHint())
	}
	if p.sum.LacksOwnRulesHint() { // it is costly to find
		part.OwnRulesHint = p.ownRulesHint()
	}
	part.Drains, part.Replacing, part.Moving = p.drains, len(p.underWay) > 0, p.moving
	part.Pending = p.countPods(policy.NoGroup, false) > 0
	p.findWeakened(&p.sum.Weakened)
	p.findIgnoredWeights(&p.sum.IgnoredWeights)
	p.sum.AddPart(part)
}
