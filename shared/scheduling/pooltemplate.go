package scheduling

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// podsOnANewNode is the kubelet's default.
const podsOnANewNode = 110

// passingTaint reports one that tells of a node's present state, and not of its kind.
func passingTaint(taint corev1.Taint) bool {
	domain, name, _ := strings.Cut(taint.Key, "/")
	return name == "agent-not-ready" || strings.HasSuffix(domain, "-taint.cluster-autoscaler.kubernetes.io") || strings.HasSuffix(domain, "ClusterAutoscaler") ||
		slices.Contains([]string{"node.kubernetes.io", "node.cloudprovider.kubernetes.io", "node.cluster.x-k8s.io"}, domain)
}

// starting reports a new node that cannot yet take the pods that it was added for. The template may be nil.
func (p *poolPlanner) starting(h, template *host) bool {
	if p.Now.Sub(h.node.CreationTimestamp.Time) >= p.JoinTimeout || h.node.Spec.Unschedulable {
		return false
	}
	if template != nil {
		// A device plugin reports its resource some time after the node is ready.
		for i := podsAt + 1; i < len(template.allocatable); i++ {
			if template.allocatable[i] > 0 && h.allocatable.at(i) == 0 && strings.Contains(string(p.fleet.resources[i]), "/") {
				return true
			}
		}
	}
	return !h.ready || slices.ContainsFunc(h.node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && passingTaint(t)
	})
}

// templateOf returns a new node of the pool with its DaemonSets' pods, or nil if nothing describes one.
func (p *poolPlanner) templateOf(s *poolState) *host {
	var live []*host
	for _, m := range s.members {
		if m.host != nil && m.host.ready && !p.starting(m.host, nil) {
			live = append(live, m.host)
		}
	}
	var template *host
	if len(live) > 0 {
		template = p.likeLive(s, live)
	} else if template = p.asDeclared(s); template == nil {
		return nil
	}
	// No real node has this name, so no pod can ask for it.
	template.node.Name = "new node of " + s.Name
	template.node.Labels[corev1.LabelHostname] = template.node.Name
	for _, daemon := range p.fleet.daemons {
		if template.bars(demand{tenant: daemon}) == noMisfit {
			template.add(daemon)
		}
	}
	return template
}

// likeLive takes the labels and taints that all live nodes share, since the others were put on by hand or differ by chance.
func (p *poolPlanner) likeLive(s *poolState, live []*host) *host {
	// The newest shows the pool's present kind of machine, once it has had time to report all that it has.
	slices.SortStableFunc(live, func(a, b *host) int { return a.node.CreationTimestamp.Compare(b.node.CreationTimestamp.Time) })
	model := live[0]
	for _, h := range live {
		if p.Now.Sub(h.node.CreationTimestamp.Time) >= p.JoinTimeout {
			model = h
		}
	}
	shared, taints := map[string]string{}, slices.DeleteFunc(slices.Clone(model.node.Spec.Taints), passingTaint)
	maps.Copy(shared, model.node.Labels)
	for _, h := range live {
		maps.DeleteFunc(shared, func(key, value string) bool {
			other, has := h.node.Labels[key]
			return !has || other != value
		})
		taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool {
			return !slices.ContainsFunc(h.node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&t) })
		})
	}
	template := newHost(&fleetNode{allocatable: model.allocatable, node: corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: shared}, Spec: corev1.NodeSpec{Taints: append(taints, s.Taints...)},
	}})
	for _, t := range model.tenants {
		if t.mirror {
			template.add(t)
		}
	}
	if s.declaresResources() {
		p.Memory.Seen[s.Name] = SeenNode{s.declared(), template.free[cpuAt], template.free[memoryAt]}
	}
	return template
}

func (s *poolState) declaresResources() bool {
	return !s.Resources.Cpu().IsZero() && !s.Resources.Memory().IsZero()
}
func (s *poolState) declared() string {
	return s.Resources.Cpu().String() + " " + s.Resources.Memory().String()
}

// asDeclared goes by the annotations, but not above what the pool's last node really had. Otherwise a pod
// that fits only on paper would bring up a machine each time the last one had been removed as idle.
func (p *poolPlanner) asDeclared(s *poolState) *host {
	if !s.declaresResources() {
		return nil
	}
	node := &fleetNode{allocatable: p.fleet.amountsOf(s.Resources)}
	node.allocatable[podsAt], node.node.Labels, node.node.Spec.Taints = podsOnANewNode, map[string]string{}, s.Taints
	maps.Copy(node.node.Labels, s.Labels)
	if seen := p.before.Seen[s.Name]; seen.Declared == s.declared() {
		p.Memory.Seen[s.Name] = seen
		node.allocatable[cpuAt], node.allocatable[memoryAt] = min(node.allocatable[cpuAt], seen.MilliCPU), min(node.allocatable[memoryAt], seen.Memory)
	}
	return newHost(node)
}
