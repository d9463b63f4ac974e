// Package measure turns the placement job's plan into metrics for each policy and group, of a bounded number.
package measure

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/rebalance"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/status"
)

// A Measurement is the part of a plan that describes its policies.
type Measurement struct {
	Policies []status.PolicyStatus
	Activity []rebalance.Activity
	Now      time.Time
}

// A Move is one write that a run made or tried, under the policy with that Label.
type Move struct {
	Policy  string
	Outcome api.MoveOutcome
}

// Label is like podsplit/shop/web, or clusterpodsplit/default.
func Label(kind, namespace, name string) string {
	if namespace != "" {
		name = namespace + "/" + name
	}
	return strings.ToLower(kind) + "/" + name
}

// Outcome says what a write does to its pod, or is empty if it is no part of a move.
func Outcome(action, to string, triesSuccessor bool) api.MoveOutcome {
	switch {
	case action == rebalance.Release:
		return api.MoveReleased
	case action == rebalance.Adopt:
		return api.MoveUndone
	case action != plan.Evict && action != plan.Delete:
		return ""
	case triesSuccessor:
		return api.MoveEvicted
	case to == "": // its successor is there already
		return api.MoveReplaced
	}
	return api.MoveFellBack
}

// Metrics carries the counters and the fallbacks on from the last run's, and adds the moves.
func (m Measurement) Metrics(last api.PlacementMetrics, moves []Move) api.PlacementMetrics {
	before := map[string]api.PolicyMetrics{}
	for _, p := range last.Policies {
		before[p.Name] = p
	}
	activity := map[string][]rebalance.Activity{}
	for _, a := range m.Activity {
		name := Label(a.Policy.Kind, a.Policy.Namespace, a.Policy.Name)
		activity[name] = append(activity[name], a)
	}
	var all []api.PolicyMetrics
	for _, status := range m.Policies {
		name := Label(status.Kind, status.Namespace, status.Name)
		p := ofPolicy(name, status, activity[name])
		for _, g := range status.Groups {
			group := m.ofGroup(g, status.Fallbacks, activity[name])
			last := groupNamed(before[name], g.Name)
			if group.LackedBefore = last.LackedBefore; !last.Fallback {
				group.LackedBefore = max(0, last.Wanted-last.Actual-last.Pending)
			}
			if group.Fallback = !p.Audit && inFallback(group, p.State, last.Fallback, activity[name]); !group.Fallback {
				group.LackedBefore = 0
			}
			p.Groups = append(p.Groups, group)
		}
		all = append(all, p)
	}

	metrics, servedAs := bound(all)
	for i := range metrics.Policies {
		p := &metrics.Policies[i]
		p.Moves = map[api.MoveOutcome]int{}
		for _, outcome := range api.MoveOutcomes() {
			if n := before[p.Name].Moves[outcome]; n > 0 {
				p.Moves[outcome] = n
			}
		}
	}
	for _, move := range moves {
		if i, served := servedAs[move.Policy]; served {
			metrics.Policies[i].Moves[move.Outcome]++
		}
	}
	return metrics
}

func ofPolicy(name string, of status.PolicyStatus, activity []rebalance.Activity) api.PolicyMetrics {
	p := api.PolicyMetrics{Name: name, Namespace: of.Namespace}
	if balanced := meta.FindStatusCondition(of.Conditions, "Balanced"); balanced != nil {
		p.State = balanced.Reason
	}
	if s := of.Savings; s != nil {
		p.Saving, p.WantedSaving = amount(s.Saving), amount(s.WantedSaving)
	}
	if audit := of.Audit; audit != nil {
		p.Audit, p.WouldMove, p.Unsuited = true, audit.WouldMove, audit.UnsuitedWorkloads
	}
	for _, a := range activity {
		p.Misplaced += a.Missing
	}
	return p
}

func (m Measurement) ofGroup(
	status podsplit.GroupStatus, marks []podsplit.Fallback, activity []rebalance.Activity,
) api.GroupMetrics {
	g := api.GroupMetrics{
		Name: status.Name, Nodes: status.Nodes, Wanted: status.Wanted, Actual: status.Actual, Pending: status.Pending,
		Requests: ofRequests(status.Requests), WantedRequests: ofRequests(status.WantedRequests),
	}
	for _, a := range activity {
		g.Waiting += a.Waiting[g.Name]
	}
	for _, mark := range marks {
		if mark.Group == g.Name && m.Now.Before(mark.Until.Time) {
			g.Unavailable++
		}
	}
	return g
}

// inFallback outlasts the marks, which end and begin again all through an outage.
func inFallback(g api.GroupMetrics, state string, was bool, activity []rebalance.Activity) bool {
	if len(activity) > 0 && slices.Contains(activity[0].Overflowing, g.Name) {
		// Such a group is meant to fill up, and what it has no room for is wanted elsewhere.
		return g.Actual == 0 && (g.Unavailable > 0 || was && state != "Balanced" && state != "NoPods")
	}
	return g.Unavailable > 0 || was && g.Wanted-g.Actual > g.LackedBefore
}

func groupNamed(p api.PolicyMetrics, name string) api.GroupMetrics {
	for _, g := range p.Groups {
		if g.Name == name {
			return g
		}
	}
	return api.GroupMetrics{}
}

func ofRequests(r podsplit.Requests) api.RequestMetrics {
	return api.RequestMetrics{
		CPU: float64(r.CPU.MilliValue()) / 1000, Memory: r.Memory.AsApproximateFloat64(), Cost: amount(r.Cost),
	}
}

// amount is nil if there is none.
func amount(decimal string) *float64 {
	if value, err := strconv.ParseFloat(decimal, 64); err == nil {
		return &value
	}
	return nil
}
