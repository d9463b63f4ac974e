package scheduling

// maxSlots is where every sequence is cut off. It is above the 150,000 pods of the largest
// supported cluster, and bounds both the deletion cost and what a forged slot can make us allocate.
const maxSlots = 1 << 18

// A seat is a slot as its group sees it: the group's first slot has rank 0, its second rank 1.
type seat struct{ group, rank int }

// A sequence maps slots to seats and back. Both methods report false past its end.
type sequence interface {
	seatAt(slot int) (seat, bool)
	slotOf(s seat) (int, bool)
}

// percentSequence has two groups, 0 and 1, and gives the target group exactly
// floor(percent·n/100) of the first n slots.
type percentSequence struct{ percent, target int }

func (p percentSequence) seatAt(slot int) (seat, bool) {
	if slot < 0 || slot >= maxSlots {
		return seat{}, false
	}
	before := p.percent * slot / 100
	if p.percent*(slot+1)/100 > before {
		return seat{p.target, before}, true
	}
	return seat{1 - p.target, slot - before}, true
}

func (p percentSequence) slotOf(s seat) (int, bool) {
	slot := maxSlots
	switch {
	case s.group == p.target && p.percent > 0:
		slot = (100*(s.rank+1) - 1) / p.percent
	case s.group != p.target && p.percent < 100:
		slot = 100 * s.rank / (100 - p.percent)
	}
	return slot, slot < maxSlots
}
