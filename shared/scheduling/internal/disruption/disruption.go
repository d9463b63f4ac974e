// Package disruption holds the only rules for whether a pod may be evicted or deleted. The placement and nodepools
// jobs both ask it, and each rule says to which of them it applies.
package disruption

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/fit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
)

// Purpose is why a pod would be evicted.
type Purpose int

// The purposes.
const (
	// Rebalance moves a pod to another group.
	Rebalance Purpose = iota
	// Release does the same by a successor that comes first, which leaves the pod's budget room for the eviction.
	Release
	// StartDrain empties a node that is not needed, by cluster-autoscaler's rules.
	StartDrain
	// ContinueDrain is the same once the node is cordoned. A budget with no room then only delays the eviction.
	ContinueDrain
)

// WhyNotReplaced is empty if a controller would make a new pod for this one at no cost. Placement neither evicts nor
// deletes any other pod.
func WhyNotReplaced(pod *model.PodInfo) string {
	switch owner := pod.Owner(); {
	case owner.Class == model.NoOwner:
		return "has no controller"
	case owner.Kind == "Job":
		return "belongs to a Job"
	case pod.RestartPolicy != "" && pod.RestartPolicy != corev1.RestartPolicyAlways:
		return "runs to completion"
	}
	return ""
}

// Rules decide about the pods of one cluster, during one plan.
type Rules struct {
	cluster *fit.Cluster
	now     time.Time
	// budgets is by namespace.
	budgets map[string][]*budget
	// mounts counts the pods that use each claim, and are not terminating.
	mounts map[*model.Claim]int
	expiry time.Time
}

// Expiry is when the first do-not-disrupt duration ends, of those that have held a pod so far. It is zero for none.
func (r *Rules) Expiry() time.Time { return r.expiry }

// NewRules starts from what each PodDisruptionBudget allows now.
func NewRules(cluster *fit.Cluster, now time.Time) *Rules {
	r := &Rules{cluster: cluster, now: now, mounts: map[*model.Claim]int{}}
	for _, pdb := range cluster.Budgets {
		r.addBudget(pdb)
	}
	for _, pod := range cluster.Pods {
		for i, ref := range pod.Claims {
			if pod.Deletion.IsZero() && !slices.Contains(pod.Claims[:i], ref) {
				r.mounts[cluster.Claim(pod, ref)]++
			}
		}
	}
	return r
}

// SafeToEvict reports the annotation by which a pod's owner lifts some of the rules.
func SafeToEvict(pod *model.PodInfo) bool {
	return model.Annotated(pod.Annotations, api.SafeToEvictAnnotation, "true")
}

// Waivers lift rules for all pods, as cluster-autoscaler's flags --skip-nodes-with-... do when they are false.
type Waivers struct{ LocalStorage, SystemPods bool }

// WhyNotEvicted is empty if the pod may be evicted, and otherwise worded to follow the pod's name.
func (r *Rules) WhyNotEvicted(pod *model.PodInfo, purpose Purpose) string {
	return r.WhyNotEvictedDespite(pod, purpose, Waivers{})
}

// WhyNotEvictedDespite is WhyNotEvicted without the rules that are waived.
func (r *Rules) WhyNotEvictedDespite(pod *model.PodInfo, purpose Purpose, waived Waivers) string {
	budgets, drain, safe := r.budgetsOf(pod), purpose >= StartDrain, SafeToEvict(pod)
	local := pod.HostPaths
	if drain {
		local = slices.Concat(local, pod.DiskEmptyDirs)
	}
	volume, shared := firstUnlisted(pod, local), r.sharedDisk(pod)

	switch {
	case !drain && WhyNotReplaced(pod) != "":
		return WhyNotReplaced(pod)
	case model.Annotated(pod.Annotations, api.SafeToEvictAnnotation, "false"):
		return "is marked as not safe to evict"
	case r.doNotDisrupt(pod):
		return "is marked " + api.DoNotDisruptAnnotation
	case !safe && pod.Owner().Class == model.NoOwner:
		return "has no controller"
	case !safe && !waived.LocalStorage && volume != "":
		return "has local storage in volume " + volume
	case (!drain || !safe) && shared != "":
		return "shares the claim " + shared + " with another pod, and its volume attaches to one node"
	case !drain && !safe && pod.Critical:
		return "is system-critical"
	case drain && !safe && !waived.SystemPods && len(budgets) == 0 && pod.Namespace() == metav1.NamespaceSystem:
		return "is in kube-system, and has no PodDisruptionBudget"
	case len(budgets) > 1:
		return "is under more than one PodDisruptionBudget, so it cannot be evicted"
	case purpose != ContinueDrain && purpose != Release && len(budgets) == 1 && budgets[0].left <= 0:
		return "has no room in PodDisruptionBudget " + budgets[0].name
	}
	return ""
}

// CanRunTwice reports that a pod's volumes can be mounted by its successor too, on another node.
func (r *Rules) CanRunTwice(pod *model.PodInfo) bool {
	return !slices.ContainsFunc(pod.Claims, func(ref model.ClaimRef) bool {
		claim := r.cluster.Claim(pod, ref)
		return !ref.Ephemeral && (claim == nil || claim.OneNode)
	})
}

// readDoNotDisrupt reads Karpenter's annotation, in which a duration counts from the pod's start. A value that
// Karpenter cannot read holds for ever, since someone meant to protect the pod.
func readDoNotDisrupt(annotations map[string]string) (duration time.Duration, forEver bool) {
	value, has := annotations[api.DoNotDisruptAnnotation]
	duration, err := time.ParseDuration(strings.TrimSpace(value))
	return duration, has && err != nil && !model.Annotated(annotations, api.DoNotDisruptAnnotation, "false")
}

func (r *Rules) doNotDisrupt(pod *model.PodInfo) bool {
	duration, forEver := readDoNotDisrupt(pod.Annotations)
	if duration <= 0 {
		return forEver
	}
	end := time.Unix(pod.Started, 0).UTC().Add(duration)
	running := pod.Started != 0 && r.now.Before(end)
	if running && (r.expiry.IsZero() || end.Before(r.expiry)) {
		r.expiry = end
	}
	return pod.Started == 0 || running
}

// PinsForEver reports annotations with which a pod is not evicted, however long it has run.
func PinsForEver(annotations map[string]string) bool {
	_, forEver := readDoNotDisrupt(annotations)
	return forEver || model.Annotated(annotations, api.SafeToEvictAnnotation, "false")
}

// sharedDisk names a claim that would stay attached to the pod's node, so that a successor could start on no other.
func (r *Rules) sharedDisk(pod *model.PodInfo) string {
	for _, ref := range pod.Claims {
		if claim := r.cluster.Claim(pod, ref); claim != nil && claim.OneNode && r.mounts[claim] > 1 {
			return ref.Name
		}
	}
	return ""
}

// firstUnlisted returns the first of the volumes that the pod's annotation does not list as safe to lose.
func firstUnlisted(pod *model.PodInfo, volumes []string) string {
	safe := strings.Split(strings.ReplaceAll(pod.Annotations[api.SafeVolumesAnnotation], " ", ","), ",")
	for _, name := range volumes {
		if !slices.Contains(safe, name) {
			return name
		}
	}
	return ""
}
