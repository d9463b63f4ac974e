package scheduling

import (
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryPrefixOfAPercentageRoundsDown(t *testing.T) {
	for percent := range 101 {
		for target := range 2 {
			s := percentSequence{percent, target}
			var counts [2]int
			for slot := range 450 {
				at, ok := s.seatAt(slot)
				expect(t, "the slot exists", ok, true)
				expect(t, "rank", at.rank, counts[at.group])
				counts[at.group]++
				expect(t, "pods in the target", counts[target], (slot+1)*percent/100)
				back, _ := s.slotOf(at)
				expect(t, "slot of the seat", back, slot)
			}
			_, comes := s.slotOf(seat{target, 0})
			expect(t, "the target comes", comes, percent > 0)
			_, comes = s.slotOf(seat{1 - target, 0})
			expect(t, "the other side comes", comes, percent < 100)
		}
	}
}

// spell writes up to n slots as letters, a for the first group.
func spell(s sequence, n int) string {
	var letters []byte
	for slot := range n {
		if at, ok := s.seatAt(slot); ok {
			letters = append(letters, "abcd"[at.group])
		}
	}
	return string(letters)
}

func TestQuotaSequence(t *testing.T) {
	for name, c := range map[string]struct {
		shares []share
		want   string
	}{
		"equal weights take turns":   {[]share{{0, 1, unlimited}, {0, 1, unlimited}, {0, 1, unlimited}}, "abcabcabcabc"},
		"bases come first, in order": {[]share{{2, 0, 2}, {1, 1, unlimited}, {2, 1, unlimited}}, "aabccbcbcbcb"},
		"a base and then 30 to 70":   {[]share{{2, 30, unlimited}, {0, 70, unlimited}}, "aabbabbabbab"},
		"a full group's part moves":  {[]share{{0, 1, 2}, {0, 1, unlimited}}, "ababbbbbbbbb"},
		"it ends when all are full":  {[]share{{1, 1, 2}, {0, 1, 3}}, "aabbb"},
		"one weighted group ends":    {[]share{{1, 0, 5}, {0, 1, 3}}, "abbb"},
		"no weight, no slots":        {[]share{{0, 0, unlimited}}, ""},
	} {
		t.Run(name, func(t *testing.T) { expect(t, "sequence", spell(newQuotaSequence(c.shares), 12), c.want) })
	}
}

func TestSequencesAreCutOff(t *testing.T) {
	for name, s := range map[string]sequence{
		"percent": percentSequence{40, 0},
		"count":   newQuotaSequence([]share{{999_999_999, 0, 999_999_999}, {0, 1, unlimited}}),
		"weights": newQuotaSequence([]share{{0, unlimited, unlimited}, {0, 1, unlimited}}),
	} {
		t.Run(name, func(t *testing.T) {
			_, last := s.seatAt(maxSlots - 1)
			_, past := s.seatAt(maxSlots)
			_, comes := s.slotOf(seat{1, maxSlots})
			expect(t, "last, past, comes", [3]bool{last, past, comes}, [3]bool{true, false, false})
		})
	}
}

// exactShares is the definition, in fractions: bases in order, then the rest by weight, handing
// the excess of any group over its max to the others until none is over.
func exactShares(shares []share, n int) []*big.Rat {
	exact := make([]*big.Rat, len(shares))
	var open []int
	for i, s := range shares {
		base := min(s.base, n)
		exact[i], n = big.NewRat(int64(base), 1), n-base
		if s.weight > 0 {
			open = append(open, i)
		}
	}
	for rest := big.NewRat(int64(n), 1); rest.Sign() > 0 && len(open) > 0; {
		var total int64
		for _, i := range open {
			total += int64(shares[i].weight)
		}
		excess := new(big.Rat)
		open = slices.DeleteFunc(open, func(i int) bool {
			exact[i].Add(exact[i], new(big.Rat).Mul(rest, big.NewRat(int64(shares[i].weight), total)))
			limit := big.NewRat(int64(shares[i].max), 1)
			if exact[i].Cmp(limit) < 0 {
				return false
			}
			excess.Add(excess, new(big.Rat).Sub(exact[i], limit))
			exact[i] = limit
			return true
		})
		rest = excess
	}
	return exact
}

var drawShares = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) share {
	s := share{base: rapid.IntRange(0, 4).Draw(t, "base"), weight: rapid.IntRange(0, 100).Draw(t, "weight"), max: unlimited}
	if rapid.Bool().Draw(t, "capped") {
		s.max = s.base + rapid.IntRange(0, 30).Draw(t, "room")
	}
	return s
}), 1, 8)

func TestEveryPrefixIsLessThanOnePodFromEveryShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shares := drawShares.Draw(t, "shares")
		s, counts := newQuotaSequence(shares), make([]int, len(shares))
		for slot := range 120 {
			at, ok := s.seatAt(slot)
			if !ok {
				for i, sh := range shares {
					expect(t, "full or weightless at the end", counts[i] == sh.max || (sh.weight == 0 && counts[i] == sh.base), true)
				}
				return
			}
			expect(t, "rank", at.rank, counts[at.group])
			counts[at.group]++
			for i, exact := range exactShares(shares, slot+1) {
				if off := new(big.Rat).Sub(exact, big.NewRat(int64(counts[i]), 1)); off.Abs(off).Cmp(big.NewRat(1, 1)) >= 0 {
					t.Fatalf("at %d pods group %d has %d, and its share is %s", slot+1, i, counts[i], exact.FloatString(2))
				}
			}
		}
	})
}

func TestASequenceIsTheSameInWhateverOrderItIsAsked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shares := drawShares.Draw(t, "shares")
		forward, jumping := newQuotaSequence(shares), newQuotaSequence(shares)
		for _, slot := range rapid.SliceOfN(rapid.IntRange(0, 300), 1, 20).Draw(t, "slots") {
			if at, ok := forward.seatAt(slot); ok {
				back, comes := jumping.slotOf(at)
				expect(t, "the seat comes", comes, true)
				expect(t, "slot", back, slot)
			}
		}
	})
}
