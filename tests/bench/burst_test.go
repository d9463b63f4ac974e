package bench

import (
	"crypto/tls"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/programs"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const (
	burstPods    = 1000
	constantMark = "example.com/placed"
)

var burstRounds = flag.Int("bursts", 11, "how many rounds BenchmarkBurst has")

// bursts has, for each, the seconds that it took and the processor's seconds by who used them.
type bursts struct {
	took []float64
	cpu  map[string][]float64
}

const webhookUser, standIns = "the webhook", "the stand-in kubelet and kube-proxy"

var cpuUsers = []string{
	webhookUser, programs.APIServer, programs.Etcd, programs.Scheduler, programs.ControllerManager, standIns,
}

// add measures from scaling a Deployment up until it has all its pods ready, and clears up.
func (m *bursts) add(b *testing.B, c *testcluster.Cluster, namespace, annotation string, webhook ...int) {
	used := func(user string) float64 {
		switch user {
		case webhookUser:
			return cpuSeconds(webhook...)
		case standIns:
			return cpuSeconds(os.Getpid())
		}
		return cpuSeconds(c.Component(user).PID())
	}
	ctx := b.Context()
	deployments, pods := c.Client.AppsV1().Deployments(namespace), c.Client.CoreV1().Pods(namespace)
	deployWeb(b, c, namespace, 0)

	awaitQuiet(b, c)
	if m.cpu == nil {
		m.cpu = map[string][]float64{}
	}
	before := map[string]float64{}
	for _, user := range cpuUsers {
		before[user] = used(user)
	}
	start := time.Now()
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, burstPods)
	scaled := must(deployments.Patch(ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{}))
	changes := &cache.ListWatch{WatchFuncWithContext: deployments.Watch}
	must(watchtools.Until(ctx, scaled.ResourceVersion, changes, func(change watch.Event) (bool, error) {
		d, ok := change.Object.(*appsv1.Deployment)
		return ok && d.Status.ReadyReplicas == burstPods, nil
	}))
	m.took = append(m.took, time.Since(start).Seconds())
	for _, user := range cpuUsers {
		m.cpu[user] = append(m.cpu[user], used(user)-before[user])
	}

	patched := 0
	for _, pod := range must(pods.List(ctx, metav1.ListOptions{})).Items {
		if pod.Annotations[annotation] != "" && testcluster.Ready(&pod) {
			patched++
		}
	}
	if patched != burstPods {
		b.Fatalf("%d pods in %s are patched and ready", patched, namespace)
	}
	clearOut(b, c, namespace)
}

func deployWeb(b *testing.B, c *testcluster.Cluster, namespace string, replicas int32) {
	labels := map[string]string{"app": "web"}
	must(c.Client.AppsV1().Deployments(namespace).Create(b.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: testcluster.PodSpec(),
			},
		},
	}, metav1.CreateOptions{}))
	check(c.AwaitDeployment(b.Context(), namespace, "web"))
}

func clearOut(b *testing.B, c *testcluster.Cluster, namespace string) {
	ctx, now, all := b.Context(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}
	check(c.Client.AppsV1().Deployments(namespace).DeleteCollection(ctx, now, all))
	check(c.Client.AppsV1().ReplicaSets(namespace).DeleteCollection(ctx, now, all))
	check(c.Client.CoreV1().Pods(namespace).DeleteCollection(ctx, now, all))
	check(c.AwaitPods(ctx, namespace, "", 0))
}

// awaitQuiet keeps the last burst's clearing up, and its garbage in the API server, out of the next.
func awaitQuiet(b *testing.B, c *testcluster.Cluster) {
	must(c.Client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(b.Context()))
	const window, idleShare = 300 * time.Millisecond, 0.1
	check(testcluster.Eventually(b.Context(), "the API server to be idle", func() error {
		apiServer := c.Component(programs.APIServer).PID()
		before := cpuSeconds(apiServer)
		time.Sleep(window)
		if share := (cpuSeconds(apiServer) - before) / window.Seconds(); share > idleShare {
			return fmt.Errorf("it uses %.2f cores", share)
		}
		return nil
	}))
}

// A burstBench is a whole control plane, with the chart and a policy for the namespace "ours".
type burstBench struct {
	workbench
	*testcluster.Cluster
}

// register has the API server call a webhook for the pods of a new namespace of that name.
func (u burstBench) register(name string, webhook server, hook admissionv1.MutatingWebhook) {
	check(u.CreateNamespace(u.Context(), name, map[string]string{api.IgnoreLabel: "true"}))
	// The API server speaks HTTP/2 to a URL on loopback, and HTTP/1.1 to a Service,
	// with a handshake for most calls of a batch.
	port := must(u.Expose(u.Context(), name, name, webhook.address))
	hook.Name, hook.ClientConfig.CABundle = name+".example.com", u.ca
	hook.ClientConfig.Service = &admissionv1.ServiceReference{
		Namespace: name, Name: name, Port: new(int32(port)), Path: new("/mutate-pods"),
	}
	hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}}
	must(u.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(u.Context(),
		&admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionv1.MutatingWebhook{hook},
		}, metav1.CreateOptions{}))
}

// startTwin starts the baseline in the namespace "twin", with all that ours asks of the API server: the chart's
// matchConditions, a certificate from a CA, and the patch that we gave one pod.
func (u burstBench) startTwin(hook admissionv1.MutatingWebhook) server {
	deployWeb(u.B, u.Cluster, "ours", 1)
	placed := must(u.Client.CoreV1().Pods("ours").List(u.Context(), metav1.ListOptions{})).Items[0]
	clearOut(u.B, u.Cluster, "ours")
	patch := fmt.Sprintf(`[{"op":"add","path":"/metadata/annotations","value":%s},`+
		`{"op":"add","path":"/spec/affinity","value":%s}]`,
		must(json.Marshal(placed.Annotations)), must(json.Marshal(placed.Spec.Affinity)))
	ca := must(tls.LoadX509KeyPair(filepath.Join(u.dir, "tls.crt"), filepath.Join(u.dir, "tls.key")))
	twin := u.startConstant(u.issue("twin", &ca), patch)
	u.register("twin", twin, hook)
	return twin
}

// scale returns the process ids of the webhook's replicas.
func (u burstBench) scale(replicas string) (pids []int) {
	ctx := u.Context()
	must(u.Kubectl(ctx, "", "scale", "deployment", testcluster.Webhook, "--replicas="+replicas,
		"--namespace", testcluster.Namespace))
	check(u.AwaitWebhook(ctx))
	for _, pod := range must(u.Client.CoreV1().Pods(testcluster.Namespace).List(ctx, metav1.ListOptions{})).Items {
		pids = append(pids, u.Kubelet.Process(&pod).PID())
	}
	return pids
}

func (u burstBench) awaitPolicy() {
	check(u.AwaitPolicy(u.Context(), "ours", map[string]string{"app": "web"}, "split"))
}

// addOurs returns how many writes the replicas made.
func (u burstBench) addOurs(to *bursts) (writes int) {
	replicas := u.scale("2")
	defer u.scale("0")
	u.awaitPolicy()
	before := len(must(u.Calls()))
	to.add(u.B, u.Cluster, "ours", api.SlotAnnotation, replicas...)
	for _, call := range must(u.Calls())[before:] {
		if call.Writes() {
			writes++
		}
	}
	return writes
}

func (u burstBench) addTwin(to *bursts, twin server) {
	first, second := u.startWatcher(u.Cluster), u.startWatcher(u.Cluster)
	defer first.Stop(0)
	defer second.Stop(0)
	to.add(u.B, u.Cluster, "twin", api.SlotAnnotation, twin.PID(), first.PID(), second.PID())
}

func newBurstBench(b *testing.B) burstBench {
	ctx := b.Context()
	u := burstBench{newWorkbench(b), must(testcluster.Start(ctx, func(string, ...any) {}))}
	b.Cleanup(u.Stop)
	check(u.AddNodes(ctx, testcluster.OnDemand, 10, nil))
	check(u.AddNodes(ctx, testcluster.Spot, 10, nil))
	u.GoDirect()
	u.Kubelet.KeepPeriods()
	check(u.Install(ctx, "--set", "webhook.shutdownDelaySeconds=0"))
	check(u.CreateNamespace(ctx, "ours", nil))
	must(u.Kubectl(ctx, fmt.Sprintf(`{apiVersion: placement-policy.scheduling.x-k8s.io/v1alpha1, kind: PlacementPolicy,
  metadata: {name: split, namespace: ours}, spec: {enforcementMode: Strict,
  podSelector: {matchLabels: {app: web}}, nodeSelector: {matchLabels: {%s: spot}}, policy: {targetSize: 40%%}}}`,
		testcluster.CapacityLabel), "create", "-f", "-"))
	u.awaitPolicy()
	return u
}

// BenchmarkBurst takes turns in one cluster: the chart's two replicas, the baseline, and a twin beside two watches of
// pods that decode nothing. The last is what two replicas cost before they count or decide anything.
func BenchmarkBurst(b *testing.B) {
	u := newBurstBench(b)
	hook := must(u.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Get(b.Context(), testcluster.Release, metav1.GetOptions{})).Webhooks[0]
	constant, twin := u.startBaseline(), u.startTwin(hook)
	u.register("baseline", constant, admissionv1.MutatingWebhook{
		AdmissionReviewVersions: hook.AdmissionReviewVersions, Rules: hook.Rules,
		SideEffects: new(admissionv1.SideEffectClassNone),
	})
	u.scale("0")
	// The API server's watch cache starts small, and drops watchers until the first burst has grown it.
	new(bursts).add(b, u.Cluster, "baseline", constantMark, constant.PID())

	var ours, baseline, floor bursts
	writes := 0
	sides := []func(){
		func() { writes += u.addOurs(&ours) },
		func() { baseline.add(b, u.Cluster, "baseline", constantMark, constant.PID()) },
		func() { u.addTwin(&floor, twin) },
	}
	for b.Loop() {
		for range *burstRounds {
			for _, side := range sides {
				side()
			}
			slices.Reverse(sides)
		}
	}
	compare := func(measure string, side, other bursts, target float64) {
		ratios := ratiosOf(side.took, other.took)
		detail := fmt.Sprintf("%.1f against %.1f s; rounds from %.2fx to %.2fx",
			median(side.took), median(other.took), slices.Min(ratios), slices.Max(ratios))
		atMost(measure, median(ratios), target, detail)
	}
	compare("1,000-pod burst", ours, baseline, 1.05)
	compare("  the twin, against the baseline", floor, baseline, 1.05)
	compare("  ours, against the twin", ours, floor, 1.05)
	for _, user := range cpuUsers {
		record("  CPU of "+user, fmt.Sprintf("%.2f s", median(ours.cpu[user])), "", true,
			fmt.Sprintf("against %.2f s, or the twin's %.2f s", median(baseline.cpu[user]), median(floor.cpu[user])))
	}
	record("  our API writes, besides renewing the Lease", fmt.Sprint(writes), "none", writes == 0, "")
}
