package scaledown

import (
	"maps"
	"slices"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/sequence"
)

// Lent returns, by slot, the groups whose pods stand in for those that another lacks. The further down its fallbackTo
// they are, the higher their slots, so that a scale-down takes them first.
func Lent(p *policy.Policy, shares, actual []int) map[int]int {
	if !p.Ordered {
		return nil
	}
	lent, spare := map[int]int{}, slices.Clone(actual)
	for own, g := range p.Groups {
		rank := actual[own]
		for _, to := range g.FallbackTo {
			for ; rank < shares[own] && spare[to] > shares[to]; rank++ {
				slot, _ := p.Sequence.Slot(own, rank)
				lent[slot] = to
				spare[to]--
			}
		}
	}
	return lent
}

// Slots returns for each of n pods a slot of its group or one that is lent to it, if there is one. It keeps what it can
// of where they are at. With closeGaps, a group's pods hold exactly its first slots.
func Slots(p *policy.Policy, n int, at func(pod int) (group, slot int), lent map[int]int, closeGaps bool) []int {
	sizes := map[int]int{}
	for i := range n {
		group, _ := at(i)
		sizes[group]++
	}
	for _, group := range lent {
		sizes[group]--
	}
	slots, taken := slices.Repeat([]int{sequence.NoSlot}, n), map[int]bool{}
	for i := range n {
		group, slot := at(i)
		own, rank, exists := p.Sequence.At(slot)
		suits := exists && own == group && (!closeGaps || rank < sizes[group])
		if borrower, isLent := lent[slot]; !taken[slot] && (suits || isLent && borrower == group) {
			slots[i], taken[slot] = slot, true
		}
	}
	borrowed, nextRank := freeByBorrower(lent, taken), map[int]int{}
	for i := range n {
		group, _ := at(i)
		if free := borrowed[group]; slots[i] == sequence.NoSlot && len(free) > 0 {
			slots[i], borrowed[group] = free[0], free[1:]
		}
		for ; slots[i] == sequence.NoSlot && group != policy.NoGroup; nextRank[group]++ {
			slot, exists := p.Sequence.Slot(group, nextRank[group])
			if !exists {
				break
			}
			if !taken[slot] {
				slots[i] = slot
			}
		}
	}
	return slots
}

func freeByBorrower(lent map[int]int, taken map[int]bool) (free map[int][]int) {
	for _, slot := range slices.Sorted(maps.Keys(lent)) {
		if !taken[slot] {
			model.AddTo(&free, lent[slot], slot)
		}
	}
	return free
}

// NumberTheRest is for the pods that Slots has none for, in a split of that size. They come after all others, and those
// that already do keep their slots.
func NumberTheRest(slots []int, at func(pod int) (group, slot int), size int) {
	held, next := map[int]bool{}, 0
	for _, slot := range slots {
		next = max(next, slot+1)
	}
	for i := range slots {
		if _, own := at(i); slots[i] == sequence.NoSlot && own >= next && !held[own] {
			slots[i], held[own] = own, true
		}
	}
	next = max(next, size-1)
	for i := range slots {
		for ; slots[i] == sequence.NoSlot && next < sequence.MaxSlots; next++ {
			if !held[next] {
				slots[i] = next
			}
		}
	}
}
