package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const (
	// longestMoveBackOff is long, since each try restarts a running pod.
	longestMoveBackOff = 24 * time.Hour
	// maxRemembered bounds the pods that one record names, and the records, to fit the job's ConfigMap.
	maxRemembered, maxRecords = 5, 300
)

// MendMemory is what the placement job keeps from one run to the next.
type MendMemory struct {
	// Moves is by policy UID, generation and the UID of the controller, if its pods are split on their own.
	Moves map[string]MoveRecord `json:"moves,omitempty"`
	// Probes is by policy UID.
	Probes map[string]ProbeRecord `json:"probes,omitempty"`
}

// A MoveRecord lets a later run see whether evictions did any good.
type MoveRecord struct {
	// Pods are some of those evicted. Off is how many pods the groups lacked before, Moved how many were evicted, and Size how many there were.
	Pods  []types.UID `json:"pods,omitempty"`
	Off   int         `json:"off,omitempty"`
	Moved int         `json:"moved,omitempty"`
	Size  int         `json:"size,omitempty"`

	Failures  int       `json:"failures,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// A ProbeRecord paces the single pod that a policy sends to a group with no room.
type ProbeRecord struct {
	Tries     int       `json:"tries"`
	NotBefore time.Time `json:"notBefore"`
	// Had is how many pods the Group had then. More means that it is coming back.
	Group string `json:"group"`
	Had   int    `json:"had"`
}

func (m *policyMender) hold(format string, args ...any) {
	if m.held == "" {
		m.held = fmt.Sprintf(format, args...)
	}
}

// bringBack evicts the fewest pods that restore a cohort's split, as far as is safe now.
func (m *policyMender) bringBack(c *cohort) {
	if !m.policy.rebalance || c.off() == 0 && !m.waitsFor(c) {
		return
	}
	m.recount(c)
	record := m.judge(c)
	switch {
	case c.off() == 0:
		m.moving = m.moving || c.recounted
	case !m.AllowEvictions:
		m.hold("the chart does not allow evictions")
	case m.WebhookDown != "":
		m.hold("%s", m.WebhookDown)
	case m.Evicted || record.Moved > 0:
		m.moving = true
	case m.Now.Before(record.NotBefore):
		m.hold("pods that were moved did not land where meant, so the next try is at %s", record.NotBefore.Format(time.RFC3339))
	case len(m.Memory.Moves) >= maxRecords:
		m.hold("moves are being followed for %d other workloads", maxRecords)
	default:
		m.evict(c, &record)
	}
	if record.Moved+record.Failures > 0 {
		m.Memory.Moves[c.key] = record
	}
}

// waitsFor reports a pod that counts for its group but has yet to land there.
func (m *policyMender) waitsFor(c *cohort) bool {
	return slices.ContainsFunc(c.pods, func(pod *placedPod) bool { return pod.node == "" })
}

// recount spares an eviction where a pod's node is also in a group that lacks one.
func (m *policyMender) recount(c *cohort) {
	for _, pod := range c.pods {
		node := m.node(pod.node)
		if c.byOrdinal || node == nil || pod.group < 0 || c.counts[pod.group] <= c.wanted[pod.group] {
			continue
		}
		for to := range m.policy.groups {
			if c.counts[to] < c.wanted[to] && m.policy.groups[to].contains(node.labels) {
				c.counts[pod.group]--
				c.counts[to]++
				pod.group, c.recounted = to, true
				break
			}
		}
	}
}

// judge looks at the last moves once their successors have landed.
func (m *policyMender) judge(c *cohort) MoveRecord {
	record := m.before.Moves[c.key]
	if record.Moved == 0 || m.Evicted {
		return record
	}
	stayed := 0
	for _, pod := range c.pods {
		if slices.Contains(record.Pods, pod.uid) {
			stayed++
		}
		if pod.node == "" && pod.waiting.IsZero() {
			return record
		}
	}
	landed := c.off()
	for _, pod := range c.pods {
		if pod.node == "" {
			landed++
		}
	}
	switch {
	case stayed == len(record.Pods): // the evictions were refused
	case len(c.pods) < record.Size && m.Now.Before(record.NotBefore):
		return record
	case len(c.pods) < record.Size || landed > record.Off-record.Moved && (stayed == 0 || landed >= record.Off):
		failures := record.Failures + 1
		m.Notices = append(m.Notices, Notice{m.policy.object, "MoveMissed", fmt.Sprintf("pods that were evicted from %s did not land where meant", c.pods[0].workload.label)})
		return MoveRecord{Failures: failures, NotBefore: m.Now.Add(m.interval(failures, longestMoveBackOff))}
	default:
		record.Failures = 0
	}
	return MoveRecord{Failures: record.Failures}
}

func (m *policyMender) evict(c *cohort, record *MoveRecord) {
	// Admission has yet to see that.
	if c.recounted {
		m.moving = true
		return
	}
	// The highest slots first, which leaves the others as they are.
	pods := slices.Clone(c.pods)
	slices.SortStableFunc(pods, func(a, b *placedPod) int {
		return cmp.Or(trueFirst(a.group < 0, b.group < 0), cmp.Compare(b.slot, a.slot))
	})
	off, allowance := c.off(), map[*workload]int{}
	for _, pod := range pods {
		if c.off() == 0 || record.Failures > 0 && record.Moved > 0 {
			break
		}
		if pod.node == "" || pod.group >= 0 && c.counts[pod.group] <= c.wanted[pod.group] {
			continue
		}
		if _, known := allowance[pod.workload]; !known {
			allowance[pod.workload] = m.allowance(pod.workload)
		}
		if allowance[pod.workload] == 0 {
			continue
		}
		switch m.move(c, pod) {
		case probed:
			return
		case moved:
			allowance[pod.workload]--
			if record.Moved++; len(record.Pods) < maxRemembered {
				record.Pods = append(record.Pods, pod.uid)
			}
			record.Off, record.Size, record.NotBefore = off, len(c.pods), m.Now.Add(m.RetryAfter)
		case stays:
		}
	}
}

// allowance is a quarter of a workload's pods and at least one, or none unless it is whole and ready.
func (m *policyMender) allowance(w *workload) int {
	owner := w.pods[0].owner
	whole := !m.ending[owner.uid]
	if rs := m.ns.replicaSet(owner); rs != nil {
		whole = len(w.pods) >= rs.replicas && !m.ns.superseded(owner)
	} else if set, known := m.ns.facts[StatefulSets][owner.name].(*statefulSetFact); known && set.uid == owner.uid {
		whole = whole && len(w.pods) >= set.replicas
	}
	if why := whyNotReplaced(owner); why != "" {
		m.hold("pod %s %s", w.pods[0].name, why)
		return 0
	}
	if !whole || slices.ContainsFunc(w.pods, func(pod *placedPod) bool { return !pod.ready || pod.owner.uid != owner.uid }) {
		m.hold("%s is not ready, or is changing", w.label)
		return 0
	}
	return max(1, len(w.pods)/4)
}

type moveOutcome int

const (
	stays moveOutcome = iota
	moved
	probed
)

// move evicts a pod if admission would send its successor to a group that lacks one, and that can take it.
func (m *policyMender) move(c *cohort, pod *placedPod) moveOutcome {
	if why := m.whyUnmovable(pod); why != "" {
		m.hold("pod %s %s", pod.name, why)
		return stays
	}
	to, commit := m.replacement(pod)
	// A StatefulSet's pod may go to a full group, which then gives up a misplaced one of its own.
	if own, _ := m.policy.sequence.seatAt(m.ordinalOf(pod)); to < 0 || to == pod.group || c.counts[to] >= c.wanted[to] && (!c.byOrdinal || own.group != to) {
		if !c.byOrdinal || own.group != pod.group {
			m.hold("admission would not send the successor of pod %s to a group that lacks one", pod.name)
		}
		return stays
	}
	d := m.demandIn(pod, to)
	if d.unknown != "" {
		m.hold("we cannot tell where pod %s fits, given %s", pod.name, d.unknown)
		return stays
	}
	outcome, reason := moved, fmt.Sprintf("%s has %d of %d pods under %s", m.groupName(to), c.counts[to], c.wanted[to], m.policy)
	if h := m.roomIn(to, d); h != nil {
		h.add(d.tenant)
	} else if len(d.ties) == 0 && len(pod.workload.pods) > 1 && m.mayProbe(to) {
		outcome, reason = probed, reason+", and no node with room; this one pod asks an autoscaler for one"
	} else {
		m.hold("no node of %s can take pod %s", m.groupName(to), pod.name)
		return stays
	}

	commit()
	for _, b := range m.Fleet.budgetsOf(pod.tenant) {
		m.spent[b]++
	}
	if c.counts[to]++; pod.group >= 0 {
		c.counts[pod.group]--
	}
	m.moving = true
	m.Writes = append(m.Writes, MendWrite{Object: pod.object(), Action: EvictPod, From: m.groupName(pod.group), To: m.groupName(to), Reason: reason})
	return outcome
}

func (m *policyMender) whyUnmovable(pod *placedPod) string {
	annotations := pod.model.Annotations
	_, undisturbed := annotations[api.DoNotDisruptAnnotation]
	switch budgets := m.Fleet.budgetsOf(pod.tenant); {
	case says(annotations, api.SafeToEvictAnnotation, "false"):
		return "is marked as not safe to evict"
	case undisturbed && !says(annotations, api.DoNotDisruptAnnotation, "false"):
		return "is marked " + api.DoNotDisruptAnnotation
	case len(budgets) > 1:
		return "is under more than one PodDisruptionBudget"
	case len(budgets) == 1 && m.spent[budgets[0]] >= budgets[0].allowed:
		return "has no room in PodDisruptionBudget " + budgets[0].name
	}
	return ""
}

// mayProbe allows one pod for the whole policy, and notes it. Fallback takes that pod back if no node comes.
func (m *policyMender) mayProbe(group int) bool {
	key := string(m.policy.object.UID)
	record := m.Memory.Probes[key]
	if m.policy.fallbackAfter == nil || m.moving || m.Now.Before(record.NotBefore) || m.bound(group, false) > 0 {
		return false
	}
	record.Tries, record.Group, record.Had = record.Tries+1, m.groupName(group), m.bound(group, true)
	record.NotBefore = m.Now.Add(*m.policy.fallbackAfter + m.interval(record.Tries, longestFallback))
	m.Memory.Probes[key] = record
	return true
}

// recallProbe forgets the tries of a group that is coming back, or that has not been tried for long.
func (m *policyMender) recallProbe() {
	key := string(m.policy.object.UID)
	record, known := m.before.Probes[key]
	if group := m.policy.groupNamed(record.Group); known && group >= 0 && m.bound(group, true) <= record.Had && m.Now.Sub(record.NotBefore) < longestMoveBackOff {
		m.Memory.Probes[key] = record
	}
}

// bound counts a group's pods that have a node, or those that have none.
func (m *policyMender) bound(group int, has bool) (n int) {
	for _, w := range m.workloads {
		for _, pod := range w.pods {
			if pod.group == group && (pod.node != "") == has {
				n++
			}
		}
	}
	return n
}
