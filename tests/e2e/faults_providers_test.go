package e2e

import (
	"fmt"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/clusterapi"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/rancher"
)

const (
	prodCluster = "/apis/provisioning.cattle.io/v1/namespaces/" + rancher.Namespace + "/clusters/" +
		rancher.ClusterName
	poolEntries = "/spec/rkeConfig/machinePools/"
)

// A poolSize is how a pool starts. Its maximum is 5.
type poolSize struct{ size, least int }

// providerPools are pools a and b, with what differs from one provider to the other.
type providerPools struct {
	poolEnv
	remote *remoteRancher
	// capiNamespace has the Machines.
	capiNamespace string
	// recordedOn returns the path of the object that has our record of a pool.
	recordedOn func(pool string) string
	setSize    func(p providerPools, pool string, size int)
	// pause keeps the provider from acting on a size, or lets it go on.
	pause func(p providerPools, paused bool)
	// sizeKind is the kind of write that sizes a pool, and sizeEdit a change that it must not overwrite.
	sizeKind string
	sizeEdit objectEdit
}

type startPools func(e env, a, b poolSize) providerPools

func capiPath(namespace, resource, name string) string {
	return fmt.Sprintf("/apis/cluster.x-k8s.io/v1beta2/namespaces/%s/%s/%s", namespace, resource, name)
}

// rancherPools are in the job's own cluster if remote is nil.
func rancherPools(remote *remoteRancher) startPools {
	return func(e env, a, b poolSize) providerPools {
		management := e
		if remote != nil {
			management.Cluster = remote.management.Cluster
		}
		return providerPools{
			poolEnv: startRancher(e, management, rancherCRDs(e.t), "v1beta2",
				rancher.Pool("a", a.size, a.least, 5), rancher.Pool("b", b.size, b.least, 5)),
			remote: remote, capiNamespace: rancher.Namespace,
			recordedOn: func(string) string { return prodCluster },
			setSize: func(p providerPools, pool string, size int) {
				entry := map[string]string{"a": "0", "b": "1"}[pool]
				p.management.applyTo(prodCluster, setField(poolEntries+entry+"/quantity", fmt.Sprint(size)))
			},
			pause:    func(p providerPools, paused bool) { p.rancher.Pause(paused) },
			sizeKind: "patch clusters",
			sizeEdit: objectEdit{
				setField(poolEntries+"0/displayName", `"$"`) + ", " + setField(poolEntries+"1/displayName", `"$"`),
				true,
			},
		}
	}
}

func clusterAPIPools(e env, a, b poolSize) providerPools {
	// With no mark, the node that has the database would go.
	first := clusterapi.Autoscaled("a", a.size, a.least, 5, nil)
	first.DeletionOrder = "Oldest"
	capi := startClusterAPI(e, e, metav1.NamespaceDefault, first, clusterapi.Autoscaled("b", b.size, b.least, 5, nil))
	deployment := func(pool string) string { return capiPath(metav1.NamespaceDefault, "machinedeployments", pool) }
	// The job waits until a size has been observed, which frozen controllers never do.
	observe := func(p providerPools, pool string) {
		p.mergeInto(deployment(pool)+"/status",
			fmt.Sprintf(`{"status": {"observedGeneration": %d}}`, p.metadataAt(deployment(pool)).Generation))
	}
	return providerPools{
		poolEnv:       poolEnv{env: e, management: e, provider: capi, namespace: e.newNamespace()},
		capiNamespace: metav1.NamespaceDefault,
		recordedOn:    deployment,
		setSize: func(p providerPools, pool string, size int) {
			p.applyTo(deployment(pool), setField("/spec/replicas", fmt.Sprint(size)))
			observe(p, pool)
		},
		pause: func(p providerPools, paused bool) {
			if p.must(capi.Pause(paused)); paused {
				observe(p, "a")
				observe(p, "b")
			}
		},
		sizeKind: "patch machinedeployments",
		sizeEdit: objectEdit{newLabel, false},
	}
}

func (p providerPools) in(e env) providerPools {
	p.env, p.management.t = e, e.t
	return p
}

// reset sets a pool's size and our record of it, which may be nil.
func (p providerPools) reset(pool string, size int, record *api.PoolRecord) {
	var text *string
	if record != nil {
		text = new(asJSON(record))
	}
	p.management.mergeInto(p.recordedOn(pool),
		fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, api.PoolRecordAnnotation(pool), asJSON(text)))
	p.setSize(p, pool, size)
}

// beyondCI is slow, for a test that `task faults` runs too.
func beyondCI(t *testing.T) {
	t.Helper()
	if os.Getenv("EVENKEEL_TEST_FAULTS") == "" {
		slow(t)
	}
	runFirst(t)
}

func TestFaultsBetweenNodePoolsAndARemoteRancher(t *testing.T) {
	beyondCI(t)
	e, remote := spare(t), serveRancher(brandNew(t))
	e.install(remoteRancherJob()...)
	remote.storeSecret(e)
	e.injectFaults(poolScenarios(rancherPools(remote)))
}

func TestFaultsBetweenNodePoolsAndClusterAPI(t *testing.T) {
	beyondCI(t)
	installed(t, capiJob()...).injectFaults(poolScenarios(clusterAPIPools))
}
