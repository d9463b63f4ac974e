package placement

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type snapshot struct {
	settings config.Placement
	survey   *scheduling.Survey
	webhook  cluster.Webhook
	// findings are those of the reading.
	findings []jobs.Finding
}

type details struct {
	Total    int                       `json:"total"`
	Off      int                       `json:"off"`
	Policies []scheduling.PolicyStatus `json:"policies,omitempty"`
}

func (s *snapshot) Plan(round jobs.Round) jobs.Plan {
	var memory scheduling.MendMemory
	if json.Unmarshal(round.Memory, &memory) != nil {
		memory = scheduling.MendMemory{} // at worst, a move that missed is tried once more
	}
	decided := s.survey.Mend(scheduling.MendSettings{
		Now: round.Now, AllowEvictions: s.settings.AllowEvictions, RetryAfter: s.settings.RetryAfter, WebhookDown: s.whyDown(round),
		Evicted: slices.ContainsFunc(slices.Concat(round.Made, round.Unsure), func(step jobs.Step) bool { return step.Action == scheduling.EvictPod }),
	}, memory)

	sums, table := details{Total: len(decided.Policies)}, report.Grid{{"POLICY", "PODS", "ACTUAL/WANTED", "STATE"}}
	for _, p := range decided.Policies {
		state := meta.FindStatusCondition(p.Conditions, "Balanced").Reason
		if state != "Balanced" && state != "NoPods" {
			sums.Off++
		}
		table = append(table, []string{path.Join(strings.ToLower(p.Kind), p.Namespace, p.Name), strconv.Itoa(p.Pods), p.Summary, state})
	}
	plan := jobs.Plan{
		Result: report.Done, Summary: fmt.Sprintf("Policies off their split: %d of %d", sums.Off, sums.Total),
		Findings: slices.Concat(s.findings, jobs.Findings(decided.Notices)), Tables: []report.Grid{table},
		Details: jobs.Encode(details{sums.Total, sums.Off, decided.Policies}), Brief: jobs.Encode(sums), Memory: jobs.Encode(decided.Memory),
	}
	if decided.Degraded {
		plan.Result = report.Degraded
	}
	for _, w := range decided.Writes {
		plan.Steps = append(plan.Steps, step(w))
	}
	return plan
}

// whyDown is empty if new pods would be placed. A plan takes a webhook that is yet to be installed for one that is up.
func (s *snapshot) whyDown(round jobs.Round) string {
	switch installed := s.webhook.Installed(); {
	case !installed && !round.Preview:
		return "the webhook is not installed, or has published no certificate"
	case installed && !s.webhook.Ready:
		return "the webhook has no ready pod"
	}
	return ""
}

func step(w scheduling.MendWrite) jobs.Step {
	step := jobs.Step{
		Object: w.Object, Action: w.Action, From: w.From, To: w.To, Reason: w.Reason, Continues: w.Continues,
		Patch: cluster.Patch{Resource: core("pods"), Namespace: w.Object.Namespace, Name: w.Object.Name, Body: w.Patch},
	}
	switch w.Action {
	case scheduling.WriteStatus:
		step.Patch.Resource, step.Patch.Subresource, step.Cost, step.Quiet = podsplit.Resource, "status", new(0), true
	case scheduling.DeletePod:
		step.Patch = cluster.Deletion(w.Object)
	case scheduling.EvictPod:
		// As a chain of its own, so that a later round of this run remembers it.
		step.Patch, step.Chain = cluster.Eviction(w.Object), string(w.Object.UID)
	}
	return step
}
