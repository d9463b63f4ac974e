// Package testcluster runs a real etcd, API server, controller manager and scheduler on loopback,
// with simulated nodes, and installs the chart into it. The tests and the demo share it.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/kubelet"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/process"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/programs"
)

// A Cluster is a running control plane. Its clients have all rights.
type Cluster struct {
	// Kubeconfig is the path of the administrator's file.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	Kubelet    *kubelet.Kubelet
	// Root is the repository, Programs the folder of kubectl and helm, and Binary our own.
	Root, Programs, Binary string

	dir       string
	etcd      string
	api       access
	stopNodes func()
	network   network
	// lag delays everything that the API server sends to real pods.
	lag         atomic.Int64
	direct      atomic.Bool
	interceptor atomic.Pointer[Interceptor]
	components  map[string]component
	backends    backends
	// undo runs in reverse at Stop.
	undo []func()
}

// Start returns a cluster with no nodes. The context bounds only the start.
func Start(ctx context.Context, say programs.Say) (_ *Cluster, err error) {
	c := &Cluster{components: map[string]component{}, backends: backends{cuts: map[types.UID]chan struct{}{}}}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	if c.Root, err = programs.Root(ctx); err != nil {
		return nil, err
	}
	if c.Programs, err = programs.Find(ctx, say); err != nil {
		return nil, err
	}
	if c.dir, err = os.MkdirTemp("", "evenkeel-cluster-"); err != nil {
		return nil, err
	}
	c.atStop(func() { _ = os.RemoveAll(c.dir) })

	say("building evenkeel")
	c.Binary = c.path("evenkeel")
	if _, err := process.Output(exec.CommandContext(ctx, "go", "build", "-C", c.Root, "-ldflags=-s -w", "-o", c.Binary, "./cmd/evenkeel")); err != nil {
		return nil, err
	}

	say("starting etcd, the API server, the controller manager and the scheduler from %s", c.Programs)
	if c.network, err = claimNetwork(ctx); err != nil {
		return nil, err
	}
	c.atStop(c.network.release)
	if c.api, err = c.startControlPlane(ctx); err != nil {
		return nil, err
	}
	return c, c.startNodeSide(ctx, c.api)
}

// startNodeSide starts what nodes would run: the kubelet and kube-proxy.
func (c *Cluster) startNodeSide(starting context.Context, api access) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(starting))
	var running sync.WaitGroup
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	c.stopNodes = func() {
		cancel()
		running.Wait()
		factory.Shutdown()
	}
	c.atStop(c.stopNodes)

	// Real pods reach the API server through the lag, and then the interceptor.
	intercepted, err := c.startInterceptor(ctx, api)
	if err != nil {
		return err
	}
	lagging, err := startProxy(ctx, c.network.anyPort(), &c.lag, func() (backend, error) { return backend{address: intercepted}, nil })
	if err != nil {
		return err
	}
	api.address = lagging
	c.Kubelet, err = kubelet.New(kubelet.Config{
		Client:    c.Client,
		Binary:    c.Binary,
		Dir:       c.path("pods"),
		Addresses: c.network.podAddresses(),
		WriteKubeconfig: func(path, token string) error {
			if c.direct.Load() {
				return c.api.writeKubeconfig(path, token)
			}
			return api.writeKubeconfig(path, token)
		},
	}, factory.Core().V1().Pods())
	if err := errors.Join(err, c.proxyServices(ctx, factory.Core().V1())); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(starting.Done())
	running.Go(func() { c.Kubelet.Run(ctx) })
	return starting.Err()
}

// Stop ends every process and removes the cluster's files.
func (c *Cluster) Stop() {
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
	c.undo = nil
}

// SetLag makes Evenkeel's pods hear from the API server that much later, watches included.
func (c *Cluster) SetLag(lag time.Duration) { c.lag.Store(int64(lag)) }

// GoDirect has later pods reach the API server without the lag and the interceptor, whose work would count in a benchmark.
func (c *Cluster) GoDirect() { c.direct.Store(true) }

// Logs returns the last lines of every real pod's log, and the API server's on webhooks.
func (c *Cluster) Logs(lines int) string {
	paths, _ := filepath.Glob(c.path("pods/*/log")) // fails only on a bad pattern
	var text strings.Builder
	for _, path := range paths {
		fmt.Fprintf(&text, "--- %s\n%s\n", filepath.Base(filepath.Dir(path)), process.Tail(path, lines))
	}
	var lost []string
	for line := range strings.Lines(process.Tail(c.path(programs.APIServer+".log"), 5000)) {
		if strings.Contains(line, "Failed calling webhook") {
			lost = append(lost, line)
		}
	}
	fmt.Fprintf(&text, "--- calls that the API server lost\n%s", strings.Join(lost[max(0, len(lost)-lines):], ""))
	return text.String()
}

func (c *Cluster) atStop(undo func())      { c.undo = append(c.undo, undo) }
func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }
