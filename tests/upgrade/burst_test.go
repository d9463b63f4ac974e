package upgrade

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const (
	// burstNamespace has one Deployment and one PodSplit, both of that name too.
	burstNamespace = "burst"
	// burstStep pods are asked for at once, and at most every burstPeriod.
	burstStep, burstPeriod = 10, 250 * time.Millisecond
	spotPercent            = 40
	onSpot                 = testcluster.CapacityLabel + "=" + testcluster.Spot
)

var burstLabels = map[string]string{"app": burstNamespace}

// Release 0.1 closes a connection that has had no call for ten seconds, and the API server may be writing its first.
var closedUnderACall = regexp.MustCompile(
	`(broken pipe|connection reset by peer|EOF|server closed idle connection|closed network connection)\s*$`)

func (c cluster) createBurstDeployment() {
	c.must(c.CreateNamespace(c.ctx, burstNamespace, nil))
	c.kubectl(deployment(burstNamespace, 0, "")+fmt.Sprintf(`---
{apiVersion: evenkeel.io/v1alpha1, kind: PodSplit, metadata: {name: %[1]s}, spec: {
  podSelector: {matchLabels: {app: %[1]s}}, groups: [
    {name: spot, weight: %[3]d, nodeSelector: {matchLabels: {%[2]s: spot}}},
    {name: on-demand, weight: %[4]d, nodeSelector: {matchLabels: {%[2]s: on-demand}}}]}}`,
		burstNamespace, testcluster.CapacityLabel, spotPercent, 100-spotPercent),
		"apply", "--namespace", burstNamespace, "-f", "-")
	c.must(c.AwaitPolicy(c.ctx, burstNamespace, burstLabels, burstNamespace))
}

// A burst scales the Deployment up, step after step, until it is stopped. So it lasts as long as the rollout does,
// on a machine of any speed.
type burst struct {
	cluster
	// created counts the Deployment's pods, after each step.
	created atomic.Int64
	// stop returns once the last step is done.
	stop func() error
}

func (c cluster) startBurst() *burst {
	b := &burst{cluster: c}
	b.created.Store(int64(len(c.pods(burstNamespace, ""))))
	stopping, cancel := context.WithCancel(c.ctx)
	var running errgroup.Group
	running.Go(func() error {
		for tick := time.Tick(burstPeriod); stopping.Err() == nil; <-tick {
			if err := b.step(); err != nil {
				return err
			}
		}
		return nil
	})
	b.stop = sync.OnceValue(func() error {
		cancel()
		return running.Wait()
	})
	return b
}

func (b *burst) step() error {
	deployments, size := b.Client.AppsV1().Deployments(burstNamespace), b.created.Load()+burstStep
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, size)
	_, err := deployments.Patch(b.ctx, burstNamespace, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return testcluster.Eventually(b.ctx, "the burst's pods", func() error {
		d, err := deployments.Get(b.ctx, burstNamespace, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if int64(d.Status.Replicas) < size {
			return fmt.Errorf("%d of %d exist: %+v", d.Status.Replicas, size, d.Status.Conditions)
		}
		b.created.Store(size)
		return nil
	})
}

// awaitStep waits until a step that has yet to begin is done.
func (b *burst) awaitStep() {
	b.t.Helper()
	want := b.created.Load() + 2*burstStep
	b.eventually("the burst to go on", func() error {
		if b.created.Load() < want {
			return errors.New("it has not")
		}
		return nil
	})
}

// rollOutDuringABurst runs helm, which must replace the webhook's pods by those with that image tag, while pods
// are created. It holds the rollout until pods have been admitted with both versions serving.
func (c cluster) rollOutDuringABurst(tag string, helm func() error) {
	old, before, lostBefore := c.replicas(), c.readTotals(), c.LostCalls()
	c.holdRollout(true)
	b := c.startBurst()
	defer func() { _ = b.stop() }()
	b.awaitStep()

	began := b.created.Load()
	c.must(helm())
	b.sendPodsThrough(c.awaitFirstReplica(tag))
	for _, replica := range old {
		if codes := c.Kubelet.ExitCodes(replica.UID); len(codes) > 0 {
			c.t.Fatalf("%s exited with %v while the rollout was held", replica.Name, codes)
		}
	}
	for _, lost := range c.LostCalls() {
		ofAPod := strings.Contains(lost, "pods.evenkeel.io") && !slices.Contains(lostBefore, lost)
		if ofAPod && !closedUnderACall.MatchString(lost) {
			c.t.Errorf("while both versions served: %s", lost)
		}
	}
	held := b.created.Load()
	c.holdRollout(false)
	c.must(c.AwaitWebhook(c.ctx))
	ended := b.created.Load()
	b.awaitStep()
	c.must(b.stop())

	c.t.Logf("pods: %d at helm's start, %d when the old replicas began to stop, %d when they had gone, %d in all",
		began, held, ended, b.created.Load())
	if ended == held {
		c.t.Error("no pod was created while the old replicas stopped")
	}
	for _, replica := range old {
		if codes := c.Kubelet.ExitCodes(replica.UID); !slices.Equal(codes, []int{0}) {
			c.t.Errorf("%s exited with %v", replica.Name, codes)
		}
	}
	c.expectBurstPlaced(int(b.created.Load()), before)
}

func (c cluster) awaitFirstReplica(tag string) (first *corev1.Pod) {
	c.eventually("a replica of "+tag+" to be ready", func() error {
		for _, replica := range c.replicas() {
			if strings.HasSuffix(replica.Spec.Containers[0].Image, ":"+tag) && testcluster.Ready(&replica) {
				first = &replica
				return nil
			}
		}
		return errors.New("none is")
	})
	return first
}

// sendPodsThrough returns once that replica has answered or forwarded calls for the burst's own pods.
func (b *burst) sendPodsThrough(replica *corev1.Pod) {
	calls := func() int {
		n, err := b.metric(replica, `evenkeel_forwarded_total|evenkeel_admissions_total`)
		b.must(err)
		return n
	}
	b.eventually("pods to be admitted through "+replica.Name, func() error {
		// The API server reuses its connections to the old replicas. Many calls at once make it open more.
		var dryRuns errgroup.Group
		for range 40 {
			dryRuns.Go(func() error { return b.AwaitPolicy(b.ctx, burstNamespace, burstLabels, burstNamespace) })
		}
		b.must(dryRuns.Wait())
		before := calls()
		if b.awaitStep(); calls() == before {
			return errors.New("all went to the old replicas")
		}
		return nil
	})
}

// totals are the API server's own counts, since it started.
type totals struct {
	// created and refused count requests to create a pod, and lost the calls to the webhook that got no answer.
	created, refused, lost int
}

func (c cluster) readTotals() totals {
	metrics, err := c.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(c.ctx)
	c.must(err)
	count := func(pattern string) int {
		n, err := sum(metrics, pattern)
		c.must(err)
		return n
	}
	const creations = `apiserver_request_total\{code="%s".*resource="pods",.*subresource="",verb="POST"`
	created := count(fmt.Sprintf(creations, "201"))
	return totals{
		created: created,
		refused: count(fmt.Sprintf(creations, `\d+`)) - created,
		lost:    count(`apiserver_admission_webhook_fail_open_count\{name="pods.evenkeel.io"`),
	}
}

// expectBurstPlaced checks that no pod was refused, that the webhook placed every pod that it was asked about, and
// that the split is exact but for those that it was not.
func (c cluster) expectBurstPlaced(size int, before totals) {
	c.must(c.AwaitDeployment(c.ctx, burstNamespace, burstNamespace))
	now := c.readTotals()
	if now.refused > before.refused || now.created == before.created {
		c.t.Errorf("the API server refused %d pods, and created %d",
			now.refused-before.refused, now.created-before.created)
	}

	// A replica that exits closes its idle connections, and the API server may be writing a call to one just then.
	// No server can prevent that, and it can hit no more than the step under way, for each of the two replicas.
	lost := now.lost - before.lost
	unplaced := slices.DeleteFunc(c.pods(burstNamespace, ""), func(pod corev1.Pod) bool {
		return pod.Annotations[api.SlotAnnotation] != ""
	})
	c.t.Logf("the API server lost %d calls, and %d pods are unplaced", lost, len(unplaced))
	if len(unplaced) > lost || lost > 2*burstStep {
		c.t.Error("the webhook left pods unplaced, or was out of reach")
	}

	split, err := c.ReadSplit(c.ctx, burstNamespace, "", onSpot)
	c.must(err)
	want := testcluster.Split{Pods: size, On: size * spotPercent / 100}
	if split.Pods != size || max(split.On-want.On, want.On-split.On) > len(unplaced) {
		c.t.Errorf("the split on spot is %+v, want %+v", split, want)
	}
}
