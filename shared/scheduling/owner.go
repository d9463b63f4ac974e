package scheduling

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type ownerKind int8

const (
	noOwner ownerKind = iota
	replicaSetOwner
	replicationControllerOwner
	statefulSetOwner
	daemonSetOwner
	otherOwner
)

// An owner is a pod's controller.
type owner struct {
	kind           ownerKind
	kindName, name string
	uid            types.UID
	// watched is false for look-alikes from other API groups, such as OpenKruise's StatefulSet.
	watched bool
	// workload is the Deployment that a ReplicaSet's name points to, for when we have not seen it.
	workload string
}

func ownerOf(pod *corev1.Pod) owner {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return owner{}
	}
	o := owner{kind: otherOwner, kindName: ref.Kind, name: ref.Name, uid: ref.UID, watched: ref.APIVersion == appsv1.SchemeGroupVersion.String()}
	switch {
	case ref.Kind == "DaemonSet":
		o.kind = daemonSetOwner
	case ref.Kind == "ReplicationController":
		o.kind = replicationControllerOwner
	case ref.Kind == "StatefulSet":
		o.kind = statefulSetOwner
	case ref.Kind == "ReplicaSet" && o.watched:
		o.kind = replicaSetOwner
		if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			o.workload = workloadName("Deployment", name)
		}
	}
	return o
}

func workloadName(kind, name string) string { return kind + "/" + name }
