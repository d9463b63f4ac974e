package scheduling

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// amounts are by a resource's place in the fleet. CPU is in thousandths. Those past the end are 0.
type amounts []int64

const cpuAt, memoryAt, podsAt = 0, 1, 2

func (a amounts) at(i int) int64 {
	if i < len(a) {
		return a[i]
	}
	return 0
}

func (f *Fleet) amountsOf(list corev1.ResourceList) amounts {
	// No sum of a node's pods can overflow at this, which is far above any real amount.
	const most = 1 << 52
	a := make(amounts, podsAt+1, len(f.resources))
	for name, quantity := range list {
		i := slices.Index(f.resources, name)
		if i < 0 {
			i, f.resources = len(f.resources), append(f.resources, name)
		}
		for len(a) <= i {
			a = append(a, 0)
		}
		switch {
		case quantity.AsApproximateFloat64() > most/2 || i == cpuAt && quantity.AsApproximateFloat64() > most/2000:
			a[i] = most
		case i == cpuAt:
			a[i] = quantity.MilliValue()
		default:
			a[i] = quantity.Value()
		}
	}
	return a
}

// A shape is all that a pod's spec asks of a node.
type shape struct {
	requests    amounts
	ports       []hostPort
	nodes       nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	// near is its required anti-affinity by hostname, and far that which we do not model.
	near, far []*repulsion
	// unmodelled names a constraint that we cannot check.
	unmodelled string
	// running says that some pod of this shape is on a node.
	running bool
}

type hostPort struct {
	IP       string
	Protocol corev1.Protocol
	Port     int32
}

func (p hostPort) conflicts(other hostPort) bool {
	return p.Port == other.Port && p.Protocol == other.Protocol && (p.IP == other.IP || p.IP == anyHostIP || other.IP == anyHostIP)
}

const anyHostIP = "0.0.0.0"

// A repulsion is one term of required anti-affinity.
type repulsion struct {
	// namespaces is nil for all.
	namespaces []string
	selector   labels.Selector
}

func (r *repulsion) repels(id *identity) bool {
	return (r.namespaces == nil || slices.Contains(r.namespaces, id.namespace)) && r.selector.Matches(id.labels)
}

// shapeOf leaves out where a fixed pod may go, since a DaemonSet gives each of its pods an affinity of its own.
func (f *Fleet) shapeOf(pod *corev1.Pod, fixed bool) *shape {
	var key struct {
		Requests    amounts
		Ports       []hostPort
		Selector    map[string]string
		Affinity    *corev1.NodeSelector
		Tolerations []corev1.Toleration
		Repels      []corev1.PodAffinityTerm
		Namespace   string
		Unmodelled  string
		Fixed       bool
	}
	key.Fixed = fixed
	key.Requests = f.amountsOf(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{UseStatusResources: true}))
	key.Requests[podsAt], key.Ports, key.Unmodelled = 1, hostPorts(pod), unmodelledIn(&pod.Spec)
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	if !fixed {
		key.Selector, key.Tolerations = pod.Spec.NodeSelector, pod.Spec.Tolerations
		key.Affinity = ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	}
	if key.Repels = ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution; len(key.Repels) > 0 {
		key.Namespace = pod.Namespace
	}

	text := mustEncode(key)
	if known := f.shapes[string(text)]; known != nil {
		return known
	}
	s := &shape{requests: key.Requests, ports: key.Ports, nodes: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: key.Tolerations, unmodelled: key.Unmodelled}
	for _, term := range key.Repels {
		s.addRepulsion(pod.Namespace, term)
	}
	f.shapes[string(text)] = s
	return s
}

func (s *shape) addRepulsion(namespace string, term corev1.PodAffinityTerm) {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		s.unmodelled = "anti-affinity with an invalid selector"
		return
	}
	r := &repulsion{term.Namespaces, selector}
	if term.NamespaceSelector != nil {
		r.namespaces = nil
	} else if len(r.namespaces) == 0 {
		r.namespaces = []string{namespace}
	}
	switch spaces := term.NamespaceSelector; {
	case term.TopologyKey != corev1.LabelHostname:
		s.far, s.unmodelled = append(s.far, r), "required anti-affinity by "+term.TopologyKey
	case spaces != nil && len(spaces.MatchLabels)+len(spaces.MatchExpressions) > 0:
		s.far, s.unmodelled = append(s.far, r), "required anti-affinity with a namespace selector"
	default:
		s.near = append(s.near, r)
	}
}

func hostPorts(pod *corev1.Pod) (ports []hostPort) {
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if p.HostPort > 0 {
				ports = append(ports, hostPort{cmp.Or(p.HostIP, anyHostIP), cmp.Or(p.Protocol, corev1.ProtocolTCP), p.HostPort})
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	return ports
}

func unmodelledIn(spec *corev1.PodSpec) string {
	hard := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	switch {
	case spec.Affinity != nil && spec.Affinity.PodAffinity != nil && len(spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "required pod affinity"
	case slices.ContainsFunc(spec.TopologySpreadConstraints, hard):
		return "a topology spread constraint with DoNotSchedule"
	case len(spec.ResourceClaims) > 0:
		return "a resource claim"
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return "the scheduler " + spec.SchedulerName
	}
	return ""
}

// A demand is a pod with its volumes looked up.
type demand struct {
	*tenant
	ties []tie
	// place is equal where ties are.
	place string
	// unknown names what keeps us from telling where it fits.
	unknown string
}

func (f *Fleet) demandOf(t *tenant) demand {
	d := demand{tenant: t, unknown: t.unmodelled}
	if d.unknown == "" && slices.ContainsFunc(f.farReaching, func(r *repulsion) bool { return r.repels(t.identity) }) {
		d.unknown = "another pod's anti-affinity against it, which is not plainly by hostname"
	}
	for _, name := range t.claims {
		ties, place, unknown := f.tiesOfClaim(t.namespace, name)
		d.ties, d.place, d.unknown = append(d.ties, ties...), d.place+place, cmp.Or(d.unknown, unknown)
	}
	return d
}

func (f *Fleet) tiesOfClaim(namespace, name string) (ties []tie, place, unknown string) {
	claim := f.claims[types.NamespacedName{Namespace: namespace, Name: name}]
	if claim == nil {
		return nil, "", fmt.Sprintf("the claim %s, which does not exist", name)
	}
	if volume := f.volumes[claim.volume]; volume != nil {
		return volume.ties, volume.place, ""
	}
	class := f.classes[claim.class]
	if claim.volume != "" || claim.selectedNode != "" || class == nil || class.Provisioner == "kubernetes.io/no-provisioner" ||
		ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil, "", fmt.Sprintf("the claim %s, which waits for a volume", name)
	}
	var terms []corev1.NodeSelectorTerm
	for _, topology := range class.AllowedTopologies {
		var all term
		for _, label := range topology.MatchLabelExpressions {
			all = append(all, oneOf(label.Key, label.Values...))
		}
		terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: all})
	}
	if len(terms) == 0 {
		return nil, "", ""
	}
	return []tie{newTie(terms...)}, class.Name + "/", ""
}
