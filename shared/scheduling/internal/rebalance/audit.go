package rebalance

import (
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/ledger"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/lint"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
)

// audit adds to the status the part's workloads that would not suit the policy.
func (p *policyPlanner) audit() {
	if len(p.pods) == 0 {
		return
	}
	if p.auditor == nil {
		p.auditor = lint.NewAuditor(ledger.Nodes(p.snapshot.Ledger))
	}
	// Old revisions come last: they count for a workload's size, but their rules are on the way out.
	var current, old []*model.PodInfo
	for _, pod := range p.pods {
		if p.ns.Superseded(pod.Owner()) {
			old = append(old, pod)
		} else {
			current = append(current, pod)
		}
	}
	audit, unsuited := p.sum.Status.Audit, p.auditor.Unsuited(p.sum.Policy, append(current, old...), p.ns.Workload)
	audit.UnsuitedWorkloads += len(unsuited)
	audit.Unsuited = append(audit.Unsuited, unsuited[:min(len(unsuited), podsplit.MaxUnsuited-len(audit.Unsuited))]...)
}
