// Package model is what we keep of a node, a pod and a volume. Every other package reads these types, so a field
// that a decision needs is added here and nowhere else. Clusters have up to 150,000 pods, so the types are small.
package model

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// Kind is a kind of object that a ledger keeps facts about.
type Kind string

// The kinds.
const (
	Policies     Kind = "policies"
	Splits       Kind = "podsplits"
	Pods         Kind = "pods"
	ReplicaSets  Kind = "replicasets"
	StatefulSets Kind = "statefulsets"
	Jobs         Kind = "jobs"
	Claims       Kind = "claims"
	Volumes      Kind = "volumes"
	Nodes        Kind = "nodes"
	Results      Kind = "results"
)

// A Key names one object.
type Key struct {
	Kind            Kind
	Namespace, Name string
}

// A Fact is the little that admission needs to know of one object. It belongs to the one ledger that it is given to.
type Fact interface {
	key() Key
}

// A Key is embedded in every fact.
func (k Key) key() Key { return k }

// KeyOf returns the object that a fact is about.
func KeyOf(fact Fact) Key { return fact.key() }

// Ignored reports whether an object's labels opt it out.
func Ignored(objectLabels map[string]string) bool { return objectLabels[api.IgnoreLabel] == "true" }

// Annotated reports whether an annotation has that value, in any case and with any spaces around it.
func Annotated(annotations map[string]string, key, value string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[key]), value)
}

// ParseIP reads an address so that all spellings of it are equal. It is the zero Addr for anything else.
func ParseIP(text string) netip.Addr {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}
	}
	return ip.Unmap()
}

// AddTo appends an item to its list in an index, and makes the index if it is nil.
func AddTo[K, T comparable](index *map[K][]T, key K, item T) {
	if *index == nil {
		*index = map[K][]T{}
	}
	(*index)[key] = append((*index)[key], item)
}

// RemoveFrom takes an item out of an index, and its key too if no other item is left.
func RemoveFrom[K, T comparable](index map[K][]T, key K, item T) {
	if rest := Without(index[key], item); len(rest) > 0 {
		index[key] = rest
	} else {
		delete(index, key)
	}
}

// Without removes an item from a list, in place.
func Without[T comparable](items []T, item T) []T {
	switch i := slices.Index(items, item); {
	case i == 0: // Most lists are queues, and a long one would be slow to shift.
		clear(items[:1])
		return items[1:]
	case i > 0:
		return slices.Delete(items, i, i+1)
	}
	return items
}
