package placement

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type snapshot struct {
	settings config.Placement
	pods     *scheduling.PlacementSnapshot
	webhook  cluster.Webhook
	// findings are those of the reading.
	findings []jobs.Finding
	tallies  []*scheduling.Tally
}

// Tallies are those of the last plan, for plan and status. They are by namespace, and too many for a result.
func (s *snapshot) Tallies() []*scheduling.Tally { return s.tallies }

type details struct {
	api.PlacementTotals
	Total    int                       `json:"total"`
	Off      int                       `json:"off"`
	Policies []scheduling.PolicyStatus `json:"policies,omitempty"`
	Released []string                  `json:"released,omitempty"`
}

func (s *snapshot) Plan(round jobs.Round) jobs.Plan {
	pods := *s.pods
	pods.SuccessorsRefused = map[types.UID]string{}
	for _, r := range round.Refusals {
		if errors.Is(r.Err, cluster.ErrSuccessorRefused) {
			pods.SuccessorsRefused[r.Object.UID] = r.Err.Error()
		}
	}
	decided := pods.Reconcile(scheduling.PlacementSettings{
		Now: round.Now, AllowEvictions: s.settings.AllowEvictions, RetryAfter: s.settings.RetryAfter,
		WebhookDown: s.whyDown(round),
		Evicted:     len(movedBy(round.Made))+len(movedBy(round.Unsure)) > 0,
	}, jobs.Recall[scheduling.PlacementMemory](round))

	s.tallies = decided.Tallies
	sums := details{PlacementTotals: api.PlacementTotals{Waiting: &decided.Waiting}, Total: len(decided.Policies)}
	table := report.Grid{{"POLICY", "PODS", "ACTUAL/WANTED", "STATE"}}
	for _, p := range decided.Policies {
		state := meta.FindStatusCondition(p.Conditions, "Balanced").Reason
		if state != "Balanced" && state != "NoPods" && p.Audit == nil {
			sums.Off++
		}
		name := path.Join(strings.ToLower(p.Kind), p.Namespace, p.Name)
		table = append(table, []string{name, strconv.Itoa(p.Pods), p.Summary, state})
	}
	plan := jobs.NewPlan(decided.Plan, core("pods"))
	plan.Summary = fmt.Sprintf("Policies off their split: %d of %d", sums.Off, sums.Total)
	plan.Findings, plan.Tables = slices.Concat(s.findings, plan.Findings), []report.Grid{table}
	plan.Brief, plan.Memory, plan.Reviser = jobs.Encode(sums), jobs.Encode(decided.Memory), reviser{&decided}
	sums.Policies, sums.Released = decided.Policies, decided.Released
	plan.Details = jobs.Encode(sums)
	measure(&plan, decided, round.Now)
	if decided.Degraded {
		plan.Result = report.Degraded
	}
	for i := range plan.Steps {
		if step := &plan.Steps[i]; step.Action == scheduling.WriteStatus {
			step.Patch.Resource, step.Patch.Subresource, step.Quiet = podsplit.Resource, "status", true
			if step.Object.Namespace == "" {
				step.Patch.Resource = podsplit.ClusterResource
			}
		}
	}
	return plan
}

// movedBy returns the pods whose moves those steps begin.
func movedBy(steps []jobs.Step) (pods []types.UID) {
	for _, step := range steps {
		if step.Patch.TrySuccessor {
			pods = append(pods, step.Object.UID)
		}
	}
	return pods
}

type reviser struct{ decided *scheduling.PlacementPlan }

func (r reviser) Revise(made, unsure []jobs.Step) json.RawMessage {
	return jobs.Encode(r.decided.MemoryAfter(movedBy(made), movedBy(unsure)))
}

// A restoration has only the released pods, so its plan gives them all back.
type restoration struct{ pods *scheduling.PlacementSnapshot }

func (r restoration) Plan(round jobs.Round) jobs.Plan {
	decided := r.pods.Reconcile(scheduling.PlacementSettings{Now: round.Now}, scheduling.PlacementMemory{})
	plan := jobs.NewPlan(decided.Plan, core("pods"))
	plan.Summary = fmt.Sprintf("Released pods that go back to their ReplicaSets: %d", len(decided.Released))
	plan.Details, plan.Memory = jobs.Encode(details{Released: decided.Released}), round.Memory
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
