package scheduling

import (
	"cmp"
	"math"
	"slices"
)

// unlimited is the max of a group that has none. Products with it still fit in 64 bits.
const unlimited = math.MaxInt32

// A share is one group's claim on the slots: base pods first, then by weight, up to max in all.
type share struct{ base, weight, max int }

func (s share) room() int { return s.max - s.base }

// quotaSequence fills the bases in order, then deals the rest by Balinski and Young's quota
// method, which keeps every prefix less than one pod from every group's exact share.
// The method has no closed form, so slots are dealt on demand and remembered.
type quotaSequence struct {
	shares []share
	bases  int
	// weighted lists the groups that take slots past the bases.
	weighted []int
	// rising lists those whose exact share is still below their max, soonest to reach it first.
	rising []int
	// The rising groups share, by risingWeight, what the others' fullRoom leaves.
	risingWeight, fullRoom int

	dealt   []seat  // by slot, less bases
	byGroup [][]int // by group, then by rank less its base: the index into dealt
}

func newQuotaSequence(shares []share) *quotaSequence {
	q := &quotaSequence{shares: shares, byGroup: make([][]int, len(shares))}
	for group, s := range shares {
		q.bases += s.base
		if s.weight > 0 && s.room() > 0 {
			q.weighted = append(q.weighted, group)
			q.risingWeight += s.weight
		}
	}
	q.rising = slices.SortedStableFunc(slices.Values(q.weighted), func(a, b int) int {
		return cmp.Compare(shares[a].room()*shares[b].weight, shares[b].room()*shares[a].weight)
	})
	return q
}

func (q *quotaSequence) seatAt(slot int) (seat, bool) {
	if slot < 0 || slot >= maxSlots {
		return seat{}, false
	}
	for group, s := range q.shares {
		if slot < s.base {
			return seat{group, slot}, true
		}
		slot -= s.base
	}
	if len(q.weighted) == 1 { // a count target: nothing to deal, so nothing to remember
		s := q.shares[q.weighted[0]]
		return seat{q.weighted[0], s.base + slot}, slot < s.room()
	}
	for len(q.dealt) <= slot {
		if !q.deal() {
			return seat{}, false
		}
	}
	return q.dealt[slot], true
}

func (q *quotaSequence) slotOf(s seat) (int, bool) {
	own := q.shares[s.group]
	beyond := s.rank - own.base
	var slot int
	switch {
	case beyond < 0:
		slot = s.rank
		for _, earlier := range q.shares[:s.group] {
			slot += earlier.base
		}
	case own.weight == 0 || beyond >= own.room():
		return 0, false
	case len(q.weighted) == 1:
		slot = q.bases + beyond
	default:
		for len(q.byGroup[s.group]) <= beyond {
			if !q.deal() {
				return 0, false
			}
		}
		slot = q.bases + q.byGroup[s.group][beyond]
	}
	return slot, slot < maxSlots
}

// deal appends one slot, or reports that the sequence has ended.
func (q *quotaSequence) deal() bool {
	if q.bases+len(q.dealt) >= maxSlots {
		return false
	}
	size := len(q.dealt) + 1
	q.capShares(size)

	best := -1
	for _, group := range q.weighted {
		s, has := q.shares[group], len(q.byGroup[group])
		// Comparing with the capped share matters: merely skipping full groups can leave
		// another a whole pod short.
		if has >= s.room() || (q.risingWeight > 0 && has*q.risingWeight >= (size-q.fullRoom)*s.weight) {
			continue
		}
		if best < 0 || (has+1)*q.shares[best].weight < (len(q.byGroup[best])+1)*s.weight {
			best = group
		}
	}
	if best < 0 {
		return false
	}
	q.dealt = append(q.dealt, seat{best, q.shares[best].base + len(q.byGroup[best])})
	q.byGroup[best] = append(q.byGroup[best], size-1)
	return true
}

// capShares stops the groups whose part of size slots has reached their max, which leaves
// their excess to the others.
func (q *quotaSequence) capShares(size int) {
	for len(q.rising) > 0 {
		s := q.shares[q.rising[0]]
		if (size-q.fullRoom)*s.weight/q.risingWeight < s.room() {
			return
		}
		q.fullRoom += s.room()
		q.risingWeight -= s.weight
		q.rising = q.rising[1:]
	}
}
