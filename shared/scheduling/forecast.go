package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// maxPlayed is the pods of the largest supported cluster.
const maxPlayed = 150_000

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
}

// A GroupCount is one group's part of a workload.
type GroupCount struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
}

// Play sends a Deployment's or a StatefulSet's pods through admission, and keeps them, so that later workloads count them.
func (l *Ledger) Play(workload corev1.ObjectReference, template *corev1.PodTemplateSpec, replicas int, now time.Time) Forecast {
	f := Forecast{Kind: workload.Kind, Namespace: workload.Namespace, Name: workload.Name, Replicas: replicas, Unplaced: replicas, Groups: []GroupCount{}, Warnings: []string{}}
	pod, ns := playedPod(workload, template), l.namespaces[workload.Namespace]
	if ns == nil || exempt(pod, ownerOf(pod)) {
		return f
	}
	f.Warnings = append(f.Warnings, ns.skipped(labels.Set(pod.Labels))...)
	p := ns.policyFor(labels.Set(pod.Labels))
	if p == nil {
		return f
	}
	f.Policy = workloadName(p.object.Kind, p.name())
	for _, g := range p.groups {
		f.Groups = append(f.Groups, GroupCount{Name: g.name})
	}
	if replicas > maxPlayed {
		f.Warnings = append(f.Warnings, fmt.Sprintf("only its first %d pods were played", maxPlayed))
	}

	for i := range min(replicas, maxPlayed) {
		next, name := *pod, fmt.Sprint(pod.OwnerReferences[0].Name, "-", i)
		if workload.Kind == "StatefulSet" {
			next.Name = fmt.Sprint(workload.Name, "-", i+ns.firstOrdinal(workload.Name))
		}
		answer := l.Admit(Request{Pod: &next, DryRun: true, Arrived: now, Now: now})
		for _, warning := range answer.Warnings {
			if !slices.Contains(f.Warnings, warning) {
				f.Warnings = append(f.Warnings, warning)
			}
		}
		if answer.Outcome == Placed {
			f.Groups[answer.group].Pods++
			f.Unplaced--
			next.Name, next.Annotations = name, map[string]string{api.PolicyAnnotation: p.name(), api.GroupAnnotation: p.groups[answer.group].name, api.SlotAnnotation: strconv.Itoa(answer.slot)}
			l.Set(PodFact(&next))
		}
	}
	for i, count := range f.Groups {
		if why := l.whyClosed(&p.groups[i], pod); why != "" && count.Pods > 0 {
			f.Warnings = append(f.Warnings, fmt.Sprintf("group %s %s", count.Name, why))
		}
	}
	return f
}

func playedPod(workload corev1.ObjectReference, template *corev1.PodTemplateSpec) *corev1.Pod {
	const hash = "played"
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Labels: map[string]string{}, Annotations: template.Annotations}, Spec: template.Spec}
	maps.Copy(pod.Labels, template.Labels)
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: workload.Kind, Name: workload.Name, UID: workload.UID, Controller: new(true)}
	if workload.Kind == "Deployment" {
		owner.Kind, owner.Name, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "ReplicaSet", workload.Name+"-"+hash, hash
	}
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	return pod
}

func (ns *namespace) firstOrdinal(name string) int {
	if set, known := ns.facts[StatefulSets][name].(*statefulSetFact); known {
		return set.start
	}
	return 0
}

// whyClosed is empty if some node of the group lets the pod in.
func (l *Ledger) whyClosed(g *group, pod *corev1.Pod) string {
	tolerations := slices.Concat(pod.Spec.Tolerations, g.tolerations)
	var first *nodeFact
	for node := range l.candidates("", nil) {
		if !g.contains(node.labels) {
			continue
		}
		if tolerates(tolerations, node.taints) {
			return ""
		}
		if first == nil || node.name < first.name {
			first = node
		}
	}
	if first == nil {
		return "has no node"
	}
	i := slices.IndexFunc(first.taints, func(t corev1.Taint) bool { return !tolerates(tolerations, []corev1.Taint{t}) })
	return "has only nodes with taints that the pods do not tolerate, such as " + first.taints[i].ToString()
}
