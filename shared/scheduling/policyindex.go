package scheduling

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A policyIndex finds the policies that match a pod without trying every one in its namespace.
type policyIndex struct {
	// byLabel files a policy under the values of one label that its pods must have.
	byLabel map[string]map[string][]*policy
	others  []*policy
}

// indexed returns no values for a selector that requires none.
func (p *policy) indexed() (label string, values []string) {
	requirements, _ := p.pods.Requirements()
	for _, r := range requirements {
		if op := r.Operator(); op == selection.Equals || op == selection.DoubleEquals || op == selection.In {
			return r.Key(), r.Values().UnsortedList()
		}
	}
	return "", nil
}

func (x *policyIndex) add(p *policy) {
	label, values := p.indexed()
	if len(values) == 0 {
		x.others = append(x.others, p)
		return
	}
	if x.byLabel == nil {
		x.byLabel = map[string]map[string][]*policy{}
	}
	if x.byLabel[label] == nil {
		x.byLabel[label] = map[string][]*policy{}
	}
	for _, value := range values {
		x.byLabel[label][value] = append(x.byLabel[label][value], p)
	}
}

func (x *policyIndex) remove(p *policy) {
	label, values := p.indexed()
	x.others = without(x.others, p)
	for _, value := range values {
		unlist(x.byLabel[label], value, p)
	}
	if len(x.byLabel[label]) == 0 {
		delete(x.byLabel, label)
	}
}

// matching yields them in no order.
func (x *policyIndex) matching(podLabels labels.Labels) iter.Seq[*policy] {
	return func(yield func(*policy) bool) {
		try := func(candidates []*policy) bool {
			for _, p := range candidates {
				if p.pods.Matches(podLabels) && !yield(p) {
					return false
				}
			}
			return true
		}
		for label, byValue := range x.byLabel {
			if value, has := podLabels.Lookup(label); has && !try(byValue[value]) {
				return
			}
		}
		try(x.others)
	}
}
