package scheduling

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A TyphaNode is what sizing Typha needs to know of a node.
type TyphaNode struct {
	cordoned, ready, virtual bool
	cores                    resource.Quantity
	// hosts means that Typha's pod can run there. Its host port allows one to a node.
	hosts bool
}

func (n TyphaNode) schedulable() bool { return n.ready && !n.cordoned }

// NewTyphaNode judges a node against Typha's pod.
func NewTyphaNode(node *corev1.Node, typha *corev1.PodSpec) TyphaNode {
	_, onAKS := node.Labels[api.AKSClusterLabel]
	n := TyphaNode{
		cordoned: node.Spec.Unschedulable,
		virtual:  onAKS && node.Labels[api.NodeTypeLabel] == "virtual-kubelet",
		cores:    node.Status.Allocatable[corev1.ResourceCPU],
		ready: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
	}
	linux := cmp.Or(node.Labels[corev1.LabelOSStable], node.Status.NodeInfo.OperatingSystem, "linux") == "linux"
	// Typha tends to tolerate every taint, a cordon's too, but a cordoned node is on its way out.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *typha}).Match(node)
	matches = matches && cmp.Or(typha.NodeName, node.Name) == node.Name
	n.hosts = linux && !n.cordoned && !n.virtual && matches && tolerates(typha.Tolerations, node.Spec.Taints)
	return n
}

// TyphaMemory is the scale-down timer, kept between runs. It is stored, so it can only gain fields.
type TyphaMemory struct {
	UID types.UID `json:"uid,omitempty"`
	// Replicas is what the Deployment was left with. More than that now means a scale-up that was never recorded.
	Replicas int `json:"replicas,omitempty"`
	// Lower is oldest and highest first.
	Lower []LowerCount `json:"lower,omitempty"`
}

// A LowerCount says that the rule has asked for no more than Replicas since a time.
type LowerCount struct {
	Replicas int       `json:"replicas"`
	Since    time.Time `json:"since"`
}

// TyphaSize is the decision on Typha.
type TyphaSize struct {
	Census
	// Hosts is how many nodes can run the pod. Wanted above it is a shortage.
	Hosts   int `json:"hosts"`
	Current int `json:"current"`
	Wanted  int `json:"wanted"`
	// Target is what the Deployment should have now.
	Target int `json:"target"`
	// LowerAt is when it next goes down, if the rule's answer holds.
	LowerAt time.Time `json:"lowerAt,omitzero"`

	// Memory is for when the patch is made. Unspent is for when it fails, and still has the timers that were due.
	Memory, Unspent TyphaMemory `json:"-"`
	// Patch is for the scale subresource, or nil if Target is Current.
	Patch []byte `json:"-"`
}

// Size goes up at once, as far as there are hosts, and down only to a count that has held for the delay.
func (r TyphaRule) Size(typha *appsv1.Deployment, nodes []TyphaNode, memory TyphaMemory, delay time.Duration, now time.Time) TyphaSize {
	s := TyphaSize{Current: int(ptr.Deref(typha.Spec.Replicas, 1))}
	s.Wanted, s.Census = r.replicas(nodes)
	s.Hosts = count("", nodes, func(n TyphaNode) bool { return n.hosts }).Nodes
	s.Target = max(s.Current, min(s.Wanted, s.Hosts))

	// In a shortage nothing is lowered: the pods that still run may be the only ones that can.
	if s.Wanted < s.Current && s.Wanted <= s.Hosts {
		if memory.UID != typha.UID || s.Current > memory.Replicas {
			memory.Lower = nil
		}
		timers := stillLower(memory.Lower, s.Wanted, s.Current, now)
		s.Unspent = TyphaMemory{UID: typha.UID, Replicas: s.Current, Lower: timers}
		for len(timers) > 0 && !now.Before(timers[0].Since.Add(delay)) {
			s.Target, timers = timers[0].Replicas, timers[1:]
		}
		// Spent timers are not kept, or they would undo the next scale-up at once.
		if len(timers) > 0 {
			s.Memory, s.LowerAt = TyphaMemory{UID: typha.UID, Replicas: s.Target, Lower: timers}, timers[0].Since.Add(delay)
		}
	}

	if s.Target != s.Current {
		var p patch
		p.test(uidPath, typha.UID)
		p.test("/spec/replicas", s.Current)
		p.add("/spec/replicas", s.Target)
		s.Patch = p.encode()
	}
	return s
}

// stillLower adds today's answer to the timers. Those for lower counts are broken, but their time
// counts towards this one.
func stillLower(timers []LowerCount, wanted, current int, now time.Time) []LowerCount {
	var kept []LowerCount
	today := LowerCount{wanted, now}
	for _, timer := range timers {
		switch {
		case timer.Replicas <= wanted && timer.Since.Before(today.Since):
			today.Since = timer.Since
		case timer.Replicas > wanted && timer.Replicas < current:
			kept = append(kept, timer)
		}
	}
	return append(kept, today)
}
