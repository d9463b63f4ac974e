package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/fixture"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

func withSpec(spec string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec = fixture.Parse[corev1.PodSpec]("{containers: [{name: app, image: app}], " + spec + "}")
	}
}

func (a *app) releasedPods() (names []string) {
	for _, pod := range a.pods() {
		if pod.Labels[api.SurgeKey] != "" && pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// finishMoves runs the job until its one policy is balanced, and returns how many pods it released.
func (a *app) finishMoves() (released int) {
	a.t.Helper()
	a.eventually("the moves to end", func() error {
		result := a.run("placement", 0)
		released += tally(result, "release")
		if !strings.HasSuffix(result.Summary, "0 of 1") {
			return errors.New(asJSON(result))
		}
		return nil
	})
	return released
}

func TestAServiceKeepsAllItsReadyEndpointsWhileItsPodsMove(t *testing.T) {
	a := placementApp(t, "--set", evicting)
	controller, err := a.StartEndpointSlices(a.ctx())
	a.must(err)
	defer controller.Stop(0)
	replicas := map[string]int{"one": 1, "zoned": 6, "apart": 3}
	a.withSpotAway(func() {
		a.deploy("one", 1)
		a.deploy("zoned", 6, withSpec(`topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone,
			maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {name: zoned}}}]`))
		a.deploy("apart", 3, withSpec(`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
			{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {name: apart}}}]}}`))
		a.settle("one", "zoned", "apart")
	})
	var manifests []string
	for name := range replicas {
		manifests = append(manifests, fmt.Sprintf(`apiVersion: v1
kind: Service
metadata: {name: %s}
spec: {selector: {name: %[1]s}, ports: [{port: 80}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %[1]s}
spec: {selector: {matchLabels: {name: %[1]s}}, minAvailable: 100%%}
`, name))
	}
	a.apply(strings.Join(manifests, "---\n"))
	endpoints, err := a.FollowEndpoints(t.Context(), a.name)
	a.must(err)
	for name, n := range replicas {
		_, err := endpoints.TakeFewest(a.ctx(), name, n)
		a.must(err)
	}

	a.podSplit("rebalance: true, " + groups(byCapacity("spot", "weight: 1"), byCapacity("on-demand", "weight: 1")))
	released := a.finishMoves()
	a.settle("one", "zoned", "apart")
	expect(t, "pods released", released, 1+3+2)
	for name, n := range replicas {
		a.expectOn("name="+name, onSpot, n, (n+1)/2)
		fewest, err := endpoints.TakeFewest(a.ctx(), name, n)
		a.must(err)
		expect(t, "the fewest ready endpoints of "+name, fewest, n)
	}

	a.run("placement", 0)
	for size := 6; size > 0; size -= 2 {
		a.scale("zoned", size)
		a.settle("zoned")
		a.expectOn("name=zoned", onSpot, size, size/2)
		a.expectOn("name=zoned", corev1.LabelTopologyZone+"=a", size, size/2)
	}
}

func TestAReleasedPodIsNeverLeaked(t *testing.T) {
	a := placementApp(t, "--set", evicting)
	a.deploy("web", 1)
	a.settle("web")
	before := a.uids()
	// No node is in this group, so the successor waits.
	toGPU := "rebalance: true, " + groups(byCapacity("gpu", "weight: 1"))
	release := func() {
		t.Helper()
		a.forgetResult("placement")
		expect(t, "pods released", tally(a.run("placement", 0), "release"), 1)
		a.must(a.AwaitUnschedulable(a.ctx(), a.name, 1))
	}
	expectBack := func(after string) {
		t.Helper()
		a.settle("web")
		expect(t, "the pod after "+after, a.uids(), before)
		expect(t, "its controller", a.pods()[0].OwnerReferences[0].Kind, "ReplicaSet")
	}

	a.podSplit("fallbackAfter: 0s, " + toGPU)
	release()
	status := a.evenkeel(a.Kubeconfig, "status", "--namespace", a.name)
	expect(t, status, contains(t, status, a.releasedPods()[0]+": it is released"), true)
	a.run("placement", 0)
	expectBack("its successor found no node")

	release()
	a.succeedByHand(nil, "run", "placement", "--restore")
	expectBack("--restore")

	release()
	a.kubectl("delete", "podsplit", "split")
	a.run("placement", 0)
	expectBack("the policy was deleted")

	a.podSplit(toGPU)
	release()
	a.roll("web", "2")
	a.kubectl("wait", "deployment/web", "--for=jsonpath={.status.observedGeneration}=2", "--timeout=3m")
	a.run("placement", 0)
	expect(t, "released pods once a rollout has begun", len(a.releasedPods()), 0)
	a.kubectl("rollout", "undo", "deployment/web")
	expectBack("a rollout that was undone")

	release()
	a.kubectl("delete", "deployment", "web")
	a.awaitPods("", 0)
}

func TestAQuotaThatFillsUpAmongManyReleasesCostsNoPod(t *testing.T) {
	a := placementApp(t, "--set", evicting)
	a.withSpotAway(func() {
		a.deploy("web", 12)
		a.settle("web")
	})
	a.patchSpec("web", `{"strategy": {"rollingUpdate": {"maxSurge": 12}}}`)
	a.kubectl("create", "quota", "tight", "--hard=pods=16")
	a.kubectl("wait", "quota/tight", "--for=jsonpath={.status.used.pods}=12", "--timeout=3m")
	a.podSplit("rebalance: true, " + groups(byCapacity("spot", "weight: 1")))
	a.awaitPolicy(web, "split")

	// The fourth dry run may come before or after the ReplicaSet has filled the quota.
	before := len(a.calls())
	released := tally(a.run("placement", 0), "release")
	dryRuns := slices.DeleteFunc(a.calls()[before:], func(call testcluster.Call) bool {
		return !strings.Contains(call.URI, "/pods?dryRun=All")
	})
	expect(t, fmt.Sprint(released, " pods were released"), released == 7 || released == 12, true)
	expect(t, "dry runs", len(dryRuns), 4)

	a.eventually("the moves to be finished or undone", func() error {
		result := a.run("placement", 0)
		split, err := a.ReadSplit(a.ctx(), a.name, "", onSpot)
		a.must(err)
		expect(t, "all replicas are ready", split.Pods >= 12, true)
		if left := a.releasedPods(); len(left) > 0 {
			return fmt.Errorf("%v are still released after %s", left, asJSON(result))
		}
		return nil
	})
	a.settle("web")
	split, err := a.ReadSplit(a.ctx(), a.name, "", onSpot)
	a.must(err)
	expect(t, fmt.Sprintf("%+v has the four that the quota let through", split), split.On >= 4, true)
}
