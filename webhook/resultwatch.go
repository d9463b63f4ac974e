package webhook

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A resultWatch follows one job's ConfigMap, as the store of a reflector. It is no feed, and shares
// no state with those, so that admission and readiness cannot come to depend on it.
type resultWatch struct {
	job string
	// stored is nil until the first list.
	stored atomic.Pointer[storedResult]
	// failing describes the latest call.
	failing atomic.Bool
}

// newResultWatches makes one for each job, since a right limited by name allows no wider watch.
func newResultWatches() (all []*resultWatch) {
	for _, job := range api.JobNames() {
		all = append(all, &resultWatch{job: job})
	}
	return all
}

func (w *resultWatch) run(ctx context.Context, client resourceClient[*corev1.ConfigMapList]) {
	byName := metav1.ObjectNameField + "=" + api.JobObjectName(w.job)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = byName
			list, err := client.List(ctx, options)
			w.failing.Store(err != nil)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = byName
			events, err := client.Watch(ctx, options)
			w.failing.Store(err != nil)
			return events, err
		},
	}
	cache.NewReflectorWithOptions(source, &corev1.ConfigMap{}, w, cache.ReflectorOptions{
		Name:    "the result of " + w.job,
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: 30 * time.Second},
	}).RunWithContext(ctx)
}

func (w *resultWatch) Add(object any) error {
	configMap, ok := object.(*corev1.ConfigMap)
	if !ok {
		return fmt.Errorf("a %T is not a ConfigMap", object)
	}
	w.stored.Store(readResult(w.job, configMap))
	return nil
}

func (w *resultWatch) Update(object any) error { return w.Add(object) }
func (w *resultWatch) Resync() error           { return nil }

func (w *resultWatch) Delete(any) error {
	w.stored.Store(&storedResult{})
	return nil
}

func (w *resultWatch) Replace(objects []any, _ string) error {
	if len(objects) == 0 {
		return w.Delete(nil)
	}
	return w.Add(objects[0])
}
