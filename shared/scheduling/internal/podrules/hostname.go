package podrules

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

// checkHostnameSpread leaves the constraint as it is, so the scheduler spreads the pod among its group's nodes. That
// keeps maxSkew among all nodes too, for as long as the group's emptiest node is no fuller than the emptiest outside.
func (c *check) checkHostnameSpread(onlyRule bool) {
	i := slices.IndexFunc(c.Spread, func(s corev1.TopologySpreadConstraint) bool {
		return s.TopologyKey == corev1.LabelHostname && s.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	if i < 0 {
		return
	}
	constraint, t := c.Spread[i], c.topologyBy()
	term := corev1.PodAffinityTerm{LabelSelector: constraint.LabelSelector, MatchLabelKeys: constraint.MatchLabelKeys}
	s, undo := c.Pods.Selected([]Term{c.podTerm(term, false)}, true)
	defer undo()
	all := t.Domains[""]
	if all == nil || all.FeasibleIn[c.Group] == 0 {
		return
	}

	// With too few domains, the scheduler takes the emptiest node to have no pods.
	emptiest := 0
	if all.Ungrouped == 0 && all.FeasibleIn[c.Group] >= int(ptr.Deref(constraint.MinDomains, 1)) {
		emptiest = c.emptiestNode(s, t, onlyRule && constraint.MaxSkew == 1)
	}
	if where := c.fullDomain(s, emptiest+1); where != "" {
		c.Conflict = cmp.Or(c.Conflict, c.groupName()+" has too few nodes in "+where+" for its spread by hostname")
	}
}

// emptiestNode returns how many of the selected pods every node has at least. fillsEvenly says that the pods which have
// no node yet can only go to the emptiest nodes, so that they can be counted on.
func (c *check) emptiestNode(s *Selection, cluster *topology.Counts, fillsEvenly bool) int {
	all := cluster.Domains[""]
	level := s.total / all.Counted[topology.HonorAffinity]
	for group, nodes := range all.FeasibleIn {
		unbound := 0
		if fillsEvenly {
			unbound = s.unbound[c.Policy.GroupName(group)]
		}
		for level > 0 && nodes > 0 {
			pods := c.boundByDomain(s, cluster, group, level)[""] + unbound
			if pods >= level*nodes {
				break
			}
			level = pods / nodes
		}
	}
	return level
}

// fullDomain is for a rule that allows so many of the selected pods on a node. It describes where the group may have no
// node left for one more, or is empty: in the whole cluster, or in a domain that another rule may send it to.
func (c *check) fullDomain(s *Selection, perNode int) string {
	cluster := c.topologyBy()
	if cluster.Outside[c.Group] == 0 {
		return ""
	}
	for _, choice := range append([]domainChoice{{cluster, 1}}, c.choices...) {
		// most is how many of the pods a domain can have when the scheduler chooses it.
		most := min(s.total, s.total/max(1, len(choice.Domains))+choice.maxSkew-1)
		var bound map[string]int
		where := choice.First(func(name string, d *topology.Domain) bool {
			places := d.FeasibleIn[c.Group] * perNode
			if places == 0 || most < places {
				return false
			}
			if bound == nil {
				bound = c.boundByDomain(s, choice.Counts, c.Group, perNode)
			}
			return bound[name]+c.headedHere(s) >= places
		})
		if where != "" {
			return where
		}
	}
	return ""
}

// boundByDomain counts the selected pods on the nodes of a group that could take the pod, up to so many on each.
func (c *check) boundByDomain(s *Selection, t *topology.Counts, group, perNode int) map[string]int {
	counts := map[string]int{}
	for name, pods := range s.bound {
		if node := c.Nodes.Node(name); node != nil && t.Takes(node, group) {
			if domain, ok := t.DomainOf(node); ok {
				counts[domain] += min(pods, perNode)
			}
		}
	}
	return counts
}

// headedHere counts the selected pods with no node yet that may take one in the pod's group.
func (c *check) headedHere(s *Selection) (pods int) {
	for name, unbound := range s.unbound {
		if group := c.Policy.GroupNamed(name); group == c.Group || group == policy.NoGroup {
			pods += unbound
		}
	}
	return pods
}
