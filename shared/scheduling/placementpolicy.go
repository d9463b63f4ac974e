package scheduling

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/placementpolicy"
)

// The two groups of a PlacementPolicy.
const (
	matchingGroup = iota
	otherGroup
)

// PlacementPolicyFact compiles a stored PlacementPolicy. Azure's CRD validates nothing, so the
// object may hold anything. A malformed one places no pod, and raises a [Notice] in the ledger.
func PlacementPolicyFact(object *unstructured.Unstructured) Fact {
	return compilePolicy(Policies, object, func(p *policy, typed *placementpolicy.PlacementPolicy) field.ErrorList {
		p.rebalance = says(typed.Annotations, api.RebalanceAnnotation, "true")
		return p.compilePlacementPolicy(typed.Spec)
	})
}

func (p *policy) compilePlacementPolicy(spec placementpolicy.Spec) field.ErrorList {
	path := field.NewPath("spec")
	pods, errs := compileSelector(spec.PodSelector, path.Child("podSelector"))
	if len(errs) == 0 {
		p.pods = pods.matcher
	}

	nodes, nodeErrs := compileSelector(spec.NodeSelector, path.Child("nodeSelector"))
	// Either of these would leave the pods of one group waiting for ever.
	if len(nodeErrs) == 0 && len(nodes.term) == 0 {
		errs = append(errs, field.Required(path.Child("nodeSelector"),
			"must have a label or an expression, or no node is left for the other pods"))
	}
	if !satisfiable(nodes.term) {
		errs = append(errs, field.Invalid(path.Child("nodeSelector"), nodes.matcher.String(), "contradicts itself, so no node can match"))
	}

	modes := []placementpolicy.Mode{placementpolicy.BestEffort, placementpolicy.Strict}
	if spec.EnforcementMode != "" && !slices.Contains(modes, spec.EnforcementMode) {
		errs = append(errs, field.NotSupported(path.Child("enforcementMode"), spec.EnforcementMode, modes))
	}

	sequence, targetErrs := compileTarget(spec.Policy, path.Child("policy"))
	if errs = slices.Concat(errs, nodeErrs, targetErrs); len(errs) > 0 {
		return errs
	}

	p.priority = spec.Weight
	p.required = spec.EnforcementMode == placementpolicy.Strict
	p.sequence = sequence
	p.groups = []group{matchingGroup: insideGroup("matching", nodes), otherGroup: outsideGroup("other", nodes)}
	for i := range p.groups {
		p.groups[i].annotations = map[string]string{
			api.AzurePolicyAnnotation:     p.name(),
			api.AzurePreferenceAnnotation: strconv.FormatBool(i == matchingGroup),
		}
	}
	return nil
}

// targetPattern takes what the CRD takes: a count, quoted or not, or a percentage, spaces allowed.
var targetPattern = regexp.MustCompile(`^ *(?:([0-9]{1,9})|(100|0?[0-9]{1,2}) *%) *$`)

func compileTarget(target *placementpolicy.Target, path *field.Path) (sequence, field.ErrorList) {
	if target == nil {
		return nil, field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	counted := matchingGroup
	switch target.Action {
	case "", placementpolicy.Must:
	case placementpolicy.MustNot:
		counted = otherGroup
	default:
		errs = append(errs, field.NotSupported(path.Child("action"), target.Action,
			[]placementpolicy.Action{placementpolicy.Must, placementpolicy.MustNot}))
	}

	if target.TargetSize == nil {
		return nil, append(errs, field.Required(path.Child("targetSize"), ""))
	}
	sequence := targetSequence(*target.TargetSize, counted)
	if sequence == nil {
		errs = append(errs, field.Invalid(path.Child("targetSize"), target.TargetSize.String(),
			"must be a number of pods, such as 3, or a whole percentage from 0% to 100%"))
	}
	return sequence, errs
}

// targetSequence gives the counted group its size and the other all the rest. It is nil for a bad size.
func targetSequence(size intstr.IntOrString, counted int) sequence {
	match := targetPattern.FindStringSubmatch(size.String())
	if match == nil {
		return nil
	}
	if percent, err := strconv.Atoi(match[2]); err == nil {
		return percentSequence{percent: percent, target: counted}
	}
	count, err := strconv.Atoi(match[1])
	if err != nil {
		return nil
	}
	shares := make([]share, 2)
	shares[counted] = share{base: count, max: count}
	shares[1-counted] = share{weight: 1, max: unlimited}
	return newQuotaSequence(shares)
}

// maxProblem leaves room for the rest of an Event's message, which may have 1,024 bytes.
const maxProblem = 900

// describe joins the errors, sorted because validation walks maps. It is empty for none.
func describe(errs field.ErrorList) string {
	var texts []string
	for _, err := range errs {
		texts = append(texts, err.Error())
	}
	slices.Sort(texts)
	text := strings.Join(texts, "; ")
	if len(text) > maxProblem {
		return strings.ToValidUTF8(text[:maxProblem], "") + "..."
	}
	return text
}
