// Package e2e tests Evenkeel as users run it: installed from the chart, on a real control plane.
// The tests run one at a time, and share two clusters.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/tests/arbitrary"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// patient keeps a count from depending on how fast this machine is.
const patient = "webhook.timeoutSeconds=10"

var started []*testcluster.Cluster

func TestMain(m *testing.M) {
	arbitrary.Seed()
	flag.Parse()
	m.Run()
	for _, cluster := range started {
		cluster.Stop()
	}
}

// say goes to the terminal if there is one, since go test holds output back until a package ends.
func say(format string, args ...any) {
	out := os.Stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	fmt.Fprintf(out, "e2e: "+format+"\n", args...)
}

// startCluster gives the spot nodes the label that Azure's examples select, too.
func startCluster() (*testcluster.Cluster, error) {
	ctx := context.Background()
	cluster, err := testcluster.Start(ctx, say)
	if err != nil {
		return nil, err
	}
	started = append(started, cluster)
	if err := cluster.AddNodes(ctx, testcluster.OnDemand, 10, nil); err != nil {
		return nil, err
	}
	return cluster, cluster.AddNodes(ctx, testcluster.Spot, 10, map[string]string{"node": "want"})
}

var (
	sharedCluster = sync.OnceValues(func() (*testcluster.Cluster, error) {
		cluster, err := startCluster()
		if err != nil {
			return nil, err
		}
		return cluster, cluster.Install(context.Background(), "--set", patient)
	})
	spareCluster = sync.OnceValues(startCluster)
)

// An env is one test's handle on a cluster. Its methods fail the test on any error.
type env struct {
	*testcluster.Cluster
	t *testing.T
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests that need a control plane")
	}
}

func open(t *testing.T, cluster func() (*testcluster.Cluster, error)) env {
	t.Helper()
	skipIfShort(t)
	c, err := cluster()
	if err != nil {
		t.Fatalf("no test cluster: %v", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs(30))
		}
	})
	return env{c, t}
}

// shared has the chart installed with its defaults. Tests leave the release alone.
func shared(t *testing.T) env { return open(t, sharedCluster) }

// spare has nothing installed, and is cleared again after the test.
func spare(t *testing.T) env {
	e := open(t, spareCluster)
	t.Cleanup(func() {
		e.helm("uninstall", testcluster.Release, "--ignore-not-found")
		e.kubectl("delete", "crd", "--all")
		e.must(e.AwaitPods(e.ctx(), testcluster.Namespace, "", 0))
	})
	return e
}

// ctx does not end with the test, so that clean-ups can use it.
func (e env) ctx() context.Context { return context.WithoutCancel(e.t.Context()) }

func (e env) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e env) eventually(what string, check func() error) {
	e.t.Helper()
	e.must(testcluster.Eventually(e.ctx(), what, check))
}

func (e env) kubectl(args ...string) string {
	e.t.Helper()
	out, err := e.Kubectl(e.ctx(), "", args...)
	e.must(err)
	return out
}

func (e env) helm(args ...string) string {
	e.t.Helper()
	out, err := e.Helm(e.ctx(), args...)
	e.must(err)
	return out
}

// install shortens the shutdown delay, which most tests would only sit out, and runs one replica unless told otherwise.
func (e env) install(args ...string) {
	e.t.Helper()
	e.must(e.Install(e.ctx(), append([]string{"--set", "webhook.shutdownDelaySeconds=0,webhook.replicas=1," + patient}, args...)...))
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
