package podrules

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
)

// A Term is the pods that a spread constraint, or a term of pod affinity or anti-affinity, is about.
type Term struct {
	// namespaces is nil for all.
	namespaces []string
	selector   labels.Selector
}

// Covers reports whether it is about pods of that namespace.
func (t Term) Covers(namespace string) bool {
	return t.namespaces == nil || slices.Contains(t.namespaces, namespace)
}

// OnlyIn reports that it covers this namespace and no other.
func (t Term) OnlyIn(namespace string) bool { return slices.Equal(t.namespaces, []string{namespace}) }

// A Selection counts the live pods and the reservations that match some terms.
type Selection struct {
	terms []Term
	// matchAll is false if one term is enough.
	matchAll bool

	total int
	// bound is by node, and unbound by the name of the group that the pods are confined to, which is empty for none.
	bound, unbound map[string]int
}

// NewSelection has counted no pod yet.
func NewSelection(terms []Term, matchAll bool) *Selection {
	return &Selection{terms: terms, matchAll: matchAll, bound: map[string]int{}, unbound: map[string]int{}}
}

// SelectionKey is the same for selections of the same pods.
func SelectionKey(terms []Term, matchAll bool) string {
	key := fmt.Append(nil, matchAll)
	for _, t := range terms {
		// The selectors of all pods and of none have the same text.
		key = fmt.Appendln(key, t.namespaces == nil, t.namespaces, t.selector.Empty(), t.selector)
	}
	return string(key)
}

// Matches reports whether it would count a pod with these labels.
func (s *Selection) Matches(namespace string, set labels.Labels) bool {
	for _, t := range s.terms {
		if matches := t.Covers(namespace) && t.selector.Matches(set); matches != s.matchAll {
			return matches
		}
	}
	return s.matchAll
}

func (s *Selection) add(counts map[string]int, key string, n int) {
	s.total += n
	if counts[key] += n; counts[key] == 0 {
		delete(counts, key)
	}
}

// AddUnbound counts n more pods that have no node yet, and are confined to that group, or to none for "".
func (s *Selection) AddUnbound(group string, n int) { s.add(s.unbound, group, n) }

// AddPod takes 1 for a pod that comes, and -1 for one that goes. It leaves out one that does not match.
func (s *Selection) AddPod(p *model.Pod, n int) {
	switch shared := p.Shared(); {
	case !shared.Live || !s.Matches(shared.Namespace, p.Labels()):
	case shared.Weakened:
		s.add(s.unbound, "", n)
	case p.NodeName() == "":
		s.add(s.unbound, shared.Group, n)
	default:
		s.add(s.bound, p.NodeName(), n)
	}
}
