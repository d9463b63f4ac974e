package lbip

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type snapshot struct {
	balancer  scheduling.Balancer
	clients   []scheduling.Client
	probePort uint16
	down      []string
}

type details struct {
	Addresses []scheduling.Load `json:"addresses"`
}

var actions = map[scheduling.MoveKind]string{
	scheduling.Restore:  "restore",
	scheduling.Assign:   "assign",
	scheduling.Evacuate: "move",
	scheduling.Respell:  "respell",
	scheduling.Balance:  "move",
	scheduling.Release:  "release",
}

func (s *snapshot) Explain(object report.Object) []scheduling.Verdict {
	if i := slices.IndexFunc(s.clients, func(c scheduling.Client) bool { return c.Node.Name == object.Name }); i >= 0 && object.Kind == "Node" {
		return []scheduling.Verdict{s.balancer.Explain(s.clients[i])}
	}
	return nil
}

// downNow is what the probes found. A plan that made none goes by the job's last.
func (s *snapshot) downNow(round jobs.Round) []string {
	var memory api.LBMemory
	if !round.Preview || s.probePort != 0 || json.Unmarshal(round.Memory, &memory) != nil {
		return s.down
	}
	return slices.DeleteFunc(memory.Down, func(text string) bool {
		return !slices.ContainsFunc(s.balancer.Addresses, func(a scheduling.Address) bool { return a.Text == text })
	})
}

func (s *snapshot) Plan(round jobs.Round) jobs.Plan {
	if len(s.balancer.Addresses) == 0 {
		return jobs.Plan{Result: report.Skipped, Summary: "EVENKEEL_LB_IPS lists no address, so no node is touched"}
	}
	down := s.downNow(round)
	rebalance := s.balancer.Rebalance(s.clients, down)
	plan := jobs.Plan{
		Result:  report.Done,
		Summary: summarize(rebalance.Loads),
		Details: jobs.Encode(details{rebalance.Loads}),
		Memory:  jobs.Encode(api.LBMemory{Down: down}),
	}
	if len(down) == len(s.balancer.Addresses) {
		plan.Result, plan.Summary = report.Degraded, "every address is down, so nothing moves"
	}

	uids := map[string]types.UID{}
	for _, c := range s.clients {
		uids[c.Node.Name] = c.Node.UID
	}
	node := func(name string) corev1.ObjectReference {
		return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: uids[name]}
	}
	for _, m := range rebalance.Moves {
		plan.Steps = append(plan.Steps, jobs.Step{
			Object: node(m.Node), Action: actions[m.Kind], From: m.From, To: m.To, Reason: m.Reason(),
			Patch: cluster.Patch{Resource: nodes.Resource, Name: m.Node, Body: m.Patch},
		})
	}
	for _, address := range down {
		message := fmt.Sprintf("%s failed %d connections in a row on port %d", address, probeAttempts, s.probePort)
		if s.probePort == 0 {
			message = address + " was down in the job's last run"
		}
		plan.Findings = append(plan.Findings, jobs.Finding{Reason: "AddressDown", Message: message})
	}
	for _, mount := range rebalance.Retired {
		plan.Findings = append(plan.Findings, jobs.Finding{
			Object: node(mount.Node), Reason: "RetiredAddress",
			Message: fmt.Sprintf("it still mounts from %q, which is not listed; only a new mount uses the annotation", mount.Address),
		})
	}
	return plan
}

func summarize(loads []scheduling.Load) string {
	parts := make([]string, len(loads))
	for i, load := range loads {
		parts[i] = fmt.Sprintf("%s has %d (%d busy)", load.Address, load.Nodes, load.BusyNodes)
	}
	return "Nodes when all is applied: " + strings.Join(parts, ", ")
}
