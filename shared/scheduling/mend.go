package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// MendSettings say what the placement job may do.
type MendSettings struct {
	Now            time.Time
	AllowEvictions bool
	// RetryAfter is the first of the intervals that double with each failure.
	RetryAfter time.Duration
	// WebhookDown says why new pods would not be placed, or is empty.
	WebhookDown string
	// Evicted says that this run has made its evictions.
	Evicted bool
}

// The actions of a MendWrite.
const (
	// WriteStatus patches a PodSplit's status.
	WriteStatus = "status"
	// DeletePod is for a pod that has no node. The object's resource version is its precondition.
	DeletePod = "delete"
	// EvictPod goes through the Eviction API.
	EvictPod = "evict"
	// RenumberPod patches a pod's annotations.
	RenumberPod = "renumber"
)

// A MendWrite is one change to a pod or a PodSplit.
type MendWrite struct {
	Object                   corev1.ObjectReference
	Action, From, To, Reason string
	Patch                    []byte
	// Continues says that the next step can follow at once, on a fresh reading.
	Continues bool
}

// A MendPlan is what the placement job would do, the most urgent first.
type MendPlan struct {
	Policies []PolicyStatus
	Writes   []MendWrite
	Notices  []Notice
	Memory   MendMemory
	// Degraded says that a policy asks for what cannot be done.
	Degraded bool
}

// A placed pod is one with the group that it counts for, or -1, and its slot under its present policy, or noSlot.
type placedPod struct {
	*surveyedPod
	workload    *workload
	owner       owner
	group, slot int
	// leaving says that this plan evicts or deletes it.
	leaving bool
}

// A workload is the pods of one controller under one policy, with all its revisions.
type workload struct {
	label string
	pods  []*placedPod
}

// A cohort is the pods that are split together.
type cohort struct {
	// key is the same from run to run.
	key  string
	pods []*placedPod
	// byOrdinal says that it is a StatefulSet.
	byOrdinal bool
	// wanted and counts are by group. Pods with no node count where they were sent.
	wanted, counts []int
	// lasting is the same without the pods that run to completion, which come and go.
	lasting *cohort
	// recounted says that this plan has a pod count for another group than the ledger does.
	recounted bool
}

// off is how many pods the groups lack.
func (c *cohort) off() (n int) {
	for group, wanted := range c.wanted {
		n += max(0, wanted-c.counts[group])
	}
	return n
}

type mender struct {
	*Survey
	MendSettings
	MendPlan
	before MendMemory
	// hosts are the nodes that take pods, and spent the disruptions that are spoken for.
	hosts      []*host
	spent      map[*budget]int
	nodeCounts map[string]int
	// undo takes the simulated pods out of the ledger again.
	undo []func()
}

// A policyMender works on one policy.
type policyMender struct {
	*mender
	policy    *policy
	ns        *namespace
	workloads []*workload
	cohorts   []*cohort
	// held is the first reason for which a misplaced pod stays, and moving says that another goes.
	held   string
	moving bool
}

// Mend renumbers pods, falls back from groups that take none, and brings pods back. The survey is as it was afterwards.
func (s *Survey) Mend(settings MendSettings, memory MendMemory) MendPlan {
	m := &mender{Survey: s, MendSettings: settings, before: memory, spent: map[*budget]int{}, nodeCounts: map[string]int{}}
	m.Now, m.Policies, m.Memory = m.Now.Truncate(time.Second), []PolicyStatus{}, MendMemory{map[string]MoveRecord{}, map[string]ProbeRecord{}}
	m.findRoom()
	byPolicy := map[*policy][]*surveyedPod{}
	for _, pod := range s.pods {
		byPolicy[pod.policy] = append(byPolicy[pod.policy], pod)
	}
	for _, p := range s.policies() {
		pm := &policyMender{mender: m, policy: p, ns: s.namespaces[p.object.Namespace]}
		pm.sort(byPolicy[p])
		status := pm.count()
		fallbacks, marked := pm.fallBack()
		pm.recallProbe()
		pm.recallMoves()
		for _, c := range pm.cohorts {
			pm.bringBack(c)
			pm.renumber(c)
		}
		pm.reportCosts()
		pm.report(status, fallbacks, marked)
	}
	for _, undo := range slices.Backward(m.undo) {
		undo()
	}
	order := []string{WriteStatus, DeletePod, EvictPod, RenumberPod}
	slices.SortStableFunc(m.Writes, func(a, b MendWrite) int { return slices.Index(order, a.Action) - slices.Index(order, b.Action) })
	return m.MendPlan
}

// findRoom lets the pods that wait for a node take theirs first.
func (m *mender) findRoom() {
	if m.Fleet == nil {
		return
	}
	m.hosts = slices.DeleteFunc(m.Fleet.hosts(), func(h *host) bool { return !h.open() })
	packer := newPacker(m.hosts)
	for _, t := range m.Fleet.tenants {
		if t.node == "" && !t.stays && t.unschedulable.IsZero() {
			packer.place(m.Fleet.demandOf(t))
		}
	}
}

// sort puts each pod in its workload and, unless its revision is on the way out, in the cohort that admission counts it with.
func (m *policyMender) sort(pods []*surveyedPod) {
	slices.SortFunc(pods, func(a, b *surveyedPod) int { return cmp.Compare(a.name, b.name) })
	p, workloads, cohorts := m.policy, map[string]*workload{}, map[types.UID]*cohort{}
	for _, pod := range pods {
		placed := &placedPod{surveyedPod: pod, owner: m.ns.pod(pod.name).traits.Value().owner, slot: noSlot}
		sent := -1
		if pod.model.Annotations[api.PolicyAnnotation] == p.name() {
			sent, placed.slot = p.groupNamed(pod.model.Annotations[api.GroupAnnotation]), int(m.ns.pod(pod.name).slot)
		}
		placed.group = m.groupOn(pod.node, p, sent)

		label := m.ns.workloadLabel(placed.owner)
		if workloads[label] == nil {
			workloads[label] = &workload{label: label}
		}
		placed.workload, workloads[label].pods = workloads[label], append(workloads[label].pods, placed)
		if m.ns.superseded(placed.owner) {
			continue
		}
		var key types.UID
		byOrdinal := placed.owner.kind == statefulSetOwner
		if p.perWorkload || byOrdinal {
			key = placed.owner.uid
		}
		if cohorts[key] == nil {
			cohorts[key] = &cohort{key: m.keyPrefix() + string(key), byOrdinal: byOrdinal}
			m.cohorts = append(m.cohorts, cohorts[key])
		}
		cohorts[key].pods = append(cohorts[key].pods, placed)
	}
	m.workloads = slices.SortedFunc(maps.Values(workloads), func(a, b *workload) int { return cmp.Compare(a.label, b.label) })
	for _, c := range m.cohorts {
		c.lasting = &cohort{pods: slices.DeleteFunc(slices.Clone(c.pods), (*placedPod).passes), byOrdinal: c.byOrdinal}
		m.tally(c)
		m.tally(c.lasting)
	}
}

func (m *policyMender) keyPrefix() string {
	return fmt.Sprint(m.policy.object.UID, "/", m.policy.generation, "/")
}

func (p *placedPod) passes() bool { return p.owner.kind != noOwner && p.whyNotReplaced() != "" }

// shift counts a pod of the one group for the other.
func (c *cohort) shift(from, to int) {
	for _, counts := range [][]int{c.counts, c.lasting.counts} {
		if counts[to]++; from >= 0 {
			counts[from]--
		}
	}
}

// spares and lacks hold only if they do both with the passing pods and without.
func (c *cohort) spares(group int) bool {
	return group < 0 || c.counts[group] > c.wanted[group] && c.lasting.counts[group] > c.lasting.wanted[group]
}

func (c *cohort) lacks(group int) bool {
	return c.counts[group] < c.wanted[group] && c.lasting.counts[group] < c.lasting.wanted[group]
}

func (m *policyMender) tally(c *cohort) {
	c.wanted, c.counts = make([]int, len(m.policy.groups)), make([]int, len(m.policy.groups))
	for slot, pod := range c.pods {
		if c.byOrdinal {
			slot = m.ordinalOf(pod)
		}
		if s, exists := m.policy.sequence.seatAt(slot); exists {
			c.wanted[s.group]++
		}
		if pod.group >= 0 {
			c.counts[pod.group]++
		}
	}
}

func (m *policyMender) ordinalOf(pod *placedPod) int {
	slot, _, err := m.ns.ordinalSlot(pod.name, pod.owner)
	if err != nil || slot >= maxSlots {
		return noSlot
	}
	return slot
}

// replacement asks admission where the pod's successor would go, and returns that group or -1.
// commit then counts the successor in the pod's place, for the questions that follow.
func (m *policyMender) replacement(pod *placedPod) (group int, commit func()) {
	original, successor := pod.pod(), pod.pod()
	if successor.Spec.NodeName = ""; pod.owner.kind != statefulSetOwner {
		successor.Name = ""
	}
	m.Delete(PodFact(original))
	answer := m.Admit(Request{Pod: successor, DryRun: true, Arrived: m.Now, Now: m.Now})
	m.Set(PodFact(original))
	if answer.Outcome != Placed {
		answer.group = -1
	}
	return answer.group, func() {
		successor.Name, successor.Annotations = pod.name, map[string]string{api.PolicyAnnotation: m.policy.name(), api.GroupAnnotation: m.groupName(answer.group)}
		m.Set(PodFact(successor))
		m.undo, pod.leaving = append(m.undo, func() { m.Set(PodFact(original)) }), true
	}
}

// demandIn is what the pod's successor in that group would ask of a node.
func (m *policyMender) demandIn(pod *placedPod, group int) demand {
	bare := strip(pod.pod())
	successor, shape := *pod.tenant, *pod.tenant.shape
	shape.nodes = nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{NodeSelector: pod.model.Spec.NodeSelector, Affinity: bare.affinity}})
	shape.tolerations, successor.shape = slices.Concat(bare.tolerations, m.policy.groups[group].tolerations), &shape
	return m.Fleet.demandOf(&successor)
}

// roomIn returns a node of the group that fits, or nil.
func (m *policyMender) roomIn(group int, d demand) *host {
	for _, h := range m.hosts {
		if m.policy.groups[group].contains(h.node.Labels) && h.misfit(d) == noMisfit {
			return h
		}
	}
	return nil
}

func (m *policyMender) groupName(group int) string {
	if group < 0 {
		return ""
	}
	return m.policy.groups[group].name
}

func (m *policyMender) placeName(group, slot int) string {
	if slot == noSlot {
		return m.groupName(group)
	}
	return cmp.Or(m.groupName(group), "no group") + "/" + strconv.Itoa(slot)
}

// interval is how long to wait after so many failures in a row.
func (m *mender) interval(failures int, longest time.Duration) time.Duration {
	wait := m.RetryAfter
	for i := 1; i < min(failures, 64) && wait < longest; i++ {
		wait *= 2
	}
	return max(min(wait, longest), time.Second)
}
