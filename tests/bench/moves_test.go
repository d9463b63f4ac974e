package bench

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const (
	fallbackAfter           = 10 * time.Second
	fallingPods, movingPods = 200, 100
)

// followPods calls done with all of a namespace's pods after each change to one, until it returns true.
// The action comes once the watch is set.
func followPods(
	ctx context.Context, c *testcluster.Cluster, namespace string, action func(),
	done func(changed *corev1.Pod, all map[types.UID]*corev1.Pod) bool,
) {
	client, all := c.Client.CoreV1().Pods(namespace), map[types.UID]*corev1.Pod{}
	list := must(client.List(ctx, metav1.ListOptions{}))
	for i := range list.Items {
		all[list.Items[i].UID] = &list.Items[i]
	}
	var acting sync.WaitGroup
	defer acting.Wait()
	acting.Go(action)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	changes := &cache.ListWatch{WatchFuncWithContext: client.Watch}
	must(watchtools.Until(ctx, list.ResourceVersion, changes, func(change watch.Event) (bool, error) {
		pod, _ := change.Object.(*corev1.Pod)
		if all[pod.UID] = pod; change.Type == watch.Deleted {
			delete(all, pod.UID)
		}
		return done(pod, all), nil
	}))
}

// fallbackDelay is the p99 of the seconds beyond fallbackAfter, from a pod being unschedulable to its successor being
// bound. A ReplicaSet's pods are all alike, so the nth to be bound is taken to succeed the nth that waited.
func fallbackDelay(ctx context.Context, c *testcluster.Cluster, namespace string, addPods func()) float64 {
	var waiting, bound []time.Time
	seen := map[types.UID]bool{}
	followPods(ctx, c, namespace, addPods, func(pod *corev1.Pod, _ map[types.UID]*corev1.Pod) bool {
		unschedulable := func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }
		switch {
		case seen[pod.UID]:
		case pod.Spec.NodeName != "":
			seen[pod.UID], bound = true, append(bound, time.Now())
		case slices.ContainsFunc(pod.Status.Conditions, unschedulable):
			seen[pod.UID], waiting = true, append(waiting, time.Now())
		}
		return len(bound) == fallingPods
	})
	delays := make([]float64, fallingPods)
	for i := range delays {
		delays[i] = (bound[i].Sub(waiting[i]) - fallbackAfter).Seconds()
	}
	return slices.Sorted(slices.Values(delays))[fallingPods*99/100-1]
}

func recordDelay(measure string, delays []float64, target float64) {
	record(measure, fmt.Sprintf("%.1f s more", median(delays)), fmt.Sprintf("at most %g s more", target),
		median(delays) <= target,
		fmt.Sprintf("than %s; rounds from %.1f to %.1f s", fallbackAfter, slices.Min(delays), slices.Max(delays)))
}

// A movesBench is a whole control plane, with the chart in watch mode.
type movesBench struct {
	*testing.B
	*testcluster.Cluster
	rounds int
}

// namespace returns a new one, with a policy whose first group takes all pods.
func (m *movesBench) namespace(first, spec string) string {
	m.rounds++
	name := fmt.Sprint("round-", m.rounds)
	check(m.CreateNamespace(m.Context(), name, nil))
	m.applySplit(name, first, spec)
	check(m.AwaitPolicy(m.Context(), name, map[string]string{"app": "web"}, "split"))
	return name
}

func (m *movesBench) applySplit(namespace, first, spec string) {
	must(m.Kubectl(m.Context(), fmt.Sprintf(`{apiVersion: evenkeel.io/v1alpha1, kind: PodSplit, metadata: {name: split},
		spec: {podSelector: {}, %s, groups: [{name: first, base: 1000, nodeSelector: {matchLabels: {%s: %s}}},
		{name: on-demand, weight: 1, nodeSelector: {matchLabels: {%[2]s: on-demand}}}]}}`,
		spec, testcluster.CapacityLabel, first), "apply", "--namespace", namespace, "-f", "-"))
}

func (m *movesBench) patchWeb(namespace, spec string) {
	must(m.Client.AppsV1().Deployments(namespace).
		Patch(m.Context(), "web", types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{}))
}

// A replacement took so many seconds, in some of which the job was confirming its view.
type replacement struct{ took, confirming float64 }

// replaceAll measures from the start until the Deployment has only new pods, all ready.
func (m *movesBench) replaceAll(minReadySeconds int, start func(namespace string)) replacement {
	namespace := m.namespace(testcluster.OnDemand, "rebalance: true")
	deployWeb(m.B, m.Cluster, namespace, movingPods)
	m.patchWeb(namespace, fmt.Sprintf(`{"minReadySeconds": %d}`, minReadySeconds))
	time.Sleep(time.Duration(minReadySeconds+1) * time.Second) // until the pods are available
	old := map[types.UID]bool{}
	for _, pod := range must(m.Client.CoreV1().Pods(namespace).List(m.Context(), metav1.ListOptions{})).Items {
		old[pod.UID] = true
	}
	awaitQuiet(m.B, m.Cluster)
	var began time.Time
	action := func() { start(namespace); began = time.Now() }
	followPods(m.Context(), m.Cluster, namespace, action, func(_ *corev1.Pod, all map[types.UID]*corev1.Pod) bool {
		for uid, pod := range all {
			if old[uid] || !testcluster.Ready(pod) {
				return false
			}
		}
		return len(all) == movingPods
	})
	ended := time.Now()
	clearOut(m.B, m.Cluster, namespace)
	return replacement{ended.Sub(began).Seconds(), confirmingTime(must(m.Calls()), began, ended).Seconds()}
}

// confirmingTime is how much of a period had one of the watches open by which a run confirms its view.
func confirmingTime(calls []testcluster.Call, from, to time.Time) (sum time.Duration) {
	slices.SortFunc(calls, func(a, b testcluster.Call) int { return a.Began.Compare(b.Began) })
	for _, call := range calls {
		began := slices.MaxFunc([]time.Time{call.Began, from}, time.Time.Compare)
		ended := slices.MinFunc([]time.Time{call.Ended, to}, time.Time.Compare)
		if must(url.Parse(call.URI)).Query().Get("timeoutSeconds") == "1" && ended.After(began) {
			sum, from = sum+ended.Sub(began), ended
		}
	}
	return sum
}

// BenchmarkMoves times fallback and rebalancing in watch mode.
func BenchmarkMoves(b *testing.B) {
	ctx := b.Context()
	m := &movesBench{B: b, Cluster: must(testcluster.Start(ctx, func(string, ...any) {}))}
	b.Cleanup(m.Stop)
	check(m.AddNodes(ctx, testcluster.OnDemand, 10, nil))
	check(m.AddNodes(ctx, testcluster.Spot, 10, nil))
	m.GoDirect()
	// The rounds follow each other closely, and would share the change limit of one minute.
	check(m.Install(ctx, "--set", "webhook.shutdownDelaySeconds=0,cron.watch=true",
		"--set", "jobs.placement.allowEvictions=true,jobs.placement.schedule=* * * * *,jobs.placement.maxChanges=5000"))
	check(m.AwaitDeployment(ctx, testcluster.Namespace, cron))

	const rounds = 5
	for b.Loop() {
		var delays []float64
		for range rounds {
			namespace := m.namespace("none", fmt.Sprint("fallbackAfter: ", fallbackAfter))
			deployWeb(b, m.Cluster, namespace, 0)
			delays = append(delays, fallbackDelay(ctx, m.Cluster, namespace, func() {
				m.patchWeb(namespace, fmt.Sprintf(`{"replicas": %d}`, fallingPods))
			}))
			clearOut(b, m.Cluster, namespace)
		}
		recordDelay("Fallback of 200 pods, p99", delays, 2)

		// The stand-in kubelet's pods are ready at once, which no real pod is.
		m.compareWithRollouts(0)
		m.compareWithRollouts(5)
	}
}

// compareWithRollouts has two baselines, since by default a rollout also takes a quarter of the pods away, and so needs
// half as many steps. A move takes none away.
func (m *movesBench) compareWithRollouts(wait int) {
	roll := func(maxUnavailable string) float64 {
		return m.replaceAll(wait, func(namespace string) {
			m.patchWeb(namespace, `{"template": {"metadata": {"annotations": {"version": "2"}}},
				"strategy": {"rollingUpdate": {"maxUnavailable": "`+maxUnavailable+`"}}}`)
		}).took
	}
	var ours, confirming, usual, gapless []float64
	for range 3 {
		moved := m.replaceAll(wait, func(ns string) { m.applySplit(ns, "spot", "rebalance: true") })
		ours, confirming = append(ours, moved.took), append(confirming, moved.confirming)
		usual, gapless = append(usual, roll("25%")), append(gapless, roll("0%"))
	}
	report := func(measure string, baseline []float64) {
		detail := fmt.Sprintf("%.1f against %.1f s", median(ours), median(baseline))
		atMost(measure, ratioOf(ours, baseline), 1.5, detail)
	}
	report(fmt.Sprintf("Return of 100 pods that are available after %d s, against a rolling update", wait), usual)
	report("  against one with maxUnavailable: 0", gapless)
	record("  of which the job was confirming its view", fmt.Sprintf("%.1f s", median(confirming)), "", true,
		fmt.Sprintf("%.2fx the rolling update", ratioOf(confirming, usual)))
}
