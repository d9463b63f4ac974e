package scheduling

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A Request asks where a pod that is being created belongs.
type Request struct {
	// Pod needs its metadata, with the namespace, and of its spec the node name, node selector,
	// affinity, tolerations, scheduler name and volumes. It is not changed.
	Pod *corev1.Pod
	// Size is the length of the whole pod as JSON.
	Size int
	// Token is a random number, not zero, by which the pod will be known when it shows.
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
	// Placed: the pod has a group and a slot.
	Placed Outcome = "placed"
	// Unmatched: no policy matches the pod.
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
	// place is where a placed pod is sent.
	place
}

var errBehind = errors.New("the ledger is behind")

// An admission is one request being decided.
type admission struct {
	Request
	ledger *Ledger
	owner  owner
	// earlier is set when the API server is calling again about a pod that we have just placed.
	earlier *reservation
	// bare is the pod without what an earlier admission added to it.
	bare     barePod
	at       place
	warnings []string
}

// Admit decides where a new pod belongs and, unless it is a dry run, reserves its slot.
func (l *Ledger) Admit(req Request) Answer {
	a := admission{Request: req, ledger: l, owner: ownerOf(req.Pod)}
	pod := req.Pod
	if r := l.reservations[tokenOf(pod)]; r != nil && r.namespace == l.namespaces[pod.Namespace] && r.name == pod.Name && r.owner.uid == a.owner.uid {
		a.earlier = r
	}
	// A pod that a later webhook has bound must lose our affinity, or its kubelet may refuse it.
	untouchable := exempt(pod, a.owner) || pod.Spec.NodeName != ""
	if untouchable && a.earlier == nil {
		return Answer{Outcome: Exempt}
	}
	a.bare = strip(pod)

	answer := Answer{Outcome: Unmatched}
	var common patch
	if req.ReplaceAzureScheduler && pod.Spec.SchedulerName == api.AzureSchedulerName {
		common.add("/spec/schedulerName", corev1.DefaultSchedulerName)
		answer.Warnings = append(answer.Warnings, fmt.Sprintf(
			"schedulerName %s was changed to %s; take it out of the pod template", api.AzureSchedulerName, corev1.DefaultSchedulerName))
	}

	if ns := l.namespaces[pod.Namespace]; untouchable {
		answer.Outcome = Exempt
	} else if ns != nil {
		answer.Warnings = append(answer.Warnings, ns.skipped(labels.Set(pod.Labels))...)
		if p := ns.policyFor(labels.Set(pod.Labels)); p != nil {
			placing, err := a.place(ns, p, common)
			switch {
			case err == nil:
				return Answer{Placed, placing, append(answer.Warnings, a.warnings...), a.at}
			case errors.Is(err, errBehind):
				return Answer{Outcome: Wait}
			}
			answer.Outcome = Unplaced
			answer.Warnings = append(answer.Warnings, fmt.Sprintf("not placed by %s: %v", p, err))
		}
	}

	if !req.DryRun {
		l.release(a.earlier)
	}
	answer.Patch = append(common, a.bare.unplace()...).encode()
	return answer
}

// place returns the whole patch, which starts with the given operations.
func (a *admission) place(ns *namespace, p *policy, start patch) ([]byte, error) {
	if err := a.checkSize(); err != nil {
		return nil, err
	}
	own := a.bare.wishes()
	storage := a.ledger.storageOf(ns, a.Pod)
	if storage.unseen && a.mayWait(briefPatience) {
		return nil, errBehind
	}
	at, kept, err := a.choose(ns, p, a.ledger.allowedGroups(p, own))
	if err != nil {
		return nil, err
	}

	g := &p.groups[at.group]
	a.at = at
	s := stamp{
		policy:   p.name(),
		group:    g,
		slot:     at.slot,
		required: p.required,
		// A restored pod keeps its cost for the ReplicaSet that will adopt it.
		cost: a.owner.kind == replicaSetOwner || a.owner.kind == replicationControllerOwner || (kept && a.bare.hadCost),
	}
	if p.required {
		if why := a.ledger.whyItMayHang(g, own, slices.Concat(a.bare.tolerations, g.tolerations), storage); why != "" {
			s.required = false
			a.warnings = append(a.warnings, fmt.Sprintf("%s only prefers group %q for this pod, since %s", p, g.name, why))
		}
	}
	switch {
	case a.earlier != nil:
		s.token = a.earlier.token
	case !a.DryRun:
		s.token = token(a.Token)
	}
	encoded, err := a.bare.place(s, start, a.Size)
	if err != nil || a.DryRun {
		return encoded, err
	}

	a.ledger.notices = append(a.ledger.notices, ns.newTies(p, labels.Set(a.Pod.Labels))...)
	a.ledger.reserve(&reservation{
		token: s.token, made: a.Now, namespace: ns, name: a.Pod.Name, owner: a.owner,
		policy: p.key(), group: g.name, slot: at.slot,
	})
	return encoded, nil
}

// choose finds the pod's place. kept reports that it is the one the pod arrived with.
func (a *admission) choose(ns *namespace, p *policy, allowed []bool) (at place, kept bool, err error) {
	if a.owner.kind == statefulSetOwner {
		slot, current, err := ns.ordinalSlot(a.Pod.Name, a.owner)
		if err != nil {
			return place{}, false, err
		}
		if !current && a.mayWait(patience) {
			return place{}, false, errBehind
		}
		at, err = p.placeAt(slot, a.available(ns, p, allowed, nil))
		return at, false, err
	}

	// A pod with a name is not the controller's own request, but a restore for one.
	fromController := a.owner.kind == replicaSetOwner && a.Pod.Name == "" && a.earlier == nil && !a.DryRun
	if fromController && !a.ledger.makeRoom(ns, a.owner, a.Arrived, a.Now) {
		return place{}, false, errBehind
	}

	doubtful, unsettled := p.doubtfulFor(ns, a.owner)
	if unsettled && a.mayWait(briefPatience) {
		return place{}, false, errBehind
	}
	defer a.setAside(ns, doubtful)()
	peers := p.peersOf(ns, a.owner)
	if at, ok := a.arrivedWith(peers); ok && allowed[at.group] {
		return at, true, nil
	}
	available := a.available(ns, p, allowed, &peers)
	if slices.Contains(allowed, true) && !slices.Contains(available, true) {
		return place{}, false, errors.New("every group that is available is full")
	}
	at, err = peers.earliestMissing(available)
	return at, false, err
}

// available takes out the groups that have been given up on for this workload, unless that is all of them.
// The others then take more than the sequence gives them, but where there are peers to count, not more than their max.
func (a *admission) available(ns *namespace, p *policy, allowed []bool, peers *peers) []bool {
	if len(p.unavailable) == 0 {
		return allowed
	}
	workload, available := ns.workloadLabel(a.owner), slices.Clone(allowed)
	for i := range p.groups {
		available[i] = allowed[i] && !p.unavailableTo(workload, i, a.Now)
	}
	if !slices.Contains(available, true) || slices.Equal(available, allowed) {
		return allowed
	}
	for i := range p.groups {
		available[i] = available[i] && (peers == nil || peers.in(i) < p.groups[i].max)
	}
	return available
}

// arrivedWith returns the place that the pod came with, if it may keep it: on a reinvocation, or
// as a copy with no controller whose slot is free.
func (a *admission) arrivedWith(peers peers) (place, bool) {
	p := peers.policy
	if r := a.earlier; r != nil {
		at := place{p.groupNamed(r.group), r.slot}
		return at, r.policy == p.key() && at.group >= 0
	}
	at := place{p.groupNamed(a.Pod.Annotations[api.GroupAnnotation]), int(slotOf(a.Pod))}
	s, exists := p.sequence.seatAt(at.slot)
	fitsPolicy := exists && s.group == at.group && a.Pod.Annotations[api.PolicyAnnotation] == p.name()
	return at, a.owner.kind == noOwner && fitsPolicy && !peers.holds(at.slot)
}

// setAside takes the marks, and whatever stands for this very pod, out of the counts. It returns the undo.
func (a *admission) setAside(ns *namespace, marks []*mark) (undo func()) {
	if pod := ns.pod(a.Pod.Name); pod != nil {
		marks = append(marks, &pod.counted)
	}
	if r := ns.named[a.Pod.Name]; r != nil {
		marks = append(marks, &r.counted)
	} else if a.earlier != nil {
		marks = append(marks, &a.earlier.counted)
	}
	for _, m := range marks {
		m.add(-1)
	}
	return func() {
		for _, m := range marks {
			m.add(1)
		}
	}
}

// mayWait lets a request wait only on its first call, which has already waited otherwise.
func (a *admission) mayWait(limit time.Duration) bool {
	return a.earlier == nil && !a.DryRun && a.Now.Sub(a.Arrived) < limit
}

// checkSize comes before any work or memory is spent on the pod. Validation has not run yet.
func (a *admission) checkSize() error {
	if a.Size > maxPodSize {
		return fmt.Errorf("the pod has %d bytes; the limit is %d", a.Size, maxPodSize)
	}
	if max(len(a.Pod.Name), len(a.owner.name), len(a.owner.kindName), len(a.owner.uid)) > validation.DNS1123SubdomainMaxLength {
		return fmt.Errorf("the name of the pod or its owner is over %d characters", validation.DNS1123SubdomainMaxLength)
	}
	if required := a.bare.wishes().required; required != nil && len(required.NodeSelectorTerms) > maxTerms {
		return fmt.Errorf("the pod's required node affinity has %d terms; the limit is %d", len(required.NodeSelectorTerms), maxTerms)
	}
	return nil
}
