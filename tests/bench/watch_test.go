package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/process"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const cron = testcluster.Release + "-cron"

var minutes = flag.Int("minutes", 10, "how long BenchmarkWatch compares watch mode with the CronJob")

// A watchBench is the large cluster, with a policy that falls back. So placement reads all that it can.
type watchBench struct {
	workbench
	*testcluster.Cluster
}

// firstBase is that of the first group below.
const firstBase = 1000

const fallingSplit = `{apiVersion: evenkeel.io/v1alpha1, kind: PodSplit, metadata: {namespace: %s, name: split},
  spec: {podSelector: {}, fallbackAfter: %s, groups: [
  {name: none, base: 1000, nodeSelector: {matchLabels: {spot: none}}},
  {name: on-demand, weight: 1, nodeSelector: {matchLabels: {spot: "false"}}}]}}`

// A watcher is the process of watch mode.
type watcher struct {
	*process.Process
	log string
}

// startWatch installs watch mode, runs its pod, and waits for each job's first run.
func (w watchBench) startWatch(values ...string) watcher {
	check(w.Deploy(w.Context(), append(values, "--set", "cron.watch=true,jobs.placement.allowEvictions=true",
		"--set", "jobs.placement.schedule=* * * * *,jobs.placement.maxChanges=5000")...))
	d := must(w.Client.AppsV1().Deployments(testcluster.Namespace).Get(w.Context(), cron, metav1.GetOptions{}))
	address, log := freeAddress(w.Context()), filepath.Join(w.TempDir(), "log")
	cmd := w.command(w.Cluster, d.Spec.Template.Spec, "EVENKEEL_HEALTH_ADDR="+address)
	return watcher{w.startLogged(cmd, log, "http://"+address+"/readyz"), log}
}

// awaitRuns waits until placement and nodepools, which read the pods, have each made so many more runs that went well.
func (w watchBench) awaitRuns(p watcher, more int) {
	count := func(job string) (n int) {
		for line := range strings.Lines(process.Tail(p.log, 1<<20)) {
			if strings.Contains(line, `"run ended","job":"`+job) && !strings.Contains(line, `"failed"`) {
				n++
			}
		}
		return n
	}
	placement, nodepools := count("placement")+more, count("nodepools")+more
	for count("placement") < placement || count("nodepools") < nodepools {
		select {
		case <-p.Done():
			w.Fatal(process.Tail(p.log, 20))
		case <-time.After(time.Second):
		}
	}
}

// changePods has ten pods a second report that a container has restarted, until the result is called.
func (w watchBench) changePods() (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for now := range time.Tick(100 * time.Millisecond) {
			app := random.IntN(large.apps)
			name := fmt.Sprintf("%s-%05d", newPod(app).OwnerReferences[0].Name, random.IntN(podsPerApp))
			patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "lastTransitionTime": %q}]}}`,
				now.Format(time.RFC3339))
			_, err := w.Client.CoreV1().Pods(namespaceOf(app)).
				Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
			if ctx.Err() != nil {
				return
			}
			check(err)
		}
	})
	return func() { cancel(); running.Wait() }
}

// compareWithCronJob runs both side by side. The CronJob's runs are dry, so that they leave the Lease alone.
func (w watchBench) compareWithCronJob() {
	pod := podOf(w.Cluster, api.PlacementJob)
	pod.ServiceAccountName = cron
	p := w.startWatch()
	defer p.Stop(0)
	defer w.changePods()()
	start := usage{cpu: cpuSeconds(p.PID()), read: bytesRead(p.Process)}
	dryRun := func(settings ...string) usage {
		cmd := w.command(w.Cluster, pod, "EVENKEEL_PLACEMENT_DRY_RUN=true", "EVENKEEL_PLACEMENT_ALLOW_EVICTIONS=true")
		cmd.Env = append(cmd.Env, settings...)
		return w.timed(cmd)
	}
	var cronJob usage
	began := time.Now()
	for minute := range *minutes {
		used := dryRun()
		cronJob.cpu, cronJob.read = cronJob.cpu+used.cpu, cronJob.read+used.read
		time.Sleep(time.Until(began.Add(time.Duration(minute+1) * time.Minute)))
	}
	cpu, read := cpuSeconds(p.PID())-start.cpu, bytesRead(p.Process)-start.read
	title := fmt.Sprintf("Watch mode over %d minutes, against the CronJob: ", *minutes)
	atMost(title+"bytes read", float64(read)/float64(cronJob.read), 0.1,
		fmt.Sprintf("%d against %d MB, after %d MB to start", read/1e6, cronJob.read/1e6, start.read/1e6))
	atMost(title+"CPU", cpu/cronJob.cpu, 0.1,
		fmt.Sprintf("%.1f against %.1f s, after %.1f s to start", cpu, cronJob.cpu, start.cpu))

	// The API server compresses lists and not watches, and these pods are so alike that they compress very well.
	plain := *minutes * dryRun("KUBECONFIG="+w.uncompressedKubeconfig()).read
	atMost(title+"bytes read, with no compression on either side", float64(read)/float64(plain), 0.1,
		fmt.Sprintf("%d against %d MB", read/1e6, plain/1e6))
}

func (w watchBench) uncompressedKubeconfig() string {
	file := must(clientcmd.LoadFromFile(must(w.KubeconfigOf(w.Context(), cron))))
	for _, cluster := range file.Clusters {
		cluster.DisableCompression = true
	}
	path := filepath.Join(w.TempDir(), "kubeconfig")
	check(clientcmd.WriteToFile(*file, path))
	return path
}

// fallBack stands in for the webhook, the ReplicaSet controller and the scheduler, which would not fit beside this
// API server. Each of their writes is made as they would make it.
func (w watchBench) fallBack(namespace string) float64 {
	ctx, pods := w.Context(), w.Client.CoreV1().Pods(namespace)
	create := func(group string, slot int) *corev1.Pod {
		pod := realisticPod(0)
		pod.Namespace, pod.Spec.ServiceAccountName, pod.OwnerReferences[0].UID = namespace, "", types.UID(namespace)
		pod.Annotations = map[string]string{
			api.PolicyAnnotation: "split", api.GroupAnnotation: group, api.SlotAnnotation: fmt.Sprint(slot),
			corev1.PodDeletionCost: fmt.Sprint(-slot), api.AddedAnnotation: `{"cost":true}`,
		}
		return must(pods.Create(ctx, pod, metav1.CreateOptions{}))
	}
	// The API server may drop a watch in a burst.
	deletions := must(watchtools.NewRetryWatcherWithContext(ctx,
		must(pods.List(ctx, metav1.ListOptions{})).ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch}))
	defer deletions.Stop()
	var successors sync.WaitGroup
	defer successors.Wait()
	go func() {
		var deleted int
		for change := range deletions.ResultChan() {
			if change.Type == "DELETED" {
				slot := firstBase + deleted
				deleted++
				successors.Go(func() {
					binding := &corev1.Binding{Target: corev1.ObjectReference{Name: "node-0"}}
					binding.Name = create("on-demand", slot).Name
					check(pods.Bind(ctx, binding, metav1.CreateOptions{}))
				})
			}
		}
	}()
	return fallbackDelay(ctx, w.Cluster, namespace, func() {
		for slot := range fallingPods {
			pod := create("none", slot)
			pod.Status.Conditions = []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
				LastTransitionTime: metav1.Now(),
			}}
			must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
		}
	})
}

// BenchmarkWatch measures watch mode in the large cluster.
func BenchmarkWatch(b *testing.B) {
	w := watchBench{newWorkbench(b), seededCluster(large)}
	namespaces := []string{"falling-1", "falling-2", "falling-3"}
	for _, namespace := range namespaces {
		must(w.Kubectl(b.Context(), "", "create", "namespace", namespace))
		must(w.Kubectl(b.Context(), "", "create", "serviceaccount", "default", "--namespace", namespace))
		check(w.Create(b.Context(), podsplit.Resource, fmt.Sprintf(fallingSplit, namespace, fallbackAfter)))
		defer func() { // so that other benchmarks find the cluster as it was seeded
			now, all := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}
			check(errors.Join(w.Client.CoreV1().Pods(namespace).DeleteCollection(b.Context(), now, all),
				w.Dynamic.Resource(podsplit.Resource).Namespace(namespace).DeleteCollection(b.Context(), now, all)))
		}()
	}
	for b.Loop() {
		w.compareWithCronJob()

		p := w.startWatch(allJobs...)
		stop := w.changePods()
		var delays []float64
		for _, namespace := range namespaces {
			delays = append(delays, w.fallBack(namespace))
		}
		stop()
		recordDelay("Fallback of 200 pods among 150,000, p99", delays, 5)

		// A new API server has no history to go on from, if anything was written since the watches' last events.
		check(p.Signal(syscall.SIGSTOP))
		must(w.Kubectl(b.Context(), "", "annotate", "namespace", namespaces[0], "--overwrite", "restarted=true"))
		check(w.RestartAPIServer(b.Context()))
		read := bytesRead(p.Process)
		check(p.Signal(syscall.SIGCONT))
		w.awaitRuns(p, 2)
		memoryAtMost("Watch mode with all jobs, peak memory", peakMemory(p.Process), 256,
			fmt.Sprintf("with %d MB listed again", (bytesRead(p.Process)-read)/1e6))
		p.Stop(0)
		check(w.Deploy(b.Context(), allJobs...))
	}
}
