package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A Verdict says what one rule made of an object.
type Verdict struct {
	Rule    string `json:"rule"`
	Decides bool   `json:"decides"`
	Why     string `json:"why"`
}

// unmet names the first requirement that the labels fail, or is empty.
func unmet(selector labels.Selector, set labels.Set) string {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if !r.Matches(set) {
			return "its labels do not meet " + r.String()
		}
	}
	return ""
}

// ExplainPod goes through the policies of a pod's namespace in their order, and then the groups of the one that places it.
func (l *Ledger) ExplainPod(pod *corev1.Pod) (verdicts []Verdict) {
	ns, set := l.namespaces[pod.Namespace], labels.Set(pod.Labels)
	switch {
	case exempt(pod, ownerOf(pod)):
		return []Verdict{{"exemption", true, "policies leave alone DaemonSets' and mirror pods, and those labelled " + api.IgnoreLabel}}
	case ns == nil || len(ns.policies)+len(ns.broken) == 0:
		return []Verdict{{"no policy", true, "its namespace has none"}}
	}
	winner := ns.policyFor(set)
	for _, p := range slices.Concat(ns.policies, ns.broken) {
		v := Verdict{Rule: p.String(), Decides: p == winner, Why: unmet(p.pods, set)}
		switch {
		case p.problem != "":
			v.Why = "it is skipped: " + p.problem
		case p == winner:
			v.Why = fmt.Sprintf("it is the first that matches, at priority %d", p.priority)
		case v.Why != "":
		case p.priority < winner.priority:
			v.Why = fmt.Sprintf("it matches, but its priority of %d is lower", p.priority)
		default:
			v.Why = "it matches at the same priority, but the other wins because " + whyItWins(winner, p)
		}
		verdicts = append(verdicts, v)
	}
	if winner == nil {
		return verdicts
	}
	return append(verdicts, l.explainGroups(pod, winner)...)
}

func (l *Ledger) explainGroups(pod *corev1.Pod, p *policy) (verdicts []Verdict) {
	sent, slot := -1, noSlot
	if pod.Annotations[api.PolicyAnnotation] == p.name() {
		sent, slot = p.groupNamed(pod.Annotations[api.GroupAnnotation]), int(slotOf(pod))
	}
	if tokenOf(pod) == 0 || sent < 0 {
		verdicts = append(verdicts, Verdict{"admission", false, "it was not placed by this policy as it stands: it came before that, or while the webhook was down, or every group was full"})
	}
	actual, allowed := l.groupOn(pod.Spec.NodeName, p, sent), l.allowedGroups(p, strip(pod).wishes())
	own, seated := p.sequence.seatAt(slot)
	for i, g := range p.groups {
		v := Verdict{Rule: "group " + g.name, Decides: i == actual}
		switch {
		case i == sent && seated && own.group == i:
			v.Why = fmt.Sprintf("its slot, %d, is this group's pod number %d", slot, own.rank+1)
		case i == sent:
			v.Why = "it was sent here, since its slot's own group could not take it"
		case i == actual:
			v.Why = "its node is in this group"
		case !allowed[i]:
			v.Why = "its own node selector or affinity rules this group out"
		case seated:
			v.Why = fmt.Sprintf("its slot, %d, is one of %s", slot, p.groups[own.group].name)
		default:
			v.Why = "it is not on a node of this group"
		}
		if i == sent && i != actual {
			v.Why += ", but it landed on " + pod.Spec.NodeName + ", outside the group"
		} else if why := l.whyClosed(&g, pod); i == sent && pod.Spec.NodeName == "" && why != "" {
			v.Why += "; it waits, since the group " + why
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// ExplainNode says which group of each policy a node is in.
func (l *Ledger) ExplainNode(node *metav1.ObjectMeta) (verdicts []Verdict) {
	for _, name := range slices.Sorted(maps.Keys(l.namespaces)) {
		for _, p := range l.namespaces[name].policies {
			for _, g := range p.groups {
				why := cmp.Or(unmet(g.selector, node.Labels), "its labels meet "+cmp.Or(g.selector.String(), "the empty selector"))
				why += when(g.outside, "; this group is the nodes outside that selector")
				verdicts = append(verdicts, Verdict{p.String() + ", group " + g.name, g.contains(node.Labels), why})
			}
		}
	}
	return verdicts
}

// Explain says why a node has, or lacks, its load-balancer address.
func (b Balancer) Explain(c Client) Verdict {
	v, has := Verdict{Rule: "load-balancer address"}, c.Node.Annotations[b.Annotation]
	switch why := unmet(b.Nodes, c.Node.Labels); {
	case ignored(c.Node.Labels):
		v.Why = "it is labelled " + api.IgnoreLabel
	case why != "":
		v.Why = why
	case len(c.Mounts) > 0:
		v.Decides, v.Why = true, fmt.Sprintf("it has %q, and is not moved while it has mounts", has)
	case b.find(has) >= 0:
		v.Decides, v.Why = true, fmt.Sprintf("it has %s, which is listed, and keeps it while the load is even", has)
	default:
		v.Why = "it is selected, but has no listed address yet"
	}
	return v
}

// ExplainCapacity says where a node's egress capacity comes from.
func (c EgressCluster) ExplainCapacity(name string, rules []CapacityRule) (verdicts []Verdict) {
	i := slices.IndexFunc(c.Nodes, func(n EgressNode) bool { return n.Name == name })
	if i < 0 {
		return nil
	}
	node := &c.Nodes[i]
	state := readCapacity(&node.ObjectMeta, rules)
	limit, own := capacityOf(state.limit, c.DefaultCapacity), validCapacity(state.limit) && !state.byRule
	verdicts = append(verdicts, Verdict{"egress limit: your annotation", own, cmp.Or(when(own, fmt.Sprint("it gives ", limit)), "there is no valid one")})
	decided := own || ignored(node.Labels)
	for _, rule := range rules {
		v := Verdict{Rule: fmt.Sprintf("egress limit: rule %q", rule.Nodes), Why: unmet(rule.Nodes, node.Labels)}
		if v.Why == "" {
			v.Decides, v.Why = !decided, cmp.Or(when(decided, "it matches, but another comes first"), fmt.Sprint("it gives ", rule.Capacity))
		}
		decided, verdicts = decided || v.Decides, append(verdicts, v)
	}
	verdicts = append(verdicts, Verdict{"egress limit: the agents' default", !validCapacity(state.limit), fmt.Sprint("it is ", c.DefaultCapacity)})
	if state.held {
		verdicts = append(verdicts, Verdict{"egress balance", true, fmt.Sprintf("it holds the capacity at %s, under the limit of %d", *state.text, limit)})
	}
	return verdicts
}

// ExplainEgress follows an Egress round the ring. It returns nothing if there is none of that name.
func (c EgressCluster) ExplainEgress(name string) (verdicts []Verdict) {
	const mostShown = 20
	named := func(e Egress) bool { return e.Object.Name == name }
	m := newEgressModel(c)
	i := slices.IndexFunc(m.egresses, func(e *Egress) bool { return named(*e) })
	if i < 0 {
		if slices.ContainsFunc(c.Egresses, named) {
			return []Verdict{{"not scheduled", true, "Antrea places only an Egress that has both an address and a pool"}}
		}
		return nil
	}
	e, passed := m.egresses[i], map[int]bool{}
	p := m.placeBy(m.capacities, func(claim *claim, fits func(int) bool) int {
		r := m.rings[claim.ring]
		return r.walk(claim.start, len(r.points), noNode, func(node int) bool {
			fit := fits(node)
			if m.claimOf[claim.egress] == m.claimOf[i] && !fit && !passed[node] && len(passed) < mostShown {
				passed[node] = true
				verdicts = append(verdicts, Verdict{"node " + m.nodeName(node), false, fmt.Sprintf("it comes earlier on the ring, but older addresses fill its capacity of %d", m.capacities[node])})
			}
			return fit
		})
	})
	if node := m.nodeOf(i, p); node != noNode {
		return append(verdicts, Verdict{"node " + m.nodeName(node), true, fmt.Sprintf(
			"it is the first with room on the ring of pool %s, from the hash of %s; the others of its %d members come later", e.Pool, e.Address, len(m.rings[m.pools[e.Pool].ring].members))})
	}
	_, why := m.whyUnassigned(e)
	return append(verdicts, Verdict{"no node", true, why})
}
