package cluster

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// An item is one object in a cache: a reduced pod, or else an encoded object, which is several times smaller than a
// decoded one. Nothing changes an item.
type item struct {
	pod *scheduling.PodInfo
	*encoded
}

type encoded struct {
	namespace, name, version string
	generation               int64
	// text lacks the version if it is protobuf, where even its length would tell two versions apart.
	text []byte
}

func (i item) key() (namespace, name string) {
	if i.pod != nil {
		return i.pod.Namespace(), i.pod.Name
	}
	return i.namespace, i.name
}

func (i item) compare(other item) int {
	namespace, name := i.key()
	otherNamespace, otherName := other.key()
	return cmp.Or(cmp.Compare(namespace, otherNamespace), cmp.Compare(name, otherName))
}

// same reports whether two versions of an object are alike in all that is kept.
func (i item) same(other item) bool {
	if i.pod != nil {
		return reflect.DeepEqual(i.pod, other.pod)
	}
	unversioned := func(e *encoded) []byte {
		return bytes.Replace(e.text, []byte(`"resourceVersion":"`+e.version+`"`), nil, 1)
	}
	return bytes.Equal(unversioned(i.encoded), unversioned(other.encoded))
}

func (i item) unschedulable() bool { return i.pod != nil && !i.pod.Unschedulable.IsZero() }

// A store has the objects of one query, sorted by namespace and name.
type store struct {
	items []item
	// binary says that the objects come as protobuf, and not as JSON.
	binary bool
	// reduce takes an object as the API server sent it. It also returns its resource version.
	reduce func(text []byte) (_ item, version string, _ error)
	// prune, if it is not nil, follows each change.
	prune func()
}

// apply returns the version that the object had before, or the zero item.
func (s *store) apply(object item, deleted bool) (old item) {
	i, found := slices.BinarySearchFunc(s.items, object, item.compare)
	switch {
	case found && deleted:
		old, s.items = s.items[i], slices.Delete(s.items, i, i+1)
	case found:
		old, s.items[i] = s.items[i], object
	case !deleted:
		s.items = slices.Insert(s.items, i, object)
	}
	if s.prune != nil {
		s.prune()
	}
	return old
}

func newPodStore() *store {
	s, interner := &store{binary: true}, &scheduling.PodInterner{}
	s.reduce = func(text []byte) (item, string, error) {
		var pod corev1.Pod
		if err := pod.Unmarshal(text); err != nil {
			return item{}, "", err
		}
		return item{pod: interner.PodInfo(&pod)}, pod.ResourceVersion, nil
	}
	s.prune = func() {
		interner.Prune(func(yield func(*scheduling.PodInfo) bool) {
			for _, item := range s.items {
				if !yield(item.pod) {
					return
				}
			}
		})
	}
	return s
}

// A builtIn is an object of one of Kubernetes' own types.
type builtIn interface {
	metav1.Object
	message
	Marshal() ([]byte, error)
}

func newStore[T any]() *store {
	_, binary := any(new(T)).(builtIn)
	return &store{binary: binary, reduce: func(text []byte) (_ item, version string, err error) {
		var object metav1.Object
		if typed, ok := any(new(T)).(builtIn); ok {
			if object, err = typed, typed.Unmarshal(text); err == nil {
				dropUnread(typed)
				version = typed.GetResourceVersion()
				typed.SetResourceVersion("")
				text, err = typed.Marshal()
			}
		} else {
			custom := &unstructured.Unstructured{}
			if object, err = custom, json.Unmarshal(text, &custom.Object); err == nil {
				dropUnread(custom)
				version = custom.GetResourceVersion()
				text, err = json.Marshal(custom.Object)
			}
		}
		kept := &encoded{object.GetNamespace(), object.GetName(), version, object.GetGeneration(), text}
		return item{encoded: kept}, version, err
	}}
}

// dropUnread takes out what no job reads, where that is large or changes all the time.
func dropUnread(object metav1.Object) {
	object.SetManagedFields(nil)
	switch o := object.(type) {
	case *corev1.Node:
		ready := slices.DeleteFunc(o.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type != corev1.NodeReady
		})
		for i := range ready {
			ready[i].LastHeartbeatTime = metav1.Time{}
		}
		system := corev1.NodeSystemInfo{OperatingSystem: o.Status.NodeInfo.OperatingSystem}
		o.Status = corev1.NodeStatus{
			Capacity: o.Status.Capacity, Allocatable: o.Status.Allocatable, Conditions: ready, NodeInfo: system,
		}
	case *appsv1.ReplicaSet:
		o.Spec.Template.Spec = corev1.PodSpec{}
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
	case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet, *corev1.Service:
		delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
}

// eachCached decodes each object afresh, so that visit may keep or change it.
func eachCached[T any](ctx context.Context, view *View, query Query, visit func(*T)) error {
	items, err := view.read(ctx, streamKey{query, reflect.TypeFor[T]()}, newStore[T])
	for i := 0; i < len(items) && err == nil; i++ {
		object := new(T)
		if typed, ok := any(object).(builtIn); ok {
			err = typed.Unmarshal(items[i].text)
			typed.SetResourceVersion(items[i].version)
		} else {
			err = json.Unmarshal(items[i].text, object)
		}
		if err == nil {
			visit(object)
		}
	}
	return err
}
