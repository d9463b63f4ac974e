package rebalance

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/disruption"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/ledger"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/lint"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/savings"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/status"
)

// Settings say what the placement job may do.
type Settings struct {
	Now            time.Time
	AllowEvictions bool
	// RetryAfter is the first of the intervals that double with each failure.
	RetryAfter time.Duration
	// WebhookDown says why new pods would not be placed, or is empty.
	WebhookDown string
	// Evicted says that this run has begun its moves.
	Evicted bool
}

// The job's actions, besides plan.Evict and plan.Delete.
const (
	// WriteStatus patches a PodSplit's status.
	WriteStatus = status.Write
	// Renumber patches a pod's annotations.
	Renumber = "renumber"
	// Release takes a pod from its ReplicaSet, so that its successor comes first.
	Release = "release"
	// Adopt gives it back.
	Adopt = "adopt"
)

// Memory is what the placement job keeps from one run to the next. It is stored, so it can only gain fields.
type Memory struct {
	// Moves is by policy UID, generation and the UID of the controller, if its pods are split on their own.
	Moves map[string]MoveRecord `json:"moves,omitempty"`
	// Probes is by policy UID. In all these keys, that stands for the id of a part.
	Probes map[string]ProbeRecord `json:"probes,omitempty"`
	// Refusals is by policy UID and workload.
	Refusals map[string]RefusalRecord `json:"refusals,omitempty"`
	// Ungated has, by UID, since when pods that had scheduling gates are unschedulable. By policy UID and workload, it
	// has the zero time for workloads whose pods have such gates.
	Ungated map[string]time.Time `json:"ungated,omitempty"`
}

// A Plan is what the placement job would do.
type Plan struct {
	plan.Plan
	Policies []status.PolicyStatus
	Memory   Memory
	// Degraded says that a policy asks for what cannot be done.
	Degraded bool
	// Waiting counts the pods that are unschedulable because of the affinity that we gave them.
	Waiting int
	// Released names the pods that were read as released from their ReplicaSets, as namespace/name.
	Released []string
	// Activity is for the metrics.
	Activity []Activity
	// Tallies have each policy's requests by namespace.
	Tallies []*savings.Tally

	rounds []recordedRound
}

// A planner holds what all policies share while one plan is made.
type planner struct {
	Settings
	Plan
	snapshot *Snapshot
	previous Memory
	// cluster has only the nodes that take pods.
	cluster *fit.Cluster
	rules   *disruption.Rules
	// groupNodes is by a policy's selectors, since many policies have the same groups.
	groupNodes map[string]policy.GroupNodes
	// domains is by a topology key and a node affinity.
	domains map[string]map[string]int
	// byNamespace has the pods that have a node, once a spread has asked for them.
	byNamespace map[string][]*model.PodInfo
	// replaced are the pods whose successors stand in their place in the ledger, until the plan is made.
	replaced []*pod
	// draining is by name, and urgent marks the pods that this plan releases from those nodes.
	draining map[string]*model.Node
	urgent   map[types.UID]bool
	// auditor is nil until a policy in audit has pods.
	auditor *lint.Auditor
	// newProbes counts the records that this plan adds.
	newProbes int
}

// A policyPlanner works on one part of a policy.
type policyPlanner struct {
	*planner
	*part
	sum       *status.Summary
	ns        *ledger.Namespace
	workloads []*workload
	splits    []*split
	// keyPrefix starts the keys of the splits. underWay marks those that still have released pods after this plan.
	keyPrefix string
	underWay  map[string]bool
	// stored has the marks that the status has for these workloads.
	stored []podsplit.Fallback
	// blocked is the first reason for which a misplaced pod stays, and moving says that another goes.
	blocked string
	moving  bool
	// drains says that pods on draining nodes are being replaced.
	drains bool
	// waits says that a pod stays only until pods or workloads change.
	waits bool
}

// Reconcile plans for every policy, and leaves the snapshot as it was.
func (s *Snapshot) Reconcile(settings Settings, memory Memory) Plan {
	all := &planner{Settings: settings, snapshot: s, previous: memory, groupNodes: map[string]policy.GroupNodes{}}
	all.Now, all.Policies = all.Now.Truncate(time.Second), []status.PolicyStatus{}
	all.Memory = Memory{
		map[string]MoveRecord{}, map[string]ProbeRecord{}, map[string]RefusalRecord{}, map[string]time.Time{},
	}
	all.domains, all.previous.Moves = map[string]map[string]int{}, map[string]MoveRecord{}
	maps.Copy(all.previous.Moves, memory.Moves) // followReleased changes some
	all.urgent = map[types.UID]bool{}
	all.readCluster()
	for _, pod := range s.calledOff {
		all.adopt(pod, "", "its move is called off")
		all.Following = append(all.Following, pod.Namespace())
	}
	for _, pod := range s.released {
		all.Released = append(all.Released, pod.Namespace()+"/"+pod.Name)
	}
	slices.Sort(all.Released)
	for _, each := range ledger.Policies(s.Ledger) {
		all.planPolicy(each)
	}
	for _, pod := range all.replaced {
		s.Set(ledger.PodFact(pod.Pod))
	}
	all.before(all.rules.Expiry())
	slices.Sort(all.Following)
	all.Following = slices.Compact(all.Following)
	slices.SortStableFunc(all.Writes, func(a, b plan.Write) int { return all.urgency(a) - all.urgency(b) })
	batchReleases(all.Writes)
	return all.Plan
}

// planPolicy plans each part on its own, and reports them together.
func (p *planner) planPolicy(whole *policy.Policy) {
	sum, planned := status.New(status.Input{
		Policy: whole, Nodes: p.nodesOfGroups(whole),
		Plan: &p.Plan.Plan, Now: p.Now, AllowEvictions: p.AllowEvictions, Before: p.before,
	}), map[string]bool{}
	for _, each := range p.snapshot.partsOf(whole) {
		part := &policyPlanner{planner: p, part: each, sum: sum, underWay: map[string]bool{}}
		part.ns, part.keyPrefix = ledger.NamespaceOf(p.snapshot.Ledger, each.namespace), keyPrefix(each.id, whole)
		part.plan()
		planned[each.id] = true
	}
	if !whole.Audit {
		p.carryOverAbsent(whole, planned)
	}
	waiting, degraded := sum.Report()
	p.Policies, p.Waiting, p.Degraded = append(p.Policies, sum.Status), p.Waiting+waiting, p.Degraded || degraded
}

func (p *policyPlanner) plan() {
	writes, findings := len(p.Writes), len(p.Findings)
	p.groupPods(p.pods)
	found := p.count()
	if p.policy.Audit {
		p.audit()
	} else {
		p.act()
		found.Waiting = p.countWaiting()
	}
	p.noteActivity(found.Missing, found.Waiting, p.Writes[writes:])
	p.summarize(found)
	for i := findings; i < len(p.Findings); i++ {
		if f := &p.Findings[i]; f.Object == p.policy.Object {
			f.Message = p.locate(f.Message)
		}
	}
}

func (p *policyPlanner) act() {
	writes := len(p.Writes)
	p.followReleased()
	p.fallBack()
	p.carryOverProbe()
	p.carryOverMoves(p.keyPrefix)
	p.followRefusals()
	p.replaceDraining()
	for _, split := range p.splits {
		p.rebalance(split)
		p.renumber(split)
	}
	p.follow(len(p.Writes) > writes)
	p.reportForeignCosts()
}

// urgency is lowest for the writes that come first. Those that end a move have no cost, and keep their own order.
func (p *planner) urgency(w plan.Write) int {
	switch {
	case w.Cost == 0:
		return 0
	case p.urgent[w.Object.UID]:
		return 1
	}
	return 1 + slices.Index([]string{plan.Delete, plan.Evict, Release, Renumber}, w.Action)
}

// backOff is how long to wait after so many failures in a row.
func (p *planner) backOff(failures int, longest time.Duration) time.Duration {
	wait := p.RetryAfter
	for i := 1; i < min(failures, 64) && wait < longest; i++ {
		wait *= 2
	}
	return max(min(wait, longest), time.Second)
}
