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
	// Root is the repository, Programs the folder of kubectl and helm, and Binary the evenkeel binary.
	Root, Programs, Binary string
	// ProgramEnv has further variables for the control plane's programs, kubectl and helm.
	ProgramEnv []string
	// WorkDir is where kubectl and helm run. If it is empty, they run in the current folder.
	WorkDir string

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
	audit       audit
	// undo holds the functions that Stop calls, last first.
	undo []func()
}

// LessCPU is a ProgramEnv for where cores are scarce and memory is not.
var LessCPU = []string{
	"GOGC=300", "GODEBUG=madvdontneed=0",
	// The cores are busy anyway, so more threads would only add context switches.
	"GOMAXPROCS=1",
	"ETCD_BACKEND_BATCH_INTERVAL=2s",
}

// Start returns a cluster with no nodes. The context bounds only the start.
func Start(ctx context.Context, say programs.Say, programEnv ...string) (*Cluster, error) {
	c, err := Prepare(ctx, say)
	if err != nil {
		return nil, err
	}
	c.ProgramEnv = programEnv
	say("starting etcd, the API server, the controller manager and the scheduler from %s", c.Programs)
	return c.stopOnError(c.start(ctx))
}

// Prepare finds the programs and builds the binary, but starts nothing. The result serves for StartAnother, and
// for commands that need no control plane, such as helm template. Stop removes its files.
func Prepare(ctx context.Context, say programs.Say) (*Cluster, error) {
	c, err := newCluster()
	if err != nil {
		return nil, err
	}
	if c.Root, err = programs.Root(ctx); err != nil {
		return c.stopOnError(err)
	}
	if c.Programs, err = programs.Find(ctx, say); err != nil {
		return c.stopOnError(err)
	}
	say("building evenkeel")
	build := exec.CommandContext(ctx, "go", "build", "-C", c.Root, "-ldflags=-s -w", "-o", c.Binary, "./cmd/evenkeel")
	_, err = process.Output(build)
	return c.stopOnError(err)
}

// StartAnother is Start with the programs, the binary and the ProgramEnv of c, which saves building them again.
func (c *Cluster) StartAnother(ctx context.Context) (*Cluster, error) {
	other, err := newCluster()
	if err != nil {
		return nil, err
	}
	other.Root, other.Programs, other.ProgramEnv = c.Root, c.Programs, c.ProgramEnv
	// A name of its own lets a test put another binary there.
	if err := os.Link(c.Binary, other.Binary); err != nil {
		return other.stopOnError(err)
	}
	return other.stopOnError(other.start(ctx))
}

func newCluster() (*Cluster, error) {
	dir, err := os.MkdirTemp("", "evenkeel-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, components: map[string]component{}, backends: backends{cuts: map[types.UID]chan struct{}{}}}
	c.Binary = c.path("evenkeel")
	c.atStop(func() { _ = os.RemoveAll(dir) })
	return c, nil
}

func (c *Cluster) stopOnError(err error) (*Cluster, error) {
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.network, err = reserveNetwork(ctx); err != nil {
		return err
	}
	c.atStop(c.network.release)
	if c.api, err = c.startControlPlane(ctx); err != nil {
		return err
	}
	return c.startNodeSide(ctx, c.api)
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
	lagging, err := startProxy(ctx, c.network.anyPort(), &c.lag, func() (backend, error) {
		return backend{address: intercepted}, nil
	})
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

// GoDirect has later pods reach the API server without the lag and the interceptor, whose work would count in a
// benchmark.
func (c *Cluster) GoDirect() { c.direct.Store(true) }

// Logs returns the last lines of every real pod's log, and the API server's lines on failed webhook calls.
func (c *Cluster) Logs(lines int) string {
	paths, _ := filepath.Glob(c.path("pods/*/log")) // fails only on a bad pattern
	var text strings.Builder
	for _, path := range paths {
		fmt.Fprintf(&text, "--- %s\n%s\n", filepath.Base(filepath.Dir(path)), process.Tail(path, lines))
	}
	lost := c.LostCalls()
	fmt.Fprintf(&text, "--- calls that the API server lost\n%s", strings.Join(lost[max(0, len(lost)-lines):], ""))
	return text.String()
}

// LostCalls returns the API server's latest lines on failed webhook calls.
func (c *Cluster) LostCalls() (lost []string) {
	for line := range strings.Lines(process.Tail(c.path(programs.APIServer+".log"), 5000)) {
		if strings.Contains(line, "Failed calling webhook") {
			lost = append(lost, line)
		}
	}
	return lost
}

func (c *Cluster) atStop(undo func())      { c.undo = append(c.undo, undo) }
func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }
