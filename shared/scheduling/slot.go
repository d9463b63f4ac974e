package scheduling

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

var errRuledOut = errors.New("the pod's own node selector or affinity rules out every group")

// A place is the answer to where a pod belongs.
type place struct{ group, slot int }

// peers are the pods that a new pod is counted with.
type peers struct {
	policy  *policy
	tallies []*tally
}

func (p *policy) peersOf(o owner) peers {
	all := peers{policy: p}
	for c, t := range p.tallies {
		if c.countsFor(o) {
			all.tallies = append(all.tallies, t)
		}
	}
	return all
}

// earliestMissing chooses the allowed group whose next pod comes earliest in the sequence, and
// then its lowest free slot. Going by counts first makes new pods make up for misplaced ones.
func (p peers) earliestMissing(allowed []bool) (place, error) {
	best, earliest, ended := -1, 0, true
	for group := range p.policy.groups {
		next, comes := p.policy.sequence.slotOf(seat{group, p.sum(func(t *tally) int { return t.groups[group].pods })})
		ended = ended && !comes
		if !comes {
			next = maxSlots
		}
		if allowed[group] && (best < 0 || next < earliest) {
			best, earliest = group, next
		}
	}
	switch {
	case ended:
		return place{}, errors.New("every group is full")
	case best < 0:
		return place{}, errRuledOut
	}
	if slot, ok := p.policy.sequence.slotOf(seat{best, p.freeRank(best)}); ok {
		return place{best, slot}, nil
	}
	slot := p.sum(func(t *tally) int { return t.pods })
	for p.holds(slot) {
		slot++
	}
	return place{best, slot}, nil
}

// freeRank returns the group's lowest free rank, after leaving one for each unnumbered pod.
// Those have no deletion cost and so go last in a scale-down, as holders of the lowest slots would.
func (p peers) freeRank(group int) int {
	skip := p.sum(func(t *tally) int { return t.groups[group].unnumbered })
	for i := 0; ; i++ {
		free := ^p.heldWord(group, i)
		if n := bits.OnesCount64(free); n <= skip {
			skip -= n
			continue
		}
		for range skip {
			free &= free - 1
		}
		return i*64 + bits.TrailingZeros64(free)
	}
}

func (p peers) holds(slot int) bool {
	s, ok := p.policy.sequence.seatAt(slot)
	return ok && p.heldWord(s.group, s.rank/64)&(1<<(s.rank%64)) != 0
}

func (p peers) heldWord(group, i int) uint64 {
	var held uint64
	for _, t := range p.tallies {
		if words := t.groups[group].held.words; i < len(words) {
			held |= words[i]
		}
	}
	return held
}

func (p peers) sum(of func(*tally) int) int {
	total := 0
	for _, t := range p.tallies {
		total += of(t)
	}
	return total
}

// placeAt is the place of a pod whose slot is fixed: the slot's group, or else the first one allowed.
func (p *policy) placeAt(slot int, allowed []bool) (place, error) {
	s, ok := p.sequence.seatAt(slot)
	if !ok {
		return place{}, fmt.Errorf("slot %d is past the end of the sequence; the limit is %d slots", slot, maxSlots)
	}
	if allowed[s.group] {
		return place{s.group, slot}, nil
	}
	if group := slices.Index(allowed, true); group >= 0 {
		return place{group, slot}, nil
	}
	return place{}, errRuledOut
}
