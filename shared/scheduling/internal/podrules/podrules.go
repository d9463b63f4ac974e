// Package podrules works out what sending a pod to a group would do to the pod's own topology spread, pod affinity and
// pod anti-affinity.
package podrules

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/nodeindex"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/podpatch"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

// An Input is a pod, the group that it would be sent to, and the cluster.
type Input struct {
	Pod *corev1.Pod
	// Spread and Query are the pod's own, without what an earlier placement has added.
	Spread []corev1.TopologySpreadConstraint
	Query  topology.NodeQuery

	Policy     *policy.Policy
	GroupsHash [sha256.Size]byte
	Group      int

	Nodes *nodeindex.Index
	Pods  Pods
}

// Pods are those of the cluster.
type Pods interface {
	// Selected counts those that match, until undo is called. The pod that is being checked is not among them.
	Selected(terms []Term, matchAll bool) (s *Selection, undo func())
}

// A Result says how the pod may be bound to the group.
type Result struct {
	// Conflict says why required affinity would break a rule, or leave the pod with no node for good.
	Conflict string
	// Shortage says which node the group would need for the pod, which an autoscaler may add.
	Shortage string

	// IgnoreAffinity applies only with required affinity.
	IgnoreAffinity, IgnoreTaints []podpatch.Ignored
	WithoutTolerations           bool
	Prefer                       model.Term
}

type check struct {
	Input
	Result
	// hardKeys are the labels of the hard spread constraints. The scheduler counts only nodes that have them all.
	hardKeys []string
	// choices has the hard rules that choose among domains of several nodes.
	choices []domainChoice
}

// A domainChoice lets the pod into the domains that are less than maxSkew pods ahead of the emptiest.
type domainChoice struct {
	*topology.Counts
	maxSkew int
}

// Check is free for a pod that has no such rule.
func Check(in Input) Result {
	c, spread := check{Input: in}, in.Spread
	affinity, antiAffinity := requiredPodTerms(in.Pod)
	if max(len(spread), len(affinity), len(antiAffinity)) > podpatch.MaxSpreadConstraints {
		c.Conflict = fmt.Sprintf("it has over %d spread constraints, or terms of pod affinity or anti-affinity",
			podpatch.MaxSpreadConstraints)
		return c.Result
	}
	for i := range spread {
		if spread[i].WhenUnsatisfiable == corev1.DoNotSchedule {
			c.hardKeys = append(c.hardKeys, spread[i].TopologyKey)
		}
	}
	for i := range spread {
		if key := spread[i].TopologyKey; key != corev1.LabelHostname && key != "" {
			c.checkSpread(&spread[i])
		}
	}
	if in.Policy.Required {
		c.checkAffinity(affinity, len(c.hardKeys)+len(antiAffinity) == 0)
		c.checkAntiAffinity(antiAffinity)
		c.checkHostnameSpread(len(c.hardKeys) == 1 && len(affinity)+len(antiAffinity) == 0)
	}
	return c.Result
}

// topologyBy takes the labels whose values make a domain.
func (c *check) topologyBy(keys ...string) *topology.Counts {
	return c.topologyFor(topology.Query{NodeQuery: c.Query, Keys: keys, Needed: c.hardKeys})
}

func (c *check) topologyFor(q topology.Query) *topology.Counts {
	return c.Nodes.Topology(c.Policy.Groups, c.GroupsHash, q)
}

func (c *check) groupName() string { return c.Policy.GroupName(c.Group) }
