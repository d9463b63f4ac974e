// Package nodeindex answers admission's questions about nodes without going through them all for each pod.
package nodeindex

import (
	"crypto/sha256"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/plan"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

// maxSearches bounds memory. Past it, all searches start over.
const maxSearches = 10_000

var (
	anywhere = &model.NodeAffinity{}
	anyTaint = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	anyAtAll = topology.NodeQuery{Own: anywhere, Tolerations: anyTaint}
)

// An Index follows the nodes of a cluster. The zero one has none.
type Index struct {
	byName map[string]*model.Node
	// byHostname goes by the label, which need not be the node's name.
	byHostname map[string][]*model.Node
	// searchOrder has the nodes in the order in which they were added, with some that have since changed or gone.
	// searched says how many of those each search has ruled out.
	searchOrder []*model.Node
	searched    map[searchKey]int
	topologies  topology.Cache
}

// Add puts a node last, where every search has yet to come. Remove any earlier one of its name first.
func (x *Index) Add(n *model.Node) {
	if x.byName == nil {
		x.byName = map[string]*model.Node{}
	}
	x.byName[n.Name] = n
	if hostname, ok := n.Labels[corev1.LabelHostname]; ok {
		model.AddTo(&x.byHostname, hostname, n)
	}
	if len(x.searchOrder) > 2*len(x.byName) {
		x.searchOrder, x.searched = slices.DeleteFunc(x.searchOrder, x.outdated), nil
	}
	x.searchOrder = append(x.searchOrder, n)
	x.topologies.Add(n, 1)
}

// Remove takes what Add was given.
func (x *Index) Remove(n *model.Node) {
	delete(x.byName, n.Name)
	model.RemoveFrom(x.byHostname, n.Labels[corev1.LabelHostname], n)
	x.topologies.Add(n, -1)
}

// Node returns nil for one that is not known.
func (x *Index) Node(name string) *model.Node { return x.byName[name] }

// All yields every node, in no order.
func (x *Index) All() iter.Seq[*model.Node] { return maps.Values(x.byName) }

// Topology takes a policy's groups, and their hash.
func (x *Index) Topology(groups []policy.Group, hash [sha256.Size]byte, q topology.Query) *topology.Counts {
	return x.topologies.Get(groups, hash, q, x.All())
}

// A searchKey is the hash of a group and a topology.NodeQuery. A pod's affinity may be too large to keep.
type searchKey [sha256.Size]byte

// anyNode reports whether a node of the group, or any node for nil, answers the query. If an affinity names its nodes,
// only they are tried. Otherwise the search goes on from where the same one last stopped, so a node that has not
// changed is ruled out only once, however many pods ask.
func (x *Index) anyNode(g *policy.Group, q topology.NodeQuery) bool {
	pod := model.Constraints{NodeAffinity: q.Own, Tolerations: q.Tolerations}
	answers := func(n *model.Node) bool {
		return (g == nil || g.Contains(n.Labels)) && fit.Feasible(n, &pod, q.Volumes) == fit.Fits
	}
	for _, affinity := range append(slices.Clip(q.Volumes), q.Own) {
		if terms := affinity.Alternatives(); len(terms) == 1 {
			if nodes, named := x.namedNodes(terms[0]); named {
				return slices.ContainsFunc(nodes, answers)
			}
		}
	}

	search := struct {
		Group []model.Term
		Query topology.NodeQuery
	}{Query: q}
	if g != nil {
		search.Group = g.Required
	}
	key := searchKey(sha256.Sum256(plan.Encode(search)))
	i := x.searched[key]
	for i < len(x.searchOrder) && (!answers(x.searchOrder[i]) || x.outdated(x.searchOrder[i])) {
		i++
	}
	if x.searched == nil || len(x.searched) >= maxSearches {
		x.searched = map[searchKey]int{}
	}
	x.searched[key] = i
	return i < len(x.searchOrder)
}

func (x *Index) outdated(n *model.Node) bool { return x.byName[n.Name] != n }
