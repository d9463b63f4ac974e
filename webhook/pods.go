package webhook

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var podResource = metav1.GroupVersionResource{Version: "v1", Resource: "pods"}

type podHandler struct {
	books                 *books
	replaceAzureScheduler bool
}

func (h podHandler) decide(ctx context.Context, req *admissionv1.AdmissionRequest, t turn) (scheduling.Answer, error) {
	pod, err := decodePod(req.Object.Raw)
	if err != nil {
		return scheduling.Answer{}, err
	}
	pod.Namespace = req.Namespace
	request := scheduling.Request{
		Pod:                   pod,
		Size:                  len(req.Object.Raw),
		Token:                 rand.Uint64() | 1<<63, //nolint:gosec // It has to be unique, not secret.
		DryRun:                ptr.Deref(req.DryRun, false),
		ReplaceAzureScheduler: h.replaceAzureScheduler,
		Arrived:               t.arrived,
	}
	return h.books.admit(ctx, t, func(l *scheduling.Ledger, now time.Time) scheduling.Answer {
		request.Now = now
		return l.Admit(request)
	})
}

// podFields is what a decision reads. Containers and managed fields are most of a pod, and are skipped.
type podFields struct {
	Metadata *struct {
		Name            string                  `json:"name"`
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec *struct {
		NodeName      string              `json:"nodeName"`
		NodeSelector  map[string]string   `json:"nodeSelector"`
		SchedulerName string              `json:"schedulerName"`
		Tolerations   []corev1.Toleration `json:"tolerations"`
		Affinity      *struct {
			NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity"`
		} `json:"affinity"`
		Volumes []struct {
			Claim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
		} `json:"volumes"`
	} `json:"spec"`
}

func decodePod(raw []byte) (*corev1.Pod, error) {
	var in podFields
	if err := decode(raw, &in); err != nil {
		return nil, fmt.Errorf("cannot read the pod: %w", err)
	}
	if in.Metadata == nil || in.Spec == nil {
		return nil, errors.New("cannot read the pod: it has no metadata or no spec")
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
		},
	}
	if in.Spec.Affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: in.Spec.Affinity.NodeAffinity}
	}
	for _, volume := range in.Spec.Volumes {
		if volume.Claim != nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.Claim}})
		}
	}
	return pod, nil
}
