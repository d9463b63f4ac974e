package scheduling

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A Fleet is the cluster as the scheduler sees it: what each node has room for, and what each pod
// needs. Objects are added in any order. Pods that are alike share most of their memory.
type Fleet struct {
	nodes   []*fleetNode
	tenants []*tenant
	daemons []*tenant
	budgets map[string][]*budget
	claims  map[types.NamespacedName]*claimFact
	volumes map[string]*volumeFact
	classes map[string]*storagev1.StorageClass

	// resources gives each name its place in a host's room.
	resources  []corev1.ResourceName
	shapes     map[string]*shape
	identities map[string]*identity
	// farReaching has the running pods' anti-affinity that we do not model.
	farReaching []*repulsion

	// self is the newest pod that runs, or ran, the nodepools job.
	self        *shape
	selfCreated time.Time
}

// NewFleet returns an empty one.
func NewFleet() *Fleet {
	return &Fleet{
		budgets: map[string][]*budget{}, claims: map[types.NamespacedName]*claimFact{}, volumes: map[string]*volumeFact{},
		classes: map[string]*storagev1.StorageClass{}, shapes: map[string]*shape{}, identities: map[string]*identity{},
		resources: []corev1.ResourceName{cpuAt: corev1.ResourceCPU, memoryAt: corev1.ResourceMemory, podsAt: corev1.ResourcePods},
	}
}

type fleetNode struct {
	// node has only the metadata and spec that matter.
	node        corev1.Node
	allocatable amounts
	ready       bool
	// neverReady says that it has been unready since it registered.
	neverReady bool
}

// AddNode keeps what matters of a node.
func (f *Fleet) AddNode(node *corev1.Node) {
	meta := metav1.ObjectMeta{
		Name: node.Name, UID: node.UID, Labels: node.Labels, Annotations: node.Annotations,
		CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp,
	}
	kept := &fleetNode{
		node:        corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable, ProviderID: node.Spec.ProviderID}},
		allocatable: f.amountsOf(node.Status.Allocatable),
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			kept.ready = c.Status == corev1.ConditionTrue
			kept.neverReady = !kept.ready && c.LastTransitionTime.Sub(node.CreationTimestamp.Time).Abs() < time.Minute
		}
	}
	f.nodes = append(f.nodes, kept)
}

// An identity is what selectors see of a pod.
type identity struct {
	namespace string
	labels    labels.Set
}

// A tenant is a live pod.
type tenant struct {
	*shape
	*identity
	name    string
	uid     types.UID
	created int64
	// node is where it is bound or nominated, or empty.
	node   string
	bound  bool
	claims []string
	// stays says that it belongs to its node and goes with it. A mirror pod is also on every new one.
	stays, mirror bool
	// pinned says why it may not be evicted, and system that it may be only under a budget.
	pinned string
	system bool
	// self says that it is a run of the nodepools job, which soon ends by itself.
	self              bool
	ready, expendable bool
	// unschedulable is since when the scheduler has found no node, and deadline when a terminating pod should be gone.
	unschedulable, deadline time.Time
}

func (t *tenant) object() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: t.namespace, Name: t.name, UID: t.uid}
}

func (t *tenant) String() string { return "pod " + t.namespace + "/" + t.name }

// moves reports a pod that needs another node if its own goes.
func (t *tenant) moves() bool { return !t.stays && !t.self && t.deadline.IsZero() }

// expendableBelow is cluster-autoscaler's priority under which a pod asks for no node.
const expendableBelow = -10

// AddPod keeps what matters of a pod.
func (f *Fleet) AddPod(pod *corev1.Pod) { f.addPod(pod) }

// addPod returns nil for a pod that neither has nor asks for room.
func (f *Fleet) addPod(pod *corev1.Pod) *tenant {
	component := pod.Labels[api.ComponentLabel]
	ours := pod.Labels[api.NameLabel] == "evenkeel" && (component == "nodepools" || component == "cron")
	if created := pod.CreationTimestamp.Time; ours && !created.Before(f.selfCreated) {
		f.self, f.selfCreated = f.shapeOf(pod, false), created
	}
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if finished || pod.Spec.NodeName == "" && (pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0) {
		return nil
	}

	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	t := &tenant{
		identity: f.identityOf(pod), name: pod.Name, uid: pod.UID, created: pod.CreationTimestamp.Unix(), node: pod.Spec.NodeName, bound: pod.Spec.NodeName != "",
		stays: mirror || owner != nil && owner.Kind == "DaemonSet", mirror: mirror, self: ours && component == "nodepools",
		expendable: ptr.Deref(pod.Spec.Priority, 0) < expendableBelow, claims: claimNames(pod),
	}
	if !t.bound {
		t.node = pod.Status.NominatedNodeName
	}
	t.shape = f.shapeOf(pod, t.stays)
	t.pinned, t.system = whyPinned(pod, owner != nil)
	if pod.DeletionTimestamp != nil {
		t.deadline = pod.DeletionTimestamp.Time
	}
	t.ready, t.unschedulable = readiness(pod)
	if t.bound && !t.running {
		t.running, f.farReaching = true, append(f.farReaching, t.far...)
	}
	f.tenants = append(f.tenants, t)
	return t
}

// readiness also returns since when the scheduler has found no node, or the zero time.
func readiness(pod *corev1.Pod) (ready bool, unschedulable time.Time) {
	for _, c := range pod.Status.Conditions {
		ready = ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			unschedulable = slices.MaxFunc([]time.Time{c.LastTransitionTime.Time, pod.CreationTimestamp.Time, time.Unix(0, 0)}, time.Time.Compare)
		}
	}
	return ready, unschedulable
}

func (f *Fleet) identityOf(pod *corev1.Pod) *identity {
	key := pod.Namespace + "/" + labels.Set(pod.Labels).String()
	if f.identities[key] == nil {
		f.identities[key] = &identity{pod.Namespace, pod.Labels}
	}
	return f.identities[key]
}

func claimNames(pod *corev1.Pod) (names []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			names = append(names, pod.Name+"-"+v.Name)
		}
	}
	return names
}

func says(annotations map[string]string, key, value string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[key]), value)
}

// whyPinned follows cluster-autoscaler's rules.
func whyPinned(pod *corev1.Pod, controlled bool) (why string, system bool) {
	switch {
	case says(pod.Annotations, api.SafeToEvictAnnotation, "true"):
		return "", false
	case says(pod.Annotations, api.SafeToEvictAnnotation, "false"):
		return "is marked as not safe to evict", false
	case !controlled:
		return "has no controller", false
	}
	safe := strings.FieldsFunc(pod.Annotations[api.SafeVolumesAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
	for _, v := range pod.Spec.Volumes {
		if local := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory; local && !slices.Contains(safe, v.Name) {
			return fmt.Sprintf("has local storage in volume %s", v.Name), false
		}
	}
	return "", pod.Namespace == metav1.NamespaceSystem
}

// AddDaemonSet keeps the pod that it would put on a new node.
func (f *Fleet) AddDaemonSet(set *appsv1.DaemonSet) {
	if set.DeletionTimestamp != nil {
		return
	}
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: *set.Spec.Template.Spec.DeepCopy()}
	pod.Namespace = set.Namespace
	// The API server fills these in on a pod, but not on a template.
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			defaultContainer(&containers[i], pod.Spec.HostNetwork)
		}
	}
	f.daemons = append(f.daemons, &tenant{shape: f.shapeOf(pod, false), identity: f.identityOf(pod), name: set.Name, stays: true})
}

func defaultContainer(c *corev1.Container, hostNetwork bool) {
	if c.Resources.Requests == nil {
		c.Resources.Requests = corev1.ResourceList{}
	}
	for name, limit := range c.Resources.Limits {
		if _, has := c.Resources.Requests[name]; !has {
			c.Resources.Requests[name] = limit
		}
	}
	for i := range c.Ports {
		if hostNetwork {
			c.Ports[i].HostPort = c.Ports[i].ContainerPort
		}
	}
}

// A budget is a PodDisruptionBudget.
type budget struct {
	name     string
	selector labels.Selector
	allowed  int
}

// AddBudget keeps how many disruptions a budget allows now.
func (f *Fleet) AddBudget(pdb *policyv1.PodDisruptionBudget) {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil { // the Eviction API passes over it too
		return
	}
	b := &budget{pdb.Name, selector, int(pdb.Status.DisruptionsAllowed)}
	if pdb.Status.ObservedGeneration < pdb.Generation {
		b.allowed = 0
	}
	f.budgets[pdb.Namespace] = append(f.budgets[pdb.Namespace], b)
}

func (f *Fleet) budgetsOf(t *tenant) (covering []*budget) {
	for _, b := range f.budgets[t.namespace] {
		if b.selector.Matches(t.labels) {
			covering = append(covering, b)
		}
	}
	return covering
}

// AddClaim keeps what a claim is bound to.
func (f *Fleet) AddClaim(claim *corev1.PersistentVolumeClaim) {
	f.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = newClaimFact(claim)
}

// AddVolume keeps the nodes that a volume can be used from.
func (f *Fleet) AddVolume(volume *corev1.PersistentVolume) {
	f.volumes[volume.Name] = newVolumeFact(volume)
}

// AddStorageClass keeps when and where a class makes volumes.
func (f *Fleet) AddStorageClass(class *storagev1.StorageClass) {
	f.classes[class.Name] = class.DeepCopy()
}
