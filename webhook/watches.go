package webhook

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/placementpolicy"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type clients struct {
	typed   kubernetes.Interface
	pods    typedcorev1.PodsGetter
	dynamic dynamic.Interface
}

func newClients(connection *rest.Config) (c clients, err error) {
	protobuf := rest.CopyConfig(connection)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	if c.typed, err = kubernetes.NewForConfig(protobuf); err != nil {
		return c, err
	}
	if c.pods, err = cluster.LeanPods(connection); err != nil {
		return c, err
	}
	c.dynamic, err = dynamic.NewForConfig(connection)
	return c, err
}

// feeds are all the watches of the ledger.
type feeds []*feed

func newFeeds(c clients, settings config.Webhook, b *books) feeds {
	core, apps := c.typed.CoreV1(), c.typed.AppsV1()
	all := feeds{
		newFeed(b, scheduling.Nodes, "", core.Nodes(), settings.Balancer().NodeFact),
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
		pods := newFeed(b, scheduling.Pods, ns, c.pods.Pods(ns), scheduling.PodFact)
		// Finished pods count for nothing, and clusters that run Jobs keep a great many.
		pods.fields = fmt.Sprintf("status.phase!=%s,status.phase!=%s", corev1.PodSucceeded, corev1.PodFailed)

		policies := newFeed(b, scheduling.Policies, ns,
			c.dynamic.Resource(placementpolicy.Resource).Namespace(ns), scheduling.PlacementPolicyFact)
		policies.optional = true

		splits := newFeed(b, scheduling.Splits, ns, c.dynamic.Resource(podsplit.Resource).Namespace(ns), scheduling.PodSplitFact)
		splits.optional = true

		all = append(all, pods, policies, splits,
			newFeed(b, scheduling.ReplicaSets, ns, apps.ReplicaSets(ns), scheduling.ReplicaSetFact),
			newFeed(b, scheduling.StatefulSets, ns, apps.StatefulSets(ns), scheduling.StatefulSetFact),
			newFeed(b, scheduling.Claims, ns, core.PersistentVolumeClaims(ns), scheduling.ClaimFact),
		)
	}
	return all
}

// started names a feed that has yet to deliver its first list. It does not wait for one listed
// namespace that is closed to us, as a deleted one is, since that would leave all others unserved.
func (all feeds) started() error {
	for _, f := range all {
		if !f.started.Load() && (f.namespace == "" || !f.refused()) {
			return fmt.Errorf("still reading %s", f.name())
		}
	}
	return nil
}

// current names a feed without which we cannot decide for a namespace.
func (all feeds) current(namespace string) error {
	for _, f := range all {
		switch {
		case f.namespace != "" && f.namespace != namespace, f.synced.Load():
		case f.refused():
			return fmt.Errorf("no right to list and watch %s", f.name())
		default:
			return fmt.Errorf("still reading %s", f.name())
		}
	}
	return nil
}

func (all feeds) failing() (n int) {
	for _, f := range all {
		if f.failingSince.Load() != nil {
			n++
		}
	}
	return n
}

// behindAfter is how long a watch may fail, or take to list again, before a replica whose watches work had better lead.
const behindAfter = 2 * time.Second

// behind leaves out a right that is refused, as it is to every replica.
func (all feeds) behind() bool {
	return slices.ContainsFunc(all, func(f *feed) bool {
		since := f.stalledSince()
		return since != nil && !f.refused() && time.Since(*since) > behindAfter
	})
}

// blind reports that admitted objects cannot show for now, so their not showing says nothing.
func (all feeds) blind() bool {
	return slices.ContainsFunc(all, func(f *feed) bool { return f.endsReservations() && f.synced.Load() && f.stalledSince() != nil })
}

func (f *feed) endsReservations() bool {
	return f.kind == scheduling.Pods || f.kind == scheduling.Nodes
}

func (all feeds) versions() map[string]string {
	versions := map[string]string{}
	for _, f := range all {
		if f.endsReservations() {
			versions[f.name()] = ptr.Deref(f.version.Load(), "")
		}
	}
	return versions
}

// reached reports that no feed is known to be short of another replica's.
func (all feeds) reached(versions map[string]string) bool {
	return !slices.ContainsFunc(all, func(f *feed) bool {
		order, err := resourceversion.CompareResourceVersion(ptr.Deref(f.version.Load(), ""), versions[f.name()])
		return err == nil && order < 0
	})
}
