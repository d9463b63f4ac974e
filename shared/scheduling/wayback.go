package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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
	// Pods are some of those evicted. Off is how many pods the groups should lack afterwards, Moved how many were evicted, and Size how many there were.
	Pods  []types.UID `json:"pods,omitempty"`
	Off   int         `json:"off,omitempty"`
	Moved int         `json:"moved,omitempty"`
	Size  int         `json:"size,omitempty"`

	Failures  int       `json:"failures,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
}

func (m *policyMender) hold(format string, args ...any) {
	if m.held == "" {
		m.held = fmt.Sprintf(format, args...)
	}
}

// recallMoves keeps the records of cohorts that have no pod just now, since an evicted one is still ending.
func (m *policyMender) recallMoves() {
	for key, record := range m.before.Moves {
		if owner, ours := strings.CutPrefix(key, m.keyPrefix()); ours && (m.ending[types.UID(owner)] || m.Now.Before(record.NotBefore)) {
			m.Memory.Moves[key] = record
		}
	}
}

// bringBack evicts the fewest pods that restore a cohort's split, as far as is safe now.
func (m *policyMender) bringBack(c *cohort) {
	if !m.policy.rebalance {
		return
	}
	record, changing := m.before.Moves[c.key], m.whyChanging(c)
	if delete(m.Memory.Moves, c.key); changing == "" {
		m.recount(c)
		record = m.judge(c, record)
	}
	switch {
	case c.off() == 0:
		m.moving = m.moving || c.recounted
		if changing == "" && !slices.ContainsFunc(c.pods, func(pod *placedPod) bool { return pod.node == "" }) {
			return
		}
	case !m.AllowEvictions:
		m.hold("the chart does not allow evictions")
	case m.WebhookDown != "":
		m.hold("%s", m.WebhookDown)
	// Admission has yet to see a recount.
	case m.Evicted || record.Moved > 0 || c.recounted:
		m.moving = true
	case changing != "":
		m.hold("%s is not ready, or is changing", changing)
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

// whyChanging names a workload of the cohort that lacks pods or has two revisions. The counts mean little until that is over.
func (m *policyMender) whyChanging(c *cohort) string {
	workloads := []*workload{c.pods[0].workload}
	if !m.policy.perWorkload && !c.byOrdinal {
		workloads = slices.DeleteFunc(slices.Clone(m.workloads), func(w *workload) bool {
			return w.pods[0].owner.kind == statefulSetOwner || w.pods[0].whyNotReplaced() != ""
		})
	}
	for _, w := range workloads {
		first := w.pods[0]
		replicas, known := m.replicasOf(first.owner)
		// A ReplicaSet replaces a pod that is still ending, and other controllers may not.
		ending := m.ending[first.owner.uid] && (!known || first.owner.kind == statefulSetOwner)
		if first.whyNotReplaced() == "" && (ending || len(w.pods) < replicas || slices.ContainsFunc(w.pods, func(pod *placedPod) bool {
			return pod.owner.uid != first.owner.uid || m.ns.superseded(pod.owner) || pod.model.Labels[appsv1.StatefulSetRevisionLabel] != first.model.Labels[appsv1.StatefulSetRevisionLabel]
		})) {
			return w.label
		}
	}
	return ""
}

func (m *policyMender) replicasOf(o owner) (replicas int, known bool) {
	if rs := m.ns.replicaSet(o); rs != nil {
		return rs.replicas, true
	}
	if set, found := m.ns.facts[StatefulSets][o.name].(*statefulSetFact); found && set.uid == o.uid {
		return set.replicas, true
	}
	return 0, false
}

// ownGroup is the one of a StatefulSet's pod's ordinal, or -1.
func (m *policyMender) ownGroup(pod *placedPod) int {
	if s, exists := m.policy.sequence.seatAt(m.ordinalOf(pod)); exists {
		return s.group
	}
	return -1
}

// recount spares an eviction where a pod's node is also in a group that lacks one.
func (m *policyMender) recount(c *cohort) {
	for _, pod := range c.pods {
		node := m.node(pod.node)
		if node == nil || pod.group < 0 || pod.passes() {
			continue
		}
		for to := range m.policy.groups {
			if c.spares(pod.group) && c.lacks(to) && m.policy.groups[to].contains(node.labels) && (!c.byOrdinal || m.ownGroup(pod) == to) {
				c.shift(pod.group, to)
				pod.group, c.recounted = to, true
				break
			}
		}
	}
}

// judge looks at the last moves once their successors have landed.
func (m *policyMender) judge(c *cohort, record MoveRecord) MoveRecord {
	if record.Moved == 0 || m.Evicted {
		return record
	}
	stayed, off := 0, c.lasting.off()
	for _, pod := range c.lasting.pods {
		if slices.Contains(record.Pods, pod.uid) {
			stayed++
		}
		if pod.node == "" && pod.waiting.IsZero() {
			return record
		} else if pod.node == "" {
			off++
		}
	}
	_, sized := m.replicasOf(c.pods[0].owner)
	switch size := len(c.lasting.pods); {
	case stayed == len(record.Pods) || sized && size != record.Size: // refused, or scaled since: nothing can be told
	case size < record.Size && m.Now.Before(record.NotBefore):
		return record
	case size < record.Size || off > record.Off+min(stayed, 1)*record.Moved:
		failures := record.Failures + 1
		m.Notices = append(m.Notices, Notice{m.policy.object, "MoveMissed", fmt.Sprintf("pods that were evicted from %s did not land where meant", c.pods[0].workload.label)})
		return MoveRecord{Failures: failures, NotBefore: m.Now.Add(m.interval(failures, longestMoveBackOff))}
	default:
		record.Failures = 0
	}
	return MoveRecord{Failures: record.Failures}
}

func (m *policyMender) evict(c *cohort, record *MoveRecord) {
	// The highest slots first, which leaves the others as they are.
	pods := slices.Clone(c.pods)
	slices.SortStableFunc(pods, func(a, b *placedPod) int {
		return cmp.Or(trueFirst(a.group < 0, b.group < 0), cmp.Compare(b.slot, a.slot))
	})
	// Only if none can go straight to a group that lacks one does a StatefulSet's pod go to a full
	// group, which then gives up a misplaced one of its own.
	if probed := m.evictFrom(c, pods, false, record); !probed && c.byOrdinal && record.Moved == 0 {
		m.evictFrom(c, pods, true, record)
	}
	if record.Moved > 0 {
		record.Off, record.Size, record.NotBefore = c.lasting.off(), len(c.lasting.pods), m.Now.Add(m.RetryAfter)
	}
}

// evictFrom reports whether it ended in a probe.
func (m *policyMender) evictFrom(c *cohort, pods []*placedPod, detour bool, record *MoveRecord) bool {
	allowance := map[*workload]int{}
	for _, pod := range pods {
		if c.off() == 0 || (record.Failures > 0 || detour) && record.Moved > 0 {
			break
		}
		if why := pod.whyNotReplaced(); why != "" && pod.group >= 0 && c.counts[pod.group] > c.wanted[pod.group] {
			m.hold("pod %s %s", pod.name, why)
		}
		if pod.node == "" || !c.spares(pod.group) || pod.whyNotReplaced() != "" {
			continue
		}
		if _, known := allowance[pod.workload]; !known {
			allowance[pod.workload] = m.allowance(pod.workload)
		}
		if allowance[pod.workload] == 0 {
			continue
		}
		switch m.move(c, pod, detour) {
		case probed:
			return true
		case moved:
			allowance[pod.workload]--
			if record.Moved++; len(record.Pods) < maxRemembered {
				record.Pods = append(record.Pods, pod.uid)
			}
		case stays:
		}
	}
	return false
}

// allowance is a quarter of a workload's pods and at least one, or none unless all are ready.
func (m *policyMender) allowance(w *workload) int {
	if slices.ContainsFunc(w.pods, func(pod *placedPod) bool { return !pod.ready }) {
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
func (m *policyMender) move(c *cohort, pod *placedPod, detour bool) moveOutcome {
	if c.byOrdinal && m.ownGroup(pod) == pod.group {
		return stays
	}
	if why := m.whyUnmovable(pod); why != "" {
		m.hold("pod %s %s", pod.name, why)
		return stays
	}
	to, commit := m.replacement(pod)
	if to < 0 || to == pod.group || !c.lacks(to) && (!detour || m.ownGroup(pod) != to) {
		m.hold("admission would not send the successor of pod %s to a group that lacks one", pod.name)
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
	} else if !detour && len(d.ties) == 0 && len(pod.workload.pods) > 1 && m.mayProbe(to) {
		outcome, reason = probed, reason+", and no node with room; this one pod asks an autoscaler for one"
	} else {
		m.hold("no node of %s can take pod %s", m.groupName(to), pod.name)
		return stays
	}

	commit()
	for _, b := range m.Fleet.budgetsOf(pod.tenant) {
		m.spent[b]++
	}
	c.shift(pod.group, to)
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
