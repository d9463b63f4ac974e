package scheduling

import "k8s.io/apimachinery/pkg/types"

// A tallyKey is a ReplicaSet's crew. Other pods are counted together, or by owner where the policy splits each workload on its own.
type tallyKey struct {
	crew  *crew
	owner types.UID
}

func (p *policy) tallyKey(c *crew, o owner) tallyKey {
	if c == nil && p.perWorkload {
		return tallyKey{owner: o.uid}
	}
	return tallyKey{crew: c}
}

// A tally counts some of the pods under one policy.
type tally struct {
	policy *policy
	key    tallyKey
	// pods includes those that are in no group yet.
	pods   int
	groups []groupTally
}

type groupTally struct {
	pods int
	// unnumbered are the pods here without a slot of this group: they came before the policy,
	// or while the webhook was down, or landed where they were not sent.
	unnumbered int
	held       rankSet
}

// A mark is one pod's entry in a tally. The zero mark is no entry.
type mark struct {
	tally       *tally
	group, slot int32
}

// count enters a pod that is in the group (or -1) and holds the slot (or noSlot).
func (p *policy) count(c *crew, o owner, group, slot int) mark {
	if p.tallies == nil {
		p.tallies = map[tallyKey]*tally{}
	}
	key := p.tallyKey(c, o)
	if p.tallies[key] == nil {
		p.tallies[key] = &tally{policy: p, key: key, groups: make([]groupTally, len(p.groups))}
	}
	m := mark{p.tallies[key], int32(group), int32(slot)} //nolint:gosec // Slots stay near maxSlots.
	m.add(1)
	return m
}

func (m *mark) erase() {
	if m.tally == nil {
		return
	}
	m.add(-1)
	if m.tally.pods == 0 {
		delete(m.tally.policy.tallies, m.tally.key)
	}
	*m = mark{}
}

func (m *mark) add(n int) {
	t := m.tally
	if t == nil {
		return
	}
	t.pods += n
	seat, numbered := t.policy.sequence.seatAt(int(m.slot))
	if numbered {
		t.groups[seat.group].held.add(seat.rank, n)
	}
	if m.group < 0 {
		return
	}
	t.groups[m.group].pods += n
	if !numbered || seat.group != int(m.group) {
		t.groups[m.group].unnumbered += n
	}
}

// A rankSet is a bit set that also counts duplicates, so that one of two holders can leave.
type rankSet struct {
	words      []uint64
	duplicates map[int]int
}

// add takes 1 or -1.
func (s *rankSet) add(rank, n int) {
	word, bit := rank/64, uint64(1)<<(rank%64)
	if missing := word + 1 - len(s.words); missing > 0 {
		s.words = append(s.words, make([]uint64, missing)...)
	}
	switch {
	case n > 0 && s.words[word]&bit == 0:
		s.words[word] |= bit
	case n < 0 && s.duplicates[rank] == 0:
		s.words[word] &^= bit
	default:
		if s.duplicates == nil {
			s.duplicates = map[int]int{}
		}
		if s.duplicates[rank] += n; s.duplicates[rank] == 0 {
			delete(s.duplicates, rank)
		}
	}
}
