package nodeindex

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
	"github.com/evenkeel-k8s/evenkeel/tests/fixture"
)

func groupOf(capacity string) *policy.Group {
	return &policy.Group{
		Selector: labels.Set{"capacity": capacity}.AsSelector(),
		Required: []model.Term{{model.In("capacity", capacity)}},
	}
}

// outsideSpot is the second group of a PlacementPolicy.
var outsideSpot = &policy.Group{
	Selector: groupOf("spot").Selector, Outside: true,
	Required: []model.Term{{{Key: "capacity", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"spot"}}}},
}

func TestASearchThatResumesFindsWhatAFullOneDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x Index
		pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
		inZone := func() *model.NodeAffinity {
			return model.PodAffinity(map[string]string{"zone": pick("zone", "a", "b", "c")}, nil)
		}
		for range 100 {
			node := new(model.Node)
			node.Name = pick("name", "n1", "n2", "n3", "n4")
			node.Labels = labels.Set{
				"capacity": pick("capacity", "spot", "own"), "zone": pick("zone", "a", "b", "c"),
				corev1.LabelHostname: node.Name,
			}
			if rapid.Bool().Draw(t, "tainted") {
				node.Taints = []corev1.Taint{{Key: "taint", Effect: corev1.TaintEffectNoSchedule}}
			}
			if old := x.Node(node.Name); old != nil {
				x.Remove(old)
			}
			if rapid.IntRange(0, 2).Draw(t, "change") > 0 {
				x.Add(node)
			}

			for _, g := range []*policy.Group{nil, groupOf("spot"), outsideSpot} {
				for _, q := range []topology.NodeQuery{
					anyAtAll, {Own: anywhere}, {Own: inZone(), Tolerations: anyTaint},
					{Own: anywhere, Volumes: []*model.NodeAffinity{inZone()}},
				} {
					pod := model.Constraints{NodeAffinity: q.Own, Tolerations: q.Tolerations}
					want := slices.ContainsFunc(slices.Collect(x.All()), func(n *model.Node) bool {
						return (g == nil || g.Contains(n.Labels)) && fit.Feasible(n, &pod, q.Volumes) == fit.Fits
					})
					fixture.Equal(t, "found", x.anyNode(g, q), want)
				}
			}
			fixture.Equal(t, "old nodes are dropped", len(x.searchOrder) <= 9, true)
			fixture.Equal(t, "hostnames", len(x.byHostname), len(x.byName))
		}
	})
}

func TestSearchesThatAreAllDifferentTakeBoundedMemory(t *testing.T) {
	var x Index
	for i := range maxSearches + 10 {
		x.anyNode(nil, topology.NodeQuery{Own: model.PodAffinity(map[string]string{"rack": fmt.Sprint(i)}, nil)})
	}
	fixture.Equal(t, "searches remembered", len(x.searched), 10)
}
