package ledger

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/tests/fixture"
)

// A countingSelector counts the nodes that it is tried on.
type countingSelector struct {
	labels.Selector
	tried *int
}

func (s countingSelector) Matches(set labels.Labels) bool {
	*s.tried++
	return s.Selector.Matches(set)
}

func TestABurstDoesNotSearchTheNodesForEachPod(t *testing.T) {
	for name, spot := range map[string]model.Fact{
		"the group has no node":         node("spot", "zone=a"),
		"no node of the group suits it": node("spot", "capacity=spot", "zone=a"),
	} {
		h, tried := newHarness(t, strict("100%"), spot), 0
		for i := range 500 {
			h.Set(node(fmt.Sprint("node-", i), "zone=b"))
		}
		p := Policies(h.Ledger)[0]
		g := &p.Groups[p.GroupNamed("matching")]
		h.admit(inZoneB)
		g.Selector = countingSelector{g.Selector, &tried}
		for i := range 10 {
			h.Set(node(fmt.Sprint("new-", i), "zone=b"))
			h.admit(inZoneB)
		}
		fixture.Equal(t, name+": nodes tried for 10 pods and 10 new nodes", tried, 20)
	}
}
