package scheduling

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestTheIndexFindsWhatTryingEveryPolicyWould(t *testing.T) {
	selectors := []string{"", "a=1", "a==2", "a in (1,2)", "a!=1", "a", "!b", "a=1,b=2", "b in (1),a notin (2)", "a=1,a=2", "c="}
	random := rand.New(rand.NewPCG(8, 8))
	var index policyIndex
	var all []*policy
	for step := range 2000 {
		if len(all) > 0 && random.IntN(25) < len(all) {
			p := all[random.IntN(len(all))]
			all = without(all, p)
			index.remove(p)
		} else {
			p := &policy{}
			p.object.Name = fmt.Sprint(step)
			p.pods, _ = labels.Parse(selectors[random.IntN(len(selectors))])
			all = insertPolicy(all, p)
			index.add(p)
		}
		pod := labels.Set{}
		for range random.IntN(4) {
			pod[string(rune('a'+random.IntN(3)))] = []string{"", "1", "2"}[random.IntN(3)]
		}
		want := slices.DeleteFunc(slices.Clone(all), func(p *policy) bool { return !p.pods.Matches(pod) })
		if got := slices.SortedFunc(index.matching(pod), byPrecedence); !slices.Equal(got, want) {
			t.Fatalf("for %v: got %v, want %v", pod, got, want)
		}
	}
	for _, p := range all {
		index.remove(p)
	}
	expect(t, "what is left", len(index.byLabel)+len(index.others), 0)
}
