package scheduling

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A Survey is what the placement job reads: a ledger like the webhook's, and what it takes to change the
// pods in it. Policies are set first, and pods added last.
type Survey struct {
	*Ledger
	// Fleet is needed only if [Survey.Disrupts]. Pods are added to it through the survey.
	Fleet *Fleet

	pods   []*surveyedPod
	models map[string]*corev1.Pod
	// ending marks the controllers that have a terminating pod.
	ending map[types.UID]bool
}

// NewSurvey returns an empty one.
func NewSurvey() *Survey {
	return &Survey{Ledger: NewLedger(), models: map[string]*corev1.Pod{}, ending: map[types.UID]bool{}}
}

// policies returns all, broken ones too, by namespace and precedence.
func (s *Survey) policies() (all []*policy) {
	for _, name := range slices.Sorted(maps.Keys(s.namespaces)) {
		all = slices.Concat(all, s.namespaces[name].policies, s.namespaces[name].broken)
	}
	return all
}

// Disrupts reports whether any policy asks for evictions or fallback.
func (s *Survey) Disrupts() bool { return slices.ContainsFunc(s.policies(), (*policy).disrupts) }

func (p *policy) disrupts() bool { return p.problem == "" && (p.rebalance || p.fallbackAfter != nil) }

// A surveyedPod is a live pod under a policy.
type surveyedPod struct {
	// model has what it shares with others of its workload and group.
	model  *corev1.Pod
	policy *policy
	name   string
	uid    types.UID
	node   string
	// slot and cost are its annotations, or nil. annotated says that it has any at all.
	slot, cost *string
	annotated  bool
	ready      bool
	// version is kept of an unschedulable pod, which is so since waiting.
	version string
	waiting time.Time
	// tenant is nil without a fleet.
	tenant *tenant
}

// modelAnnotations are those that the job reads, but for the two that differ from pod to pod.
var modelAnnotations = []string{
	api.PolicyAnnotation, api.GroupAnnotation, api.AddedAnnotation, api.AzurePolicyAnnotation, api.AzurePreferenceAnnotation,
	api.SafeToEvictAnnotation, api.DoNotDisruptAnnotation,
}

// AddPod keeps a pod if a policy covers it, or if the fleet needs it.
func (s *Survey) AddPod(pod *corev1.Pod) {
	var asTenant *tenant
	if s.Fleet != nil {
		asTenant = s.Fleet.addPod(pod)
	}
	ns, owner := s.namespaces[pod.Namespace], ownerOf(pod)
	if ns == nil || exempt(pod, owner) || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return
	}
	if pod.DeletionTimestamp != nil {
		s.ending[owner.uid] = true
		return
	}
	p := ns.policyFor(labels.Set(pod.Labels))
	if p == nil {
		return
	}
	s.Set(PodFact(pod))
	kept := &surveyedPod{
		model: s.modelOf(pod), policy: p, name: pod.Name, uid: pod.UID, node: pod.Spec.NodeName, tenant: asTenant, annotated: len(pod.Annotations) > 0,
		slot: annotationOf(pod.Annotations, api.SlotAnnotation), cost: annotationOf(pod.Annotations, corev1.PodDeletionCost),
	}
	if kept.ready, kept.waiting = readiness(pod); !kept.waiting.IsZero() {
		kept.version = pod.ResourceVersion
	}
	s.pods = append(s.pods, kept)
}

func (s *Survey) modelOf(pod *corev1.Pod) *corev1.Pod {
	model := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, RestartPolicy: pod.Spec.RestartPolicy},
	}
	for _, key := range modelAnnotations {
		if value, has := pod.Annotations[key]; has {
			model.Annotations[key] = value
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		model.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			model.Spec.Volumes = append(model.Spec.Volumes, volume)
		}
	}
	key := mustEncode(&model)
	if s.models[string(key)] == nil {
		s.models[string(key)] = &model
	}
	return s.models[string(key)]
}

// pod returns as much of it as was kept. Only its annotations are its own to change.
func (p *surveyedPod) pod() *corev1.Pod {
	pod := *p.model
	pod.Name, pod.Spec.NodeName, pod.Annotations = p.name, p.node, maps.Clone(p.model.Annotations)
	for key, value := range map[string]*string{api.SlotAnnotation: p.slot, corev1.PodDeletionCost: p.cost} {
		if value != nil {
			pod.Annotations[key] = *value
		}
	}
	return &pod
}

func (p *surveyedPod) object() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.model.Namespace, Name: p.name, UID: p.uid}
}
