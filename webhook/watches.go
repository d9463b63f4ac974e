package webhook

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/placementpolicy"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type clients struct {
	typed    kubernetes.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
}

func newClients(cluster *rest.Config) (c clients, err error) {
	protobuf := rest.CopyConfig(cluster)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	if c.typed, err = kubernetes.NewForConfig(protobuf); err != nil {
		return c, err
	}
	if c.dynamic, err = dynamic.NewForConfig(cluster); err != nil {
		return c, err
	}
	c.metadata, err = metadata.NewForConfig(cluster)
	return c, err
}

// feeds are all the watches of the ledger.
type feeds []*feed

func newFeeds(c clients, settings config.Webhook, b *books) feeds {
	core, apps := c.typed.CoreV1(), c.typed.AppsV1()
	balancer := settings.Balancer()
	nodeFact := func(node *metav1.PartialObjectMetadata) scheduling.Fact { return balancer.NodeFact(node) }
	all := feeds{
		newFeed(b, scheduling.Nodes, "", c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")), nodeFact),
		newFeed(b, scheduling.Volumes, "", core.PersistentVolumes(), scheduling.VolumeFact),
	}
	if settings.ProbePort != 0 {
		health := newFeed(b, scheduling.Results, "", core.ConfigMaps(string(settings.Namespace)), scheduling.HealthFact)
		health.fields = metav1.ObjectNameField + "=" + api.JobObjectName(api.LBJob)
		all = append(all, health)
	}

	namespaces := settings.WatchNamespaces
	if len(namespaces) == 0 {
		namespaces = config.Names{metav1.NamespaceAll}
	}
	for _, name := range namespaces {
		ns := string(name)
		pods := newFeed(b, scheduling.Pods, ns, core.Pods(ns), scheduling.PodFact)
		// Finished pods count for nothing, and clusters that run Jobs keep a great many.
		pods.fields = fmt.Sprintf("status.phase!=%s,status.phase!=%s", corev1.PodSucceeded, corev1.PodFailed)

		policies := newFeed(b, scheduling.Policies, ns,
			c.dynamic.Resource(placementpolicy.Resource).Namespace(ns), scheduling.PlacementPolicyFact)
		policies.optional = true

		all = append(all, pods, policies,
			newFeed(b, scheduling.ReplicaSets, ns, apps.ReplicaSets(ns), scheduling.ReplicaSetFact),
			newFeed(b, scheduling.StatefulSets, ns, apps.StatefulSets(ns), scheduling.StatefulSetFact),
			newFeed(b, scheduling.Claims, ns, core.PersistentVolumeClaims(ns), scheduling.ClaimFact),
		)
	}
	return all
}

// synced names a feed that has yet to deliver its first full list.
func (all feeds) synced() error {
	for _, f := range all {
		if !f.synced.Load() {
			return fmt.Errorf("still reading %s", f.name())
		}
	}
	return nil
}
