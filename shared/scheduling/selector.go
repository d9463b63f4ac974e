package scheduling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-k8s/evenkeel/shared/api/placementpolicy"
)

// The CRD has the same limits, but it may not be the CRD that is installed.
const (
	maxLabels      = 16
	maxExpressions = 16
	maxValues      = 100
)

// A selector is a valid label selector, in the form that matches and the form that goes into a pod.
type selector struct {
	matcher labels.Selector
	term    term
}

func compileSelector(in *placementpolicy.Selector, path *field.Path) (selector, field.ErrorList) {
	if in == nil {
		return selector{}, field.ErrorList{field.Required(path, "")}
	}
	if errs := checkSelectorSize(in, path); len(errs) > 0 {
		return selector{}, errs
	}

	var out selector
	standard := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(in.MatchLabels)) {
		value := string(in.MatchLabels[key])
		standard.MatchLabels[key] = value
		out.term = append(out.term, oneOf(key, value))
	}
	for _, r := range in.MatchExpressions {
		var values []string
		for _, value := range r.Values {
			values = append(values, string(value))
		}
		standard.MatchExpressions = append(standard.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: r.Key, Operator: r.Operator, Values: values})
		// A repeated requirement would only multiply a pod's terms for nothing.
		requirement := corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOperator(r.Operator), Values: values}
		if !slices.ContainsFunc(out.term, func(other corev1.NodeSelectorRequirement) bool { return sameRequirement(other, requirement) }) {
			out.term = append(out.term, requirement)
		}
	}

	// A bad key or value copied into a pod would make the API server reject that pod.
	if errs := validation.ValidateLabelSelector(standard, validation.LabelSelectorValidationOptions{}, path); len(errs) > 0 {
		return selector{}, errs
	}
	var err error
	if out.matcher, err = metav1.LabelSelectorAsSelector(standard); err != nil {
		return selector{}, field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return out, nil
}

func checkSelectorSize(s *placementpolicy.Selector, path *field.Path) field.ErrorList {
	if n := len(s.MatchLabels); n > maxLabels {
		return field.ErrorList{field.TooMany(path.Child("matchLabels"), n, maxLabels)}
	}
	path = path.Child("matchExpressions")
	if n := len(s.MatchExpressions); n > maxExpressions {
		return field.ErrorList{field.TooMany(path, n, maxExpressions)}
	}
	for i, r := range s.MatchExpressions {
		if n := len(r.Values); n > maxValues {
			return field.ErrorList{field.TooMany(path.Index(i).Child("values"), n, maxValues)}
		}
	}
	return nil
}
