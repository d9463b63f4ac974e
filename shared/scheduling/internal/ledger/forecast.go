package ledger

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// MaxForecastPods is the pods of the largest supported cluster.
const MaxForecastPods = 150_000

// A Forecast is how a workload's pods would be split, if all were created now.
type Forecast struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Replicas  int    `json:"replicas"`
	// Policy is its kind and name, or empty for none.
	Policy string       `json:"policy"`
	Groups []GroupCount `json:"groups"`
	// Unplaced counts the pods that would be admitted unchanged.
	Unplaced int      `json:"unplaced"`
	Warnings []string `json:"warnings"`
	// Waiting has the pods that would find no node. Only a Forecaster fills it in.
	Waiting []WaitingPods `json:"waiting"`
	// AfterFallback is the split once those have gone down their group's fallbackTo. It is nil if none would.
	AfterFallback []GroupCount `json:"afterFallback,omitempty"`
}

// WaitingPods are those of a workload that admission would send to one group, and that no node could take.
type WaitingPods struct {
	// Group is empty for pods that would be admitted unchanged.
	Group string `json:"group"`
	Pods  int    `json:"pods"`
	Why   string `json:"why"`
}

// A GroupCount is one group's part of a workload.
type GroupCount struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
}

// Forecast sends the pods of a Deployment or a StatefulSet through admission. They stay in the ledger, so that later
// workloads count them.
func (l *Ledger) Forecast(ref corev1.ObjectReference, t *corev1.PodTemplateSpec, replicas int, now time.Time) Forecast {
	w := Workload{Ref: ref, Pod: PodOf(ref, t), Replicas: replicas}
	return Simulate(l, &w, now, func(*corev1.Pod, *policy.Group, Answer) {})
}

// A Workload is what it takes to make a workload's pods.
type Workload struct {
	Ref      corev1.ObjectReference
	Pod      *corev1.Pod
	Replicas int
	// ClaimTemplates are a StatefulSet's.
	ClaimTemplates []corev1.PersistentVolumeClaim
}

// podAt returns a shallow copy of the pod. In a StatefulSet it has that ordinal's name and claims.
func (w *Workload) podAt(ordinal int) *corev1.Pod {
	pod := *w.Pod
	if w.Ref.Kind == "StatefulSet" {
		pod.Name = fmt.Sprint(w.Ref.Name, "-", ordinal)
	}
	for _, claim := range w.ClaimTemplates {
		volume := corev1.Volume{Name: claim.Name}
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name}
		pod.Spec.Volumes = append(slices.Clip(pod.Spec.Volumes), volume)
	}
	return &pod
}

// Simulate calls admitted for each pod of a workload that has a policy. The group is nil for an unplaced pod.
func Simulate(l *Ledger, w *Workload, now time.Time, admitted func(*corev1.Pod, *policy.Group, Answer)) Forecast {
	ref, replicas := w.Ref, w.Replicas
	f := Forecast{
		Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Replicas: replicas, Unplaced: replicas,
		Groups: []GroupCount{}, Warnings: []string{}, Waiting: []WaitingPods{},
	}
	if lookup[*namespaceFact](l.namespaces[ref.Namespace], Namespaces, ref.Namespace) == nil {
		l.Set(NamespaceFact(ref.Namespace, nil)) // files need not have it
	}
	pod, ns := w.Pod, l.namespace(ref.Namespace)
	if model.Exempt(pod, model.OwnerOf(pod)) {
		return f
	}
	f.Warnings = append(f.Warnings, ns.Policies.Warnings(labels.Set(pod.Labels))...)
	state, _ := ns.policyFor(labels.Set(pod.Labels), weightsOf(pod))
	if state == nil {
		return f
	}
	p := state.Policy
	if f.Policy = p.Object.Kind + "/" + p.Name; p.Audit {
		f.Warnings = append(f.Warnings, p.String()+" is in audit, and would do this only once that is turned off")
	}
	for _, g := range p.Groups {
		f.Groups = append(f.Groups, GroupCount{Name: g.Name})
	}
	f.Warnings = append(f.Warnings, state.scopeHint(ref.Kind, replicas)...)
	if replicas > MaxForecastPods {
		f.Warnings = append(f.Warnings, fmt.Sprintf("only its first %d pods were simulated", MaxForecastPods))
	}

	firstOrdinal := ptr.Deref(lookup[*statefulSet](ns, model.StatefulSets, ref.Name), statefulSet{}).firstOrdinal
	for i := range min(replicas, MaxForecastPods) {
		next := w.podAt(firstOrdinal + i)
		answer := l.admit(Request{Pod: next, DryRun: true, Arrived: now, Now: now}, true)
		for _, warning := range answer.Warnings {
			if !slices.Contains(f.Warnings, warning) {
				f.Warnings = append(f.Warnings, warning)
			}
		}
		if answer.Outcome != Placed {
			admitted(next, nil, answer)
			continue
		}
		admitted(next, &p.Groups[answer.group], answer)
		f.Groups[answer.group].Pods++
		f.Unplaced--
		next.Name = fmt.Sprint(pod.OwnerReferences[0].Name, "-", i)
		ns.Assume(next, p, answer.group, answer.slot)
	}
	for i, count := range f.Groups {
		if count.Pods == 0 {
			continue
		}
		if why := l.nodes.WhyNoNode(&p.Groups[i], pod); why != "" {
			f.Warnings = append(f.Warnings, fmt.Sprintf("group %s %s", count.Name, why))
		}
	}
	return f
}

// Play is Forecast.
//
// Deprecated: Use Forecast.
func (l *Ledger) Play(ref corev1.ObjectReference, t *corev1.PodTemplateSpec, replicas int, now time.Time) Forecast {
	return l.Forecast(ref, t, replicas, now)
}

// Assume counts a pod that does not exist as if admission had sent it there. It replaces the pod's annotations,
// but for its weights.
func (ns *Namespace) Assume(pod *corev1.Pod, p *policy.Policy, group, slot int) {
	pod.Annotations = map[string]string{
		api.PolicyAnnotation: p.Name, api.GroupAnnotation: p.GroupName(group), api.SlotAnnotation: strconv.Itoa(slot),
		api.WeightsAnnotation: weightsOf(pod),
	}
	ns.ledger.Set(PodFact(model.NewPod(pod)))
}

// PodOf returns the pod that the workload's controller would ask for.
func PodOf(workload corev1.ObjectReference, template *corev1.PodTemplateSpec) *corev1.Pod {
	// Spread may go by the hash alone, so no two workloads share one.
	hash := fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(workload.Name)))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace}, Spec: template.Spec}
	pod.Labels, pod.Annotations = labels.Merge(template.Labels, nil), template.Annotations
	owner := metav1.OwnerReference{
		APIVersion: "apps/v1", Kind: workload.Kind, Name: workload.Name, UID: workload.UID, Controller: new(true),
	}
	if workload.Kind == "Deployment" {
		owner.Kind, owner.Name = "ReplicaSet", workload.Name+"-"+hash
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	}
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	return pod
}
