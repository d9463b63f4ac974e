package rebalance

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

const (
	// longestMoveBackOff is long, since each try restarts a running pod.
	longestMoveBackOff = 24 * time.Hour
	// These bound the pods and workloads that one record names, and the records, to fit the job's ConfigMap.
	maxRecordedPods, maxRecords = 5, 300
)

// A MoveRecord lets a later run see whether evictions did any good.
type MoveRecord struct {
	// Pods are some of those evicted or released.
	Pods []types.UID `json:"pods,omitempty"`
	// The first few Workloads had so many pods in the groups named in To, and should Gain so many.
	Workloads []string `json:"workloads,omitempty"`
	To        []string `json:"to,omitempty"`
	Had       int      `json:"had,omitempty"`
	Gain      int      `json:"gain,omitempty"`
	// Skewed is set if the moves mend a spread. It is what brokenSpreads gave before.
	Skewed int `json:"skewed,omitempty"`
	// Off is how many pods the groups should lack afterwards. It is read only from a record with no To, as release 0.1
	// stores them.
	Off int `json:"off,omitempty"`
	// Moved is how many pods were evicted, and Size how many there were.
	Moved int `json:"moved,omitempty"`
	Size  int `json:"size,omitempty"`

	Failures  int       `json:"failures,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	// NoRoom says that the last try failed for lack of room, so that a move to a node with room need not wait.
	NoRoom bool `json:"noRoom,omitempty"`
}

// add reports whether the move counts for Gain.
func (r *MoveRecord) add(pod *pod, to int, p *policy.Policy) bool {
	if r.Moved++; len(r.Pods) < maxRecordedPods {
		r.Pods = append(r.Pods, pod.UID)
	}
	if !slices.Contains(r.Workloads, pod.workload.name) {
		if len(r.Workloads) == maxRecordedPods {
			return false
		}
		r.Workloads = append(r.Workloads, pod.workload.name)
	}
	r.Gain++
	for group, g := range p.Groups {
		// A successor that passes down a list has landed well, unless it ends up no higher than the pod.
		meant := group == to || (p.Precedes(to, group) || p.Precedes(group, to)) && p.Improves(pod.group, group)
		if meant && !slices.Contains(r.To, g.Name) {
			r.To = append(r.To, g.Name)
		}
	}
	return true
}

// carryOverMoves keeps the records of splits that have no pod just now, since an evicted one is still terminating or
// the workload is scaled to zero.
func (p *planner) carryOverMoves(keyPrefix string) {
	for key, record := range p.previous.Moves {
		owner, ours := strings.CutPrefix(key, keyPrefix)
		failedLately := record.Failures > 0 && p.Now.Sub(record.NotBefore) < longestFallback
		if ours && (p.snapshot.terminating[types.UID(owner)] || p.Now.Before(record.NotBefore) || failedLately) {
			p.Memory.Moves[key] = record
		}
	}
}

// carryOverAbsent does the same for the parts of a policy that have no pod at all.
func (p *planner) carryOverAbsent(of *policy.Policy, planned map[string]bool) {
	for key := range p.previous.Moves {
		if id, _, _ := strings.Cut(key, "/"); strings.HasPrefix(id, string(of.Object.UID)+":") && !planned[id] {
			p.carryOverMoves(keyPrefix(id, of))
			planned[id] = true
		}
	}
}

// boundIn counts the pods of the record's workloads that run in its groups. What other workloads gain proves nothing.
func (s *split) boundIn(r *MoveRecord, p *policy.Policy) (n int) {
	for _, pod := range s.lasting.pods {
		if pod.Bound() && slices.Contains(r.To, p.GroupName(pod.group)) &&
			slices.Contains(r.Workloads, pod.workload.name) {
			n++
		}
	}
	return n
}

// checkLastMoves closes the record once the successors have landed, with a back-off unless their groups gained them.
// It goes by what those groups have, and not by what they lack, which changes with the workload's size.
func (p *policyPlanner) checkLastMoves(s *split, record MoveRecord) MoveRecord {
	if record.Moved == 0 || p.Evicted {
		return record
	}
	stayed := 0
	for _, pod := range s.lasting.pods {
		if !pod.Bound() && pod.Unschedulable.IsZero() {
			return record
		}
		if slices.Contains(record.Pods, pod.UID) {
			stayed++
		}
	}
	evicted := cmp.Or(record.Gain, record.Moved)
	if stayed > 0 { // some evictions were refused, and those that the record does not name may have been too
		evicted = len(record.Pods) - stayed
	}
	landed := s.boundIn(&record, p.policy) >= record.Had+evicted
	shrunk := len(s.lasting.pods) < record.Size
	if record.Skewed > 0 {
		landed = !shrunk && p.brokenSpreads(s) < record.Skewed
	} else if len(record.To) == 0 {
		landed = s.lasting.missing() <= record.Off+record.Moved-evicted
	}
	switch {
	case evicted == 0:
		return MoveRecord{Failures: record.Failures, NotBefore: p.Now}
	case landed:
		return MoveRecord{}
	case shrunk && p.before(record.NotBefore):
		return record // a successor may be yet to come
	case !shrunk || s.missing() > 0: // otherwise a scale-down may have taken successors that had landed
		p.Reportf(p.policy.Object, "MoveMissed",
			"pods that were moved from %s did not land where meant", s.pods[0].workload.name)
	}
	return p.failed(record)
}

func (p *planner) failed(record MoveRecord) MoveRecord {
	failures := record.Failures + 1
	return MoveRecord{Failures: failures, NotBefore: p.after(p.backOff(failures, longestMoveBackOff))}
}
