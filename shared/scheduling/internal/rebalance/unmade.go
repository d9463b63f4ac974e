package rebalance

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
)

// A recordedRound is what a round has put in the memory, so that it can be taken out again.
type recordedRound struct {
	key    string
	before MoveRecord
	// pods are all that are to move, and gaining those of them that count for the record's Gain.
	pods, gaining []types.UID
	// probePod is empty unless the round ends in a probe, whose record has that id.
	probePod    types.UID
	probeID     string
	probeBefore ProbeRecord
}

// MemoryAfter is Memory without the moves that never began, which a later run would take for missed. The change limit
// may have left them, or their writes failed. It takes the pods whose writes were made, and those that got no answer.
func (p Plan) MemoryAfter(made, unsure []types.UID) Memory {
	memory, begun := p.Memory, map[types.UID]bool{}
	memory.Moves, memory.Probes = maps.Clone(memory.Moves), maps.Clone(memory.Probes)
	for _, pod := range slices.Concat(made, unsure) {
		begun[pod] = true
	}
	notBegun := func(pod types.UID) bool { return !begun[pod] }
	for _, r := range p.rounds {
		if r.probePod != "" && notBegun(r.probePod) {
			if memory.Probes[r.probeID] = r.probeBefore; r.probeBefore.Tries == 0 {
				delete(memory.Probes, r.probeID)
			}
		}
		record, pods := memory.Moves[r.key], slices.DeleteFunc(slices.Clone(r.pods), notBegun)
		record.Off += record.Moved - len(pods)
		record.Moved, record.Gain = len(pods), len(slices.DeleteFunc(slices.Clone(r.gaining), notBegun))
		// A later run can tell whether a pod that the record names has stayed.
		answered := func(pod types.UID) bool { return !slices.Contains(unsure, pod) }
		slices.SortStableFunc(pods, func(a, b types.UID) int { return plan.TrueFirst(answered(b), answered(a)) })
		if record.Pods = pods[:min(len(pods), maxRecordedPods)]; record.Gain == 0 {
			record = r.before // no move is left that it could check
		}
		if memory.Moves[r.key] = record; record.Moved+record.Failures == 0 {
			delete(memory.Moves, r.key)
		}
	}
	return memory
}
