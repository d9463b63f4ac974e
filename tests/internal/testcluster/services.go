package testcluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/kubelet"
)

// proxyServices stands in for kube-proxy: it listens on each Service's cluster IP, and forwards
// each connection to one of its ready pods.
func proxyServices(ctx context.Context, core coreinformers.Interface) error {
	pods, services := core.Pods().Lister(), core.Services().Lister()
	// Listeners stay for good and look their Service up on each connection, as addresses are reused.
	listening := map[string]bool{}
	listen := func(object any) {
		service, ok := object.(*corev1.Service)
		if !ok || len(service.Spec.Selector) == 0 || service.Spec.ClusterIP == corev1.ClusterIPNone {
			return
		}
		for _, port := range service.Spec.Ports {
			address := serviceAddress(service, port)
			if listening[address] {
				continue
			}
			_, err := startProxy(ctx, address, new(atomic.Int64), func() (string, error) { return pickBackend(services, pods, address) })
			if listening[address] = err == nil; err != nil {
				runtime.HandleErrorWithContext(ctx, err, "cannot proxy a Service", "service", service.Name)
			}
		}
	}
	_, err := core.Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    listen,
		UpdateFunc: func(_, object any) { listen(object) },
	})
	return err
}

func serviceAddress(service *corev1.Service, port corev1.ServicePort) string {
	return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port)))
}

func pickBackend(services corelisters.ServiceLister, pods corelisters.PodLister, address string) (string, error) {
	all, err := services.List(labels.Everything())
	if err != nil {
		return "", err
	}
	for _, service := range all {
		i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return serviceAddress(service, port) == address })
		if i < 0 {
			continue
		}
		selected, err := pods.Pods(service.Namespace).List(labels.SelectorFromSet(service.Spec.Selector))
		if err != nil {
			return "", err
		}
		selected = slices.DeleteFunc(selected, func(pod *corev1.Pod) bool { return !Ready(pod) || pod.Status.PodIP == "" })
		if len(selected) > 0 {
			return kubelet.Address(selected[rand.N(len(selected))], service.Spec.Ports[i].TargetPort), nil
		}
	}
	return "", errors.New("no ready pod")
}
