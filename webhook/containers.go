package webhook

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// changeableFields are those of a pod's spec that a group may change, and those that bound the change.
type changeableFields struct {
	InitContainers []containerFields `json:"initContainers"`
	Containers     []containerFields `json:"containers"`
	Resources      *resourceFields   `json:"resources"`
	Grace          *int64            `json:"terminationGracePeriodSeconds"`
}

type containerFields struct {
	Name          string                         `json:"name"`
	RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
	Resources     resourceFields                 `json:"resources"`
	Lifecycle     *corev1.Lifecycle              `json:"lifecycle"`
}

type resourceFields struct {
	Requests amounts `json:"requests"`
	Limits   amounts `json:"limits"`
}

type amounts struct {
	CPU    quantityText `json:"cpu"`
	Memory quantityText `json:"memory"`
}

// quantityText may be written as a string or a number.
type quantityText string

func (q *quantityText) UnmarshalJSON(text []byte) error {
	*q = quantityText(strings.Trim(string(text), `"`))
	return nil
}

// CopyTo would be a quarter of what a call allocates, so it waits until a decision asks.
func (f *changeableFields) CopyTo(spec *corev1.PodSpec) {
	spec.InitContainers, spec.Containers = containersOf(f.InitContainers), containersOf(f.Containers)
	if spec.TerminationGracePeriodSeconds = f.Grace; f.Resources != nil {
		spec.Resources = new(f.Resources.requirements())
	}
}

func containersOf(fields []containerFields) (all []corev1.Container) {
	// Each takes 400 bytes, however short its text. Admission changes no pod that has so many.
	for _, f := range fields[:min(len(fields), scheduling.MaxContainers+1)] {
		all = append(all, corev1.Container{
			Name: f.Name, RestartPolicy: f.RestartPolicy, Resources: f.Resources.requirements(), Lifecycle: f.Lifecycle,
		})
	}
	return all
}

func (f resourceFields) requirements() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: f.Requests.list(), Limits: f.Limits.list()}
}

func (a amounts) list() corev1.ResourceList {
	if a == (amounts{}) {
		return nil
	}
	list := corev1.ResourceList{}
	if a.CPU != "" {
		list[corev1.ResourceCPU] = scheduling.ParseQuantity(string(a.CPU))
	}
	if a.Memory != "" {
		list[corev1.ResourceMemory] = scheduling.ParseQuantity(string(a.Memory))
	}
	return list
}
