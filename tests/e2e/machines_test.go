package e2e

import (
	"context"
	"os"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/clusterapi"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/rancher"
)

// A poolEnv has a provider of pools, and a namespace for workloads.
type poolEnv struct {
	env
	// management is the cluster that has Rancher's objects. It may be the same one.
	management env
	// rancher is nil if the pools are Cluster API's own.
	rancher   *rancher.Rancher
	provider  poolProvider
	namespace string
}

// A poolProvider keeps the sizes of pools: Rancher, or Cluster API.
type poolProvider interface {
	Read(ctx context.Context, pool string) (size int, machines []clusterapi.Machine, err error)
	Await(ctx context.Context, pool string, size int) error
	Removed() []string
}

func rancherCRDs(t *testing.T) string {
	return upstream(t, "crds/rancher-clusters.yaml", rancher.CRDs) + "\n---\n" +
		upstream(t, "crds/capi-machines.yaml", "")
}

// withRancher returns a cluster with these pools, and with the nodepools job enabled.
func withRancher(t *testing.T, pools ...string) poolEnv {
	e := installed(t, nodePoolsJob()...)
	return startRancher(e, e, rancherCRDs(t), "v1beta2", pools...)
}

// startRancher runs Rancher over the stand-in for Cluster API, with these CRDs. The longer tasks ask for the real one,
// which prefers v1beta2.
func startRancher(e, management env, crds, version string, pools ...string) poolEnv {
	if os.Getenv("EVENKEEL_TEST_CLUSTER_API") != "" && version == "v1beta2" {
		return startRancherOverClusterAPI(e, management, pools...)
	}
	return startRancherOverStandIn(e, management, crds, version, pools...)
}

func startRancherOverStandIn(e, management env, crds, version string, pools ...string) poolEnv {
	r, err := rancher.Start(e.ctx(), management.Cluster, e.Cluster, crds, version, pools...)
	e.must(err)
	e.t.Cleanup(func() {
		r.Stop()
		e.must(e.Client.CoreV1().Nodes().DeleteCollection(e.ctx(), metav1.DeleteOptions{}, metav1.ListOptions{
			LabelSelector: rancher.PoolLabel,
		}))
		management.kubectl("delete", "crd", "clusters.provisioning.cattle.io", "machines.cluster.x-k8s.io")
	})
	return poolEnv{e, management, r, r, e.newNamespace()}
}

func startRancherOverClusterAPI(e, management env, pools ...string) poolEnv {
	machines := startClusterAPI(e, management, rancher.Namespace)
	r, err := rancher.StartOver(e.ctx(), machines, management.Cluster, e.Cluster,
		upstream(e.t, "crds/rancher-clusters.yaml", rancher.ClusterCRD), pools...)
	e.must(err)
	e.t.Cleanup(func() {
		r.Stop()
		management.kubectl("delete", "crd", "clusters.provisioning.cattle.io")
	})
	return poolEnv{e, management, r, r, e.newNamespace()}
}

// startClusterAPI runs Cluster API's own controllers in the management cluster, with nodes that join e.
func startClusterAPI(e, management env, namespace string, pools ...clusterapi.Pool) *clusterapi.ClusterAPI {
	c, err := clusterapi.Start(e.ctx(), say, management.Cluster, e.Cluster, namespace)
	e.t.Cleanup(func() {
		if e.t.Failed() {
			e.t.Log(c.Logs(10))
		}
		e.must(c.Stop(e.ctx()))
	})
	e.must(err)
	for _, pool := range pools {
		e.must(c.Apply(e.ctx(), pool))
	}
	return c
}

func (e env) newNamespace() string {
	namespace := "pools-" + rand.String(6)
	e.must(e.CreateNamespace(e.ctx(), namespace, nil))
	return namespace
}

// Cluster API names Machines at random, so a poolEnv reports them by their aliases.
func (e poolEnv) withAliases(result report.Job) report.Job {
	return decoded[report.Job](e.env, e.rancher.WithAliases(asJSON(result)))
}

func (e poolEnv) run(job string, exitCode int) report.Job {
	e.t.Helper()
	return e.withAliases(e.env.run(job, exitCode))
}

func (e poolEnv) byHand(environ []string, args ...string) (report.Job, int) {
	e.t.Helper()
	result, code := e.env.byHand(environ, args...)
	return e.withAliases(result), code
}

func (e poolEnv) succeedByHand(environ []string, args ...string) report.Job {
	e.t.Helper()
	return e.withAliases(e.env.succeedByHand(environ, args...))
}

// machineName undoes an alias.
func (e poolEnv) machineName(pool, alias string) string {
	_, machines, err := e.provider.Read(e.ctx(), pool)
	e.must(err)
	return machines[slices.IndexFunc(machines, func(m clusterapi.Machine) bool { return m.Alias == alias })].Name
}
