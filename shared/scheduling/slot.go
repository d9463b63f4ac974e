package scheduling

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sort"
)

var (
	errRuledOut = errors.New("the pod's own node selector or affinity rules out every group")
	errFull     = errors.New("every group is full")
)

// A place is the answer to where a pod belongs.
type place struct{ group, slot int }

// peers are the pods that a new pod is counted with.
type peers struct {
	policy  *policy
	tallies []*tally
}

func (p *policy) peersOf(ns *namespace, o owner) peers {
	all := peers{policy: p}
	if p.perWorkload {
		if t := p.tallies[p.tallyKey(ns.crews[o.uid], o)]; t != nil {
			all.tallies = []*tally{t}
		}
		return all
	}
	for key, t := range p.tallies {
		if key.crew.countsFor(o) {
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
		next, comes := p.policy.sequence.slotOf(seat{group, p.in(group)})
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
		return place{}, errFull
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

func (p peers) in(group int) int { return p.sum(func(t *tally) int { return t.groups[group].pods }) }

func (p peers) sum(of func(*tally) int) int {
	total := 0
	for _, t := range p.tallies {
		total += of(t)
	}
	return total
}

// placeAt is the place of a pod whose slot is fixed: the slot's group, or else another that is allowed.
func (p *policy) placeAt(slot int, allowed []bool) (place, error) {
	s, ok := p.sequence.seatAt(slot)
	switch {
	case slot >= maxSlots:
		return place{}, fmt.Errorf("slot %d is past the end of the sequence; the limit is %d slots", slot, maxSlots)
	case !ok:
		return place{}, errFull
	case allowed[s.group]:
		return place{s.group, slot}, nil
	}
	if group := p.standIn(slot, allowed); group >= 0 {
		return place{group, slot}, nil
	}
	if group := slices.Index(allowed, true); group >= 0 {
		return place{group, slot}, nil
	}
	return place{}, errRuledOut
}

// standIn deals the slots of groups that are not allowed to the others, by weight. It returns -1 if none has any.
func (p *policy) standIn(slot int, allowed []bool) int {
	shares, displaced := make([]share, len(p.groups)), 0
	for group, g := range p.groups {
		if allowed[group] {
			shares[group] = share{weight: g.weight, max: unlimited}
		} else {
			displaced += sort.Search(slot, func(rank int) bool {
				at, comes := p.sequence.slotOf(seat{group, rank})
				return !comes || at >= slot
			})
		}
	}
	if s, ok := newQuotaSequence(shares).seatAt(displaced); ok {
		return s.group
	}
	return -1
}
