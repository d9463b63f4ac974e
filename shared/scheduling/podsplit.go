package scheduling

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
)

// PodSplitFact compiles a stored PodSplit. It repeats the CRD's checks, since a bad selector or
// toleration copied into a pod would reject that pod. A malformed one places none, and raises a [Notice].
func PodSplitFact(object *unstructured.Unstructured) Fact {
	return compilePolicy(Splits, object, (*policy).compilePodSplit)
}

func (p *policy) compilePodSplit(split *podsplit.PodSplit) field.ErrorList {
	spec, path := split.Spec, field.NewPath("spec")
	p.status = split.Status
	pods, errs := compileSelector(spec.PodSelector, path.Child("podSelector"))
	if len(errs) == 0 {
		p.pods = pods.matcher
	}
	errs = slices.Concat(errs, checkOneOf(path.Child("scope"), spec.Scope, podsplit.Workload, podsplit.Namespace),
		checkOneOf(path.Child("mode"), spec.Mode, podsplit.Required, podsplit.Preferred))

	path = path.Child("groups")
	if len(spec.Groups) > podsplit.MaxGroups {
		return append(errs, field.TooMany(path, len(spec.Groups), podsplit.MaxGroups))
	}
	var shares []share
	for i, in := range spec.Groups {
		if p.groupNamed(in.Name) >= 0 {
			errs = append(errs, field.Duplicate(path.Index(i).Child("name"), in.Name))
		}
		g, groupErrs := compileGroup(in, path.Index(i))
		p.groups, shares, errs = append(p.groups, g), append(shares, share{int(in.Base), g.weight, g.max}), append(errs, groupErrs...)
	}
	if !slices.ContainsFunc(shares, func(s share) bool { return s.weight > 0 }) {
		errs = append(errs, field.Required(path, "at least one group must have a weight above 0"))
	}
	if len(errs) > 0 {
		return errs
	}

	p.priority, p.sequence, p.rebalance = spec.Priority, newQuotaSequence(shares), spec.Rebalance
	p.required, p.perWorkload = spec.Mode != podsplit.Preferred, spec.Scope != podsplit.Namespace
	if spec.FallbackAfter != nil && p.required {
		p.fallbackAfter = &spec.FallbackAfter.Duration
		p.setFallbacks(split.Status.Fallbacks)
	}
	return nil
}

// checkOneOf takes the empty value too.
func checkOneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

func compileGroup(in podsplit.Group, path *field.Path) (group, field.ErrorList) {
	nodes, errs := compileSelector(in.NodeSelector, path.Child("nodeSelector"))
	if !satisfiable(nodes.term) {
		errs = append(errs, field.Invalid(path.Child("nodeSelector"), nodes.matcher.String(), "contradicts itself, so no node can match"))
	}
	if in.Name == "" || len(validation.IsValidLabelValue(in.Name)) > 0 {
		errs = append(errs, field.Invalid(path.Child("name"), in.Name, "must be up to 63 letters, digits, hyphens, dots or underscores"))
	}
	for name, n := range map[string]int32{"base": in.Base, "weight": in.Weight, "max": ptr.Deref(in.Max, 0)} {
		if n < 0 || n > podsplit.MaxNumber {
			errs = append(errs, field.Invalid(path.Child(name), n, validation.InclusiveRangeError(0, podsplit.MaxNumber)))
		}
	}
	g := insideGroup(in.Name, nodes)
	if g.weight, g.max = int(in.Weight), int(ptr.Deref(in.Max, unlimited)); int(in.Base) > g.max {
		errs = append(errs, field.Invalid(path.Child("base"), in.Base, "must not be above max"))
	}
	if path = path.Child("tolerations"); len(in.Tolerations) > podsplit.MaxTolerations {
		return g, append(errs, field.TooMany(path, len(in.Tolerations), podsplit.MaxTolerations))
	}
	for i, t := range in.Tolerations {
		toleration := corev1.Toleration{Key: t.Key, Operator: t.Operator, Value: string(t.Value), Effect: t.Effect, TolerationSeconds: t.TolerationSeconds}
		g.tolerations, errs = append(g.tolerations, toleration), append(errs, checkToleration(toleration, path.Index(i))...)
	}
	return g, errs
}

func checkToleration(t corev1.Toleration, path *field.Path) field.ErrorList {
	errs := slices.Concat(checkOneOf(path.Child("operator"), t.Operator, corev1.TolerationOpExists, corev1.TolerationOpEqual),
		checkOneOf(path.Child("effect"), t.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute))
	exists := t.Operator == corev1.TolerationOpExists
	if problems := validation.IsQualifiedName(t.Key); len(problems) > 0 && (t.Key != "" || !exists) {
		errs = append(errs, field.Invalid(path.Child("key"), t.Key, strings.Join(problems, "; ")))
	}
	if len(validation.IsValidLabelValue(t.Value)) > 0 || exists && t.Value != "" {
		errs = append(errs, field.Invalid(path.Child("value"), t.Value, "must be a label value, and empty when the operator is Exists"))
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		errs = append(errs, field.Invalid(path.Child("effect"), t.Effect, "must be NoExecute when tolerationSeconds is set"))
	}
	return errs
}

type fallbackKey struct{ workload, group string }

func (p *policy) setFallbacks(fallbacks []podsplit.Fallback) {
	p.unavailable = make(map[fallbackKey]time.Time, len(fallbacks))
	for _, f := range fallbacks {
		p.unavailable[fallbackKey{f.Workload, f.Group}] = f.Until.Time
	}
}

func (p *policy) unavailableTo(workload string, group int, now time.Time) bool {
	return now.Before(p.unavailable[fallbackKey{workload, p.groups[group].name}])
}
