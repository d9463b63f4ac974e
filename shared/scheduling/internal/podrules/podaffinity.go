package podrules

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/topology"
)

func requiredPodTerms(pod *corev1.Pod) (affinity, antiAffinity []corev1.PodAffinityTerm) {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		affinity = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		antiAffinity = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return affinity, antiAffinity
}

// podTerm merges the label keys into the selector, as the API server does only after admission. The ledger knows no
// namespace's labels, so the caller says whether a namespace selector is taken to match.
func (c *check) podTerm(term corev1.PodAffinityTerm, namespacesMatch bool) Term {
	t := Term{namespaces: append([]string{}, term.Namespaces...)}
	switch s := term.NamespaceSelector; {
	case s == nil && len(term.Namespaces) == 0:
		t.namespaces = []string{c.Pod.Namespace}
	case s != nil && (namespacesMatch || len(s.MatchLabels)+len(s.MatchExpressions) == 0):
		t.namespaces = nil
	}
	var err error
	if t.selector, err = metav1.LabelSelectorAsSelector(term.LabelSelector); err != nil {
		t.selector = labels.Nothing() // validation is about to refuse the pod
	}
	merge := func(keys []string, operator operators.Operator) {
		for _, key := range keys {
			value, has := c.Pod.Labels[key]
			if r, err := labels.NewRequirement(key, operator, []string{value}); has && err == nil {
				t.selector = t.selector.Add(*r)
			}
		}
	}
	merge(term.MatchLabelKeys, operators.In)
	merge(term.MismatchLabelKeys, operators.NotIn)
	return t
}

// checkAntiAffinity does not go by which zones are taken just now, since a pod that has no node yet may take any.
func (c *check) checkAntiAffinity(terms []corev1.PodAffinityTerm) {
	var byHostname []Term
	for _, term := range terms {
		if term.TopologyKey == corev1.LabelHostname {
			byHostname = append(byHostname, c.podTerm(term, true))
		} else {
			c.checkDomains(c.topologyBy(term.TopologyKey))
		}
	}
	if len(byHostname) == 0 {
		return
	}
	s, undo := c.Pods.Selected(byHostname, false)
	defer undo()
	if where := c.fullDomain(s, 1); where != "" {
		c.Shortage = cmp.Or(c.Shortage, c.groupName()+" has too few nodes in "+where+" for its pod anti-affinity")
	}
}

// checkAffinity looks for a pod that matches every term, as the scheduler does, in a domain where the group has a node.
func (c *check) checkAffinity(terms []corev1.PodAffinityTerm, onlyRule bool) {
	if len(terms) == 0 {
		return
	}
	var keys []string
	var wanted []Term
	for _, term := range terms {
		keys, wanted = append(keys, term.TopologyKey), append(wanted, c.podTerm(term, false))
	}
	sameNode, query := slices.Contains(keys, corev1.LabelHostname), topology.Query{NodeQuery: c.Query}
	if query.Needed = slices.Concat(keys, c.hardKeys); !sameNode {
		query.Keys = keys
	}
	t := c.topologyFor(query)
	if !sameNode {
		c.choices = append(c.choices, domainChoice{t, math.MaxInt32})
	}
	if t.FeasibleIn[c.Group] == 0 || t.Outside[c.Group] == 0 || !sameNode && t.LackedBy(c.Group) == "" {
		return
	}

	s, undo := c.Pods.Selected(wanted, true)
	defer undo()
	inReach := false
	for name := range s.bound {
		node := c.Nodes.Node(name)
		if node == nil {
			continue
		}
		domain, ok := t.DomainOf(node)
		inReach = ok && t.Domains[domain].FeasibleIn[c.Group] > 0 && (!sameNode || t.Takes(node, c.Group))
		// One matching pod is enough, unless another rule may keep the pod away from that one.
		if inReach == onlyRule {
			break
		}
	}
	if !inReach {
		c.Conflict = cmp.Or(c.Conflict, c.groupName()+" has no node beside a pod that its pod affinity asks for")
	}
}
