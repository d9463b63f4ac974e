package disruption

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
)

// A budget follows a PodDisruptionBudget through one plan, so that the plan evicts no more than it allows.
type budget struct {
	name     string
	selector labels.Selector
	left     int32
}

func (r *Rules) addBudget(pdb *policyv1.PodDisruptionBudget) {
	// The Eviction API passes over an invalid selector too.
	if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
		model.AddTo(&r.budgets, pdb.Namespace, &budget{pdb.Name, selector, pdb.Status.DisruptionsAllowed})
	}
}

func (r *Rules) budgetsOf(pod *model.PodInfo) []*budget {
	others := func(b *budget) bool { return !b.selector.Matches(pod.Labels()) }
	return slices.DeleteFunc(slices.Clone(r.budgets[pod.Namespace()]), others)
}

// HasBudget reports whether any covers the pod.
func (r *Rules) HasBudget(pod *model.PodInfo) bool { return len(r.budgetsOf(pod)) > 0 }

// Spend counts one eviction, and reports whether the pod's budget still had room for it.
func (r *Rules) Spend(pod *model.PodInfo) bool {
	for _, budget := range r.budgetsOf(pod) {
		if budget.left--; budget.left < 0 {
			return false
		}
	}
	return true
}
