package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// watchedApp has the placement job in watch mode. No schedule comes, so a change or a timer starts every run.
func watchedApp(t *testing.T) *app {
	a := placementApp(t, "--set", evicting, "--set", "cron.watch=true,jobs.placement.schedule=@every 24h")
	a.must(a.AwaitDeployment(a.ctx(), testcluster.Namespace, "evenkeel-cron"))
	return a
}

// closedWindow is the part of a PodSplit's spec that keeps rebalancing waiting for half a day.
func closedWindow() string {
	return fmt.Sprintf("rebalance: true, windows: [{start: '0 %d * * *', duration: 1h}], ",
		time.Now().UTC().Add(12*time.Hour).Hour())
}

// followPods shows each change to a pod, from just before the action until done returns true.
func (a *app) followPods(action func(), done func(*corev1.Pod) bool) {
	a.t.Helper()
	pods := a.Client.CoreV1().Pods(a.name)
	list, err := pods.List(a.ctx(), metav1.ListOptions{})
	a.must(err)
	action()
	ctx, cancel := watchtools.ContextWithOptionalTimeout(a.ctx(), 3*time.Minute)
	defer cancel()
	_, err = watchtools.Until(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch},
		func(change watch.Event) (bool, error) {
			pod, ok := change.Object.(*corev1.Pod)
			return ok && done(pod), nil
		})
	a.must(err)
}

func TestASpotNoticeReplacesAPodOutsideItsWindowAndOnceBesideRunsByHand(t *testing.T) {
	a := watchedApp(t)
	a.podSplit("replaceOnDrain: true, " + closedWindow() + groups(byCapacity("spot", "weight: 1")))
	a.awaitPolicy(web, "split")
	a.deploy("web", 1)
	a.settle("web")
	a.kubectl("create", "poddisruptionbudget", "web", "--selector=name=web", "--min-available=1")
	old := a.pods()[0]

	const notice = "aws-node-termination-handler/spot-itn"
	defer a.kubectl("taint", "node", old.Spec.NodeName, notice+"-")
	a.followPods(func() { a.kubectl("taint", "node", old.Spec.NodeName, notice+"=1:NoSchedule") },
		func(pod *corev1.Pod) bool { return pod.Labels[api.SurgeKey] != "" })
	a.eventually("the old pod to go", func() error {
		result, _ := a.byHand([]string{"EVENKEEL_PLACEMENT_ALLOW_EVICTIONS=true"}, "run", "placement")
		expect(t, "a run by hand failed: "+result.Summary, result.Result == report.Failed, false)
		if pods := a.pods(); len(pods) != 1 || pods[0].UID == old.UID {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		return nil
	})
	expect(t, "the successor is on another node", a.pods()[0].Spec.NodeName != old.Spec.NodeName, true)
	a.awaitOneEvent("Release")
	a.awaitOneEvent("Evict")
}

func (a *app) awaitOneEvent(reason string) {
	a.t.Helper()
	a.eventually("exactly one Event for "+reason, func() error {
		if got := len(a.events(a.name, "reason="+reason)); got != 1 {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

func TestAnUncordonedNodeKeepsItsPod(t *testing.T) {
	a := watchedApp(t)
	// The node has room for no successor, and the group has no other.
	a.podSplit("replaceOnDrain: true, " + groups(a.addSmallNode("going", 1, "weight: 1")))
	a.awaitPolicy(web, "split")
	a.deploy("web", 1)
	a.settle("web")
	before := a.uids()

	a.kubectl("cordon", "going")
	a.must(a.AwaitUnschedulable(a.ctx(), a.name, 1))
	// A taint that came only after the uncordon would be another drain.
	a.kubectl("wait", "node/going", "--timeout=3m",
		`--for=jsonpath={.spec.taints[?(@.key=="`+corev1.TaintNodeUnschedulable+`")].effect}=NoSchedule`)
	a.kubectl("uncordon", "going")
	a.awaitOneEvent("Adopt")
	a.settle("web")
	a.eventually("the policy to be balanced", func() error {
		if result, err := a.Result(a.ctx(), "placement"); err != nil || !strings.HasSuffix(result.Summary, "0 of 1") {
			return errors.Join(errors.New(asJSON(result)), err)
		}
		return nil
	})
	expect(t, "the pod", a.uids(), before)
	a.awaitOneEvent("Release")
}

func TestAPodFallsPastAGroupThatIsKnownToBeFullOutsideItsWindow(t *testing.T) {
	a := watchedApp(t)
	a.podSplit("fallbackAfter: 1s, " + closedWindow() + groups(
		a.addSmallNode("reserved", 1, "weight: 1, fallbackTo: [cheap, on-demand]"),
		a.addSmallNode("cheap", 1, "weight: 0"), byCapacity("on-demand", "weight: 0")))
	a.awaitPolicy(web, "split")
	groupsTried := func(name string, replicas int32) (tried []string) {
		a.followPods(func() { a.deploy(name, replicas) }, func(pod *corev1.Pod) bool {
			group := pod.Annotations[api.GroupAnnotation]
			if pod.Labels["name"] == name && !slices.Contains(tried, group) {
				tried = append(tried, group)
			}
			return pod.Labels["name"] == name && group == testcluster.OnDemand && testcluster.Ready(pod)
		})
		return tried
	}
	expect(t, "the groups of the first workload", fmt.Sprint(groupsTried("first", 3)), "[reserved cheap on-demand]")
	a.settle("first")
	expect(t, "those of the second", fmt.Sprint(groupsTried("second", 1)), "[reserved on-demand]")
}

func TestWatchModeIsNotReadyWhileAWatchFails(t *testing.T) {
	a := watchedApp(t)
	pod := &a.cronPods()[0]
	awaitReadiness := func(wantStatus int, wantText string) {
		t.Helper()
		a.eventually(fmt.Sprint("/readyz to answer ", wantStatus), func() error {
			status, text, err := a.healthOf(pod, "/readyz")
			if err == nil && (status != wantStatus || !strings.Contains(text, wantText)) {
				err = fmt.Errorf("%d: %s", status, text)
			}
			return err
		})
	}
	defer a.Intercept(nil)
	a.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if sentAs(r, "evenkeel-cron") && isLongWatch(r) && r.URL.Path == "/api/v1/namespaces" {
			http.Error(w, "a proxy is down", http.StatusBadGateway)
			return
		}
		apiServer.ServeHTTP(w, r)
	})
	a.podSplit(evenSplit) // for a run, after which the watches start anew
	awaitReadiness(http.StatusServiceUnavailable, "watching namespaces")
	a.Intercept(nil)
	awaitReadiness(http.StatusOK, "")
}
