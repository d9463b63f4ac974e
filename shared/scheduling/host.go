package scheduling

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A host is a node, real or imagined, with the pods that are on it or would be.
type host struct {
	*fleetNode
	free    amounts
	tenants []*tenant
	// picky are those of them with host ports or anti-affinity.
	picky []*tenant
}

func newHost(node *fleetNode) *host {
	return &host{fleetNode: node, free: slices.Clone(node.allocatable)}
}

// hosts returns every node with its pods, by name.
func (f *Fleet) hosts() []*host {
	hosts, byName := make([]*host, len(f.nodes)), make(map[string]*host, len(f.nodes))
	for i, node := range f.nodes {
		hosts[i] = newHost(node)
		byName[node.node.Name] = hosts[i]
	}
	for _, t := range f.tenants {
		if h := byName[t.node]; h != nil {
			h.add(t)
		}
	}
	slices.SortFunc(hosts, func(a, b *host) int { return cmp.Compare(a.name(), b.name()) })
	return hosts
}

func (h *host) name() string { return h.node.Name }

func (h *host) object() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: h.name(), UID: h.node.UID}
}

// open reports a node that the scheduler puts pods on.
func (h *host) open() bool {
	return h.ready && !h.node.Spec.Unschedulable && h.node.DeletionTimestamp == nil
}

func (h *host) clone() *host {
	return &host{h.fleetNode, slices.Clone(h.free), slices.Clip(h.tenants), slices.Clip(h.picky)}
}

func (h *host) add(t *tenant) {
	for i := range min(len(t.requests), len(h.free)) {
		h.free[i] -= t.requests[i]
	}
	if h.tenants = append(h.tenants, t); len(t.ports)+len(t.near) > 0 {
		h.picky = append(h.picky, t)
	}
}

// usage is the larger of the parts of its CPU and memory that are requested.
func (h *host) usage() (most float64) {
	for _, i := range []int{cpuAt, memoryAt} {
		most = max(most, 1-float64(h.free[i])/float64(max(1, h.allocatable[i])))
	}
	return most
}

// A misfit is why a pod does not go on a node. Those of 0 or more are the place of a resource.
type misfit int

const (
	noMisfit misfit = -1 - iota
	wrongLabels
	untolerated
	volumeElsewhere
	portTaken
	repelled
)

func (f *Fleet) explain(m misfit) string {
	if m >= 0 {
		return "too little " + string(f.resources[m])
	}
	return map[misfit]string{
		wrongLabels: "labels that its node selector or affinity rules out", untolerated: "a taint that it does not tolerate",
		volumeElsewhere: "no way to its volume", portTaken: "its host port taken", repelled: "a pod that it may not run beside",
	}[m]
}

// misfit makes the cheap checks first, and last the one that depends on the pod's labels.
func (h *host) misfit(d demand) misfit {
	for i, amount := range d.requests {
		if amount > 0 && amount > h.free.at(i) {
			return misfit(i)
		}
	}
	if m := h.bars(d); m != noMisfit {
		return m
	}
	for _, t := range h.picky {
		for _, port := range d.ports {
			if slices.ContainsFunc(t.ports, port.conflicts) {
				return portTaken
			}
		}
	}
	if repelsAny(h.picky, d.identity) || slices.ContainsFunc(d.near, h.holdsOneThat) {
		return repelled
	}
	return noMisfit
}

func repelsAny(tenants []*tenant, id *identity) bool {
	return slices.ContainsFunc(tenants, func(t *tenant) bool {
		return slices.ContainsFunc(t.near, func(r *repulsion) bool { return r.repels(id) })
	})
}

func (h *host) holdsOneThat(r *repulsion) bool {
	return slices.ContainsFunc(h.tenants, func(t *tenant) bool { return r.repels(t.identity) })
}

// bars checks what does not depend on the node's other pods. A term that does not parse matches no node, as in the scheduler.
func (h *host) bars(d demand) misfit {
	if matches, _ := d.nodes.Match(&h.node); !matches {
		return wrongLabels
	}
	if len(h.node.Spec.Taints) > 0 && !tolerates(d.tolerations, h.node.Spec.Taints) {
		return untolerated
	}
	for _, t := range d.ties {
		if matches, _ := t.matcher.Match(&h.node); !matches {
			return volumeElsewhere
		}
	}
	return noMisfit
}

// A packer puts each pod on the first host that it fits. Hosts only fill up, so for pods that are alike it goes on where it left off.
type packer struct {
	hosts []*host
	next  map[packKey]int
}

type packKey struct {
	shape *shape
	place string
	// identity is nil for how far all pods of the shape fail, whatever their labels.
	identity *identity
}

func newPacker(hosts []*host) *packer { return &packer{hosts, map[packKey]int{}} }

// place returns the index of the host that took the pod, or -1.
func (p *packer) place(d demand) int {
	all, own := packKey{d.shape, d.place, nil}, packKey{d.shape, d.place, d.identity}
	general := p.next[all]
	i := max(general, p.next[own])
	for ; i < len(p.hosts); i++ {
		m := p.hosts[i].misfit(d)
		if m == noMisfit {
			break
		}
		if m != repelled && i == general {
			general++
		}
	}
	if p.next[all] = general; i > general {
		p.next[own] = i
	}
	if i == len(p.hosts) {
		return -1
	}
	p.hosts[i].add(d.tenant)
	return i
}

// largestFirst orders pods for packing, and ends in their names so that equal input gives equal output.
func largestFirst(a, b demand) int {
	if a.shape != b.shape {
		// A core weighs as much as 4 GiB.
		size := func(d demand) float64 { return float64(d.requests[cpuAt])/1000 + float64(d.requests[memoryAt])/(4<<30) }
		if order := cmp.Compare(size(b), size(a)); order != 0 {
			return order
		}
	}
	if a.namespace != b.namespace {
		return cmp.Compare(a.namespace, b.namespace)
	}
	return cmp.Compare(a.name, b.name)
}
