package ledger

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/nodeindex"
)

func (ns *Namespace) volumesOf(pod *corev1.Pod) (v nodeindex.Volumes) {
	l := ns.ledger
	volume := func(name string) *model.Volume { return lookup[*model.Volume](l.namespaces[""], model.Volumes, name) }
	for _, ref := range model.ClaimsOf(pod) {
		if ref.Ephemeral { // its volume will follow the pod
			continue
		}
		claim := lookup[*model.Claim](ns, model.Claims, ref.Name)
		reserved := l.reservedVolumes[types.NamespacedName{Namespace: pod.Namespace, Name: ref.Name}]
		state, where := fit.Binding(claim, volume, reserved)
		v.Known, v.Unseen = v.Known.And(where), v.Unseen || claim == nil || state == fit.VolumeMissing
		// Pods with generated names share the claim, and whichever is scheduled first decides its place.
		if state == fit.VolumeMissing || state == fit.Unbound && pod.Name == "" {
			v.Anywhere = true
		} else if state == fit.Unbound && claim != nil && len(l.availableVolumes[claim.Class]) > 0 {
			v.Choices = append(v.Choices, l.availableVolumes[claim.Class])
		}
	}
	return v
}
