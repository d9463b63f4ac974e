package scheduling

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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
	var leaves amounts
	if len(live) > 0 {
		template, leaves = p.likeLive(s, live)
	} else if template, leaves = p.asDeclared(s); template == nil {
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
	// DaemonSets' real pods may take more than their templates say, as under a LimitRange.
	for i := range min(len(template.free), len(leaves)) {
		template.free[i] = min(template.free[i], leaves[i])
	}
	return template
}

// likeLive takes the labels and taints that all live nodes share, since the others were put on by hand or
// differ by chance. It also returns what the pods that belong to a node leave of it.
func (p *poolPlanner) likeLive(s *poolState, live []*host) (template *host, leaves amounts) {
	// The newest shows the pool's present kind of machine, once it has had time to report all that it has.
	slices.SortStableFunc(live, func(a, b *host) int { return a.node.CreationTimestamp.Compare(b.node.CreationTimestamp.Time) })
	young := func(h *host) bool { return p.Now.Sub(h.node.CreationTimestamp.Time) < p.JoinTimeout }
	model := live[0]
	for _, h := range live {
		if !young(h) {
			model = h
		}
	}
	seen := p.seenIn(s)
	shared, taints := map[string]string{}, slices.DeleteFunc(slices.Clone(model.node.Spec.Taints), passingTaint)
	maps.Copy(shared, model.node.Labels)
	for _, h := range live {
		maps.DeleteFunc(shared, func(key, value string) bool {
			other, has := h.node.Labels[key]
			return !has || other != value || value == h.name()
		})
		taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool {
			return !slices.ContainsFunc(h.node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&t) })
		})
	}
	seen.Varying = slices.DeleteFunc(slices.Sorted(maps.Keys(model.node.Labels)), func(key string) bool {
		_, same := shared[key]
		return same && (len(live) > 1 || !slices.Contains(seen.Varying, key))
	})
	for _, key := range seen.Varying {
		delete(shared, key)
	}
	template = newHost(&fleetNode{allocatable: model.allocatable, node: corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: shared}, Spec: corev1.NodeSpec{Taints: taints}}})
	bare := newHost(model.fleetNode)
	for _, t := range model.tenants {
		if t.mirror {
			template.add(t)
		}
		if t.stays {
			bare.add(t)
		}
	}

	// Taints that come later are the operator's, and say nothing of the next node.
	if young(model) {
		seen.Taints = taints
	}
	seen.At, seen.Room = p.Now.Truncate(time.Hour), map[corev1.ResourceName]int64{}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage} {
		if i := slices.Index(p.fleet.resources, name); i >= 0 && i < len(bare.free) {
			seen.Room[name] = bare.free[i]
		}
	}
	p.Memory.Seen[s.Name] = seen
	return template, bare.free
}

// seenIn returns what earlier runs saw of the pool's nodes, unless that is old or the pool is now declared otherwise.
func (p *poolPlanner) seenIn(s *poolState) SeenNode {
	declared := fmt.Sprintf("%.8x", sha256.Sum256(mustEncode(struct {
		Resources corev1.ResourceList
		Labels    map[string]string
		Taints    []corev1.Taint
	}{s.Resources, s.Labels, s.Taints})))
	if seen := p.before.Seen[s.Name]; seen.Declared == declared && p.Now.Sub(seen.At) < 24*time.Hour {
		return seen
	}
	return SeenNode{Declared: declared}
}

// asDeclared goes by the pool's entry, but expects no more than its last node really gave. Otherwise a pod
// that fits only on paper would bring up a machine each time the last one had been removed as idle.
func (p *poolPlanner) asDeclared(s *poolState) (template *host, leaves amounts) {
	if s.Resources.Cpu().IsZero() || s.Resources.Memory().IsZero() {
		return nil, nil
	}
	seen, node := p.seenIn(s), &fleetNode{allocatable: p.fleet.amountsOf(s.Resources)}
	node.allocatable[podsAt], node.node.Labels = podsOnANewNode, map[string]string{}
	node.node.Spec.Taints = slices.DeleteFunc(slices.Concat(s.Taints, seen.Taints), passingTaint)
	maps.Copy(node.node.Labels, s.Labels)
	if !seen.At.IsZero() {
		p.Memory.Seen[s.Name] = seen
	}
	leaves = slices.Clone(node.allocatable)
	for i := range leaves {
		if room, known := seen.Room[p.fleet.resources[i]]; known {
			leaves[i] = room
		}
	}
	return newHost(node), leaves
}
