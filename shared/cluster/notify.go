package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Notify signals every change to one object until the context ends, and never blocks on the channel.
// Selecting the object by name is what resourceNames allows.
func Notify(ctx context.Context, changed chan<- struct{}, client cache.Getter, resource, namespace, name string, kind runtime.Object) {
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, fields.OneTermEqualSelector(metav1.ObjectNameField, name)),
		ObjectType:    kind,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: signal, UpdateFunc: func(_, now any) { signal(now) }, DeleteFunc: signal},
	})
	informer.RunWithContext(ctx)
}
