package webhook

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var podResource = metav1.GroupVersionResource{Version: "v1", Resource: "pods"}

// podDecider decides which group a new pod joins.
func podDecider(settings config.Webhook) decider {
	return func(req *admission.Request, arrived time.Time) (decision, error) {
		pod, containers, err := decodePod(req.Object.Raw)
		if err != nil {
			return nil, fmt.Errorf("cannot read the pod: %w", err)
		}
		pod.Namespace = req.Namespace
		request := scheduling.Request{
			Pod:                   pod,
			Containers:            containers,
			Size:                  len(req.Object.Raw),
			Token:                 rand.Uint64() | 1<<63, //nolint:gosec // It has to be unique, not secret.
			DryRun:                ptr.Deref(req.DryRun, false),
			ReplaceAzureScheduler: settings.ReplaceAzureScheduler,
			Arrived:               arrived,
		}
		return func(ledger *scheduling.Ledger) scheduling.Answer {
			request.Now = time.Now()
			return ledger.Admit(request)
		}, nil
	}
}

// podFields is what a decision reads. Managed fields and most of each container are skipped.
type podFields struct {
	Metadata *struct {
		Name            string                  `json:"name"`
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec *struct {
		changeableFields
		NodeName      string                            `json:"nodeName"`
		NodeSelector  map[string]string                 `json:"nodeSelector"`
		SchedulerName string                            `json:"schedulerName"`
		Tolerations   []corev1.Toleration               `json:"tolerations"`
		RestartPolicy corev1.RestartPolicy              `json:"restartPolicy"`
		Affinity      *corev1.Affinity                  `json:"affinity"`
		Spread        []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
		Volumes       []struct {
			Claim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
		} `json:"volumes"`
	} `json:"spec"`
}

func decodePod(raw []byte) (*corev1.Pod, *changeableFields, error) {
	var in podFields
	if err := decode(raw, &in); err != nil {
		return nil, nil, err
	}
	if in.Metadata == nil || in.Spec == nil {
		return nil, nil, errors.New("it has no metadata or no spec")
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            in.Metadata.Name,
			Labels:          in.Metadata.Labels,
			Annotations:     in.Metadata.Annotations,
			OwnerReferences: in.Metadata.OwnerReferences,
		},
		Spec: corev1.PodSpec{
			NodeName: in.Spec.NodeName, NodeSelector: in.Spec.NodeSelector,
			SchedulerName: in.Spec.SchedulerName, Tolerations: in.Spec.Tolerations,
			RestartPolicy: in.Spec.RestartPolicy,
			Affinity:      in.Spec.Affinity, TopologySpreadConstraints: in.Spec.Spread,
		},
	}
	for _, volume := range in.Spec.Volumes {
		if volume.Claim != nil {
			source := corev1.VolumeSource{PersistentVolumeClaim: volume.Claim}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
		}
	}
	return pod, &in.Spec.changeableFields, nil
}
