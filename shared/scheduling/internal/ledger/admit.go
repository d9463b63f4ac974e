package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// A Request asks where a pod that is being created belongs.
type Request struct {
	// Pod needs its metadata, with the namespace, and of its spec the node name, node selector,
	// affinity, spread constraints, tolerations, scheduler name, restart policy and volumes.
	// Only Containers changes it.
	Pod *corev1.Pod
	// Containers, unless it is nil, adds to Pod the fields that a group may change. Few decisions need them.
	Containers interface{ CopyTo(*corev1.PodSpec) }
	// Size is the length of the whole pod as JSON.
	Size int
	// Token is a random number, not zero. It is written on the pod, and ends the pod's reservation when the watch
	// delivers it.
	Token uint64
	// DryRun gives the answer and leaves the ledger as it is.
	DryRun bool
	// ReplaceAzureScheduler hands pods that name Azure's scheduler to the default one.
	ReplaceAzureScheduler bool
	// Arrived is when the request was first made. It stays the same when it is repeated after Wait.
	Arrived, Now time.Time
}

// Outcome is what became of a request.
type Outcome string

// The outcomes. None of them rejects the pod.
const (
	// Placed: the patch gives the pod a group and a slot. The scheduler has yet to choose its node.
	Placed Outcome = "placed"
	// Unmatched: no policy matches the pod, or only one in audit.
	Unmatched Outcome = "unmatched"
	// Exempt: policies leave this kind of pod alone.
	Exempt Outcome = "exempt"
	// Unplaced: a policy matches but cannot be applied. A warning says why.
	Unplaced Outcome = "unplaced"
	// Wait: the ledger is known to be behind. Ask again shortly; this ends within a second.
	Wait Outcome = "wait"
)

// An Answer is the decision on one request.
type Answer struct {
	Outcome Outcome
	// Patch is a JSON Patch, or nil for no change.
	Patch    []byte
	Warnings []string
	// Weakened is set if the pod gets preferred affinity although its policy asks for required. So that pods can be
	// counted by it, it is not set in a dry run, nor again on a reinvocation.
	Weakened bool
	// position is where a placed pod is sent.
	position
	required bool
}

// reportWeakenedEvery is the rate that client-go allows one object's Events, so these do not crowd out others.
const reportWeakenedEvery = 5 * time.Minute

var errBehind = errors.New("the ledger is behind")

// An admission is one request being decided.
type admission struct {
	Request
	answer Answer
	ns     *Namespace
	policy *policyState
	owner  model.Owner
	// earlier is set when the API server is calling again about a pod that we have just placed.
	earlier  *reservation
	original podpatch.Original
}

// Admit decides where a new pod belongs and, unless it is a dry run, reserves its slot.
func (l *Ledger) Admit(req Request) Answer { return l.admit(req, false) }

// admit lets a policy in audit act, if asked to.
func (l *Ledger) admit(req Request, endAudit bool) Answer {
	pod := req.Pod
	a := admission{Request: req, ns: l.namespace(pod.Namespace), owner: model.OwnerOf(pod)}
	r := l.reservations[model.TokenOf(pod)]
	if r != nil && r.namespace == a.ns && r.Name == pod.Name && r.Owner.UID == a.owner.UID {
		a.earlier = r
	}
	exempt := model.Exempt(pod, a.owner) || pod.Spec.NodeName != ""
	// If a later webhook has set nodeName on a pod that we placed, go on to remove our affinity, or the kubelet may
	// refuse the pod.
	if exempt && a.earlier == nil {
		return Answer{Outcome: Exempt}
	}
	if a.answer.Outcome = Unmatched; !a.strip() {
		return Answer{Outcome: Wait}
	}

	var patch plan.Patch
	if req.ReplaceAzureScheduler && pod.Spec.SchedulerName == api.AzureSchedulerName {
		patch.Add("/spec/schedulerName", corev1.DefaultSchedulerName)
		a.warnf("schedulerName %s was changed to %s; take it out of the pod template",
			api.AzureSchedulerName, corev1.DefaultSchedulerName)
	}
	if exempt {
		a.answer.Outcome = Exempt
	} else if a.ns != nil {
		a.answer.Warnings = append(a.answer.Warnings, a.ns.Policies.Warnings(a.original.Labels)...)
		if err := a.choosePolicy(endAudit); errors.Is(err, errBehind) {
			return Answer{Outcome: Wait}
		} else if err != nil {
			a.policy, a.answer.Outcome = nil, Unplaced
			a.warnf("not placed: %v", err)
		}
	}
	if a.policy != nil {
		switch err := a.place(patch); {
		case err == nil:
			return a.answer
		case errors.Is(err, errBehind):
			return Answer{Outcome: Wait}
		default:
			a.answer.Outcome = Unplaced
			a.warnf("not placed by %s: %v", a.policy, err)
		}
	}

	if !req.DryRun {
		l.release(a.earlier)
	}
	a.answer.Patch = append(patch, a.original.Unplace()...).JSON()
	return a.answer
}

// choosePolicy leaves it nil if none acts on the pod.
func (a *admission) choosePolicy(endAudit bool) error {
	p, ignored := a.ns.policyFor(a.original.Labels, weightsOf(a.Pod))
	if p != nil && (!p.Audit || endAudit) {
		if a.policy = p; ignored != nil {
			a.warnf("%s is ignored: %v", api.WeightsAnnotation, ignored)
		}
	}
	return a.checkLabels()
}

// GroupFor returns the group that admission would send a pod to now, or policy.NoGroup, and whether by
// required affinity.
func (ns *Namespace) GroupFor(pod *corev1.Pod, now time.Time) (group int, required bool) {
	answer := ns.ledger.Admit(Request{Pod: pod, DryRun: true, Arrived: now, Now: now})
	if answer.Outcome == Placed && ns.keepsPolicy(pod) {
		return answer.group, answer.required
	}
	return policy.NoGroup, false
}

func (a *admission) warnf(format string, args ...any) {
	a.answer.Warnings = append(a.answer.Warnings, fmt.Sprintf(format, args...))
}

// place completes the answer, with a patch that starts with the given operations.
func (a *admission) place(start plan.Patch) error {
	const maxName = validation.DNS1123SubdomainMaxLength
	if err := a.original.CheckSize(a.Size); err != nil {
		return err
	}
	if max(len(a.Pod.Name), len(a.owner.Name), len(a.owner.Kind), len(a.owner.UID)) > maxName {
		return fmt.Errorf("the name of the pod or its owner is over %d characters", maxName)
	}
	l, p, podAffinity := a.ns.ledger, a.policy, a.original.NodeAffinity()
	volumes := a.ns.volumesOf(a.Pod)
	_, jobUnseen := a.job()
	if (volumes.Unseen || jobUnseen && p.FallbackAfter != nil) && a.mayWait(shortWatchTimeout) {
		return errBehind
	}
	allowed := l.nodes.AllowedGroups(p.Policy, podAffinity)
	at, kept, err := a.choose(allowed)
	if err != nil {
		return err
	}

	placement := a.placement(at, podAffinity, allowed, volumes)
	if err := a.allowChanges(&placement); err != nil {
		return err
	}
	// A pod that is restored from a backup keeps its deletion cost, for the ReplicaSet that will adopt it.
	placement.Cost = a.owner.UsesDeletionCost() || (kept && a.original.HadCost)
	if a.earlier != nil {
		placement.Token = a.earlier.Token
	} else if !a.DryRun {
		placement.Token = model.Token(a.Token)
	}
	if a.answer.Patch, err = a.original.Place(placement, start, a.Size); err != nil {
		return err
	}
	a.answer.required = placement.Required
	if a.answer.Outcome, a.answer.position = Placed, at; placement.Weakened != "" {
		a.reportWeakened(p.GroupName(at.group), placement.Weakened)
	}
	if !a.DryRun {
		a.reportTies()
		a.ns.reserve(reservedPod{
			Token: placement.Token, Namespace: a.ns.name, Name: a.Pod.Name, Owner: a.owner,
			PolicyKind: p.Kind, Policy: p.Name, Group: p.GroupName(at.group), Slot: at.slot, Weights: p.Weights,
		}, a.Now).addToSelections(a.Pod.Labels, placement.Required)
	}
	return nil
}

// reportWeakened warns the caller, and also raises a finding, since controllers discard warnings.
func (a *admission) reportWeakened(group, why string) {
	l, p := a.ns.ledger, a.policy
	a.warnf("%s only prefers group %q for this pod, since %s", p, group, why)
	a.answer.Weakened = !a.DryRun && (a.earlier == nil || a.original.Weakened() == "")
	if !a.answer.Weakened || a.Now.Sub(p.weakenedReported) < reportWeakenedEvery {
		return
	}
	pod := "A pod with no controller"
	if a.owner.Class != model.NoOwner {
		pod = "A pod of " + a.ns.Workload(a.owner)
	}
	if p.ClusterWide() {
		pod += " in " + a.ns.name
	}
	p.weakenedReported = a.Now
	l.findings = append(l.findings, plan.Findingf(p.Object, "AffinityWeakened",
		"%s got preferred instead of required affinity for group %q, since %s", pod, group, why))
}

func (a *admission) reportTies() {
	l, winner := a.ns.ledger, a.policy.Policy
	for _, loser := range a.ns.Policies.Tied(winner, a.original.Labels) {
		if reported := a.ns.states[loser].tiesReported; !reported[winner.Object] {
			reported[winner.Object] = true
			l.findings = append(l.findings, plan.Findingf(loser.Object, "PolicyTie",
				"%s matches the same pods with the same weight (%d), and places them because %s",
				winner, loser.Priority, policy.WhyItWins(winner, loser)))
		}
	}
}

// choose finds the pod's group and slot. kept reports that they are those that the pod arrived with.
func (a *admission) choose(allowed []bool) (at position, kept bool, err error) {
	if a.owner.Class == model.StatefulSet {
		slot, current, err := a.ns.OrdinalSlot(a.Pod.Name, a.owner)
		if err != nil {
			return at, false, err
		}
		if !current && a.mayWait(watchTimeout) {
			return at, false, errBehind
		}
		group, err := groupForSlot(a.policy.Policy, slot, allowed, a.open(allowed))
		return position{group, slot}, false, err
	}

	// A ReplicaSet leaves the name to the API server, so a pod that has one is being restored from a backup.
	fromController := a.owner.Class == model.ReplicaSet && a.Pod.Name == "" && a.earlier == nil && !a.DryRun
	if fromController && !a.ns.agreesWithReplicas(a.owner, a.Arrived, a.Now) {
		return at, false, errBehind
	}
	// Pods that a quota is refusing to another workload must not hold slots against this one.
	unconfirmed, worthWaiting := a.ns.unconfirmedPeers(a.policy, a.owner)
	if worthWaiting && a.mayWait(shortWatchTimeout) {
		return at, false, errBehind
	}
	defer a.leaveOut(unconfirmed)()
	peers := a.ns.peersOf(a.policy, a.owner)
	if at, ok := a.arrivedWith(peers); ok && allowed[at.group] {
		return at, true, nil
	}
	open := a.open(allowed)
	if a.policy.Ordered {
		if at, decided := peers.nextInOrder(allowed, open); decided {
			return at, false, nil
		}
	}
	at, err = peers.byWeight(allowed, open)
	return at, false, err
}

// open takes out the groups that the workload has fallen back from.
func (a *admission) open(allowed []bool) []bool {
	if a.policy.FallbackAfter == nil {
		return allowed
	}
	workload, open := a.ns.Workload(a.owner), slices.Clone(allowed)
	for i := range open {
		open[i] = allowed[i] && !a.policy.Unavailable(a.ns.name, workload, i, a.Now)
	}
	return open
}

// byWeight gives the pods of groups that are not open to the others, up to each one's max, unless none is open.
func (p peers) byWeight(allowed, open []bool) (position, error) {
	if !slices.Contains(open, true) || slices.Equal(open, allowed) {
		return p.earliestMissing(allowed)
	}
	for i := range open {
		open[i] = open[i] && p.in(i) < p.policy.Groups[i].Max
	}
	if !slices.Contains(open, true) {
		return position{}, errors.New("every group that is available is full")
	}
	return p.earliestMissing(open)
}

// arrivedWith returns the position that the pod came with, and whether it may keep it: on a reinvocation, or
// as a copy with no controller whose slot is free.
func (a *admission) arrivedWith(peers peers) (position, bool) {
	p := a.policy
	if r := a.earlier; r != nil {
		at := position{p.GroupNamed(r.Group), r.Slot}
		return at, r.PolicyKind == p.Kind && r.Policy == p.Name && at.group != policy.NoGroup
	}
	at := position{p.GroupNamed(a.Pod.Annotations[api.GroupAnnotation]), model.SlotOf(a.Pod)}
	valid := at.group != policy.NoGroup && p.GroupAt(at.slot) == at.group &&
		a.Pod.Annotations[api.PolicyAnnotation] == p.Name
	return at, a.owner.Class == model.NoOwner && valid && !peers.hold(at.slot)
}

// leaveOut takes the entries out of the counts, along with any pod or reservation that the ledger already has for
// this pod. It returns the undo.
func (a *admission) leaveOut(entries []*entry) (undo func()) {
	if pod := a.ns.pod(a.Pod.Name); pod != nil {
		entries = append(entries, &pod.entry)
	}
	if r := cmp.Or(a.ns.named[a.Pod.Name], a.earlier); r != nil {
		entries = append(entries, &r.entry)
	}
	addAll := func(n int) {
		for _, e := range entries {
			e.add(n)
		}
	}
	addAll(-1)
	return func() { addAll(1) }
}

// mayWait is false for a reinvocation, since the pod has had its wait in the first call.
func (a *admission) mayWait(timeout time.Duration) bool {
	return a.earlier == nil && !a.DryRun && a.Now.Sub(a.Arrived) < timeout
}
