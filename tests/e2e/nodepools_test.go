package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/rancher"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// prodByName points a run by hand at the simulated Rancher's Cluster.
const prodByName = "EVENKEEL_RANCHER_CLUSTER_NAME=" + rancher.ClusterName

// nodePoolsJob enables that job, to be started by hand, with no timers to wait for.
func nodePoolsJob(more ...string) []string {
	return append([]string{
		"--set", "jobs.nodepools.enabled=true,jobs.nodepools.unneededTime=0s,jobs.nodepools.delayAfterAdd=0s",
		"--set", "jobs.nodepools.clusterName=prod,jobs.nodepools.schedule=" + testcluster.Never,
	}, more...)
}

func (e poolEnv) apply(text string) {
	e.t.Helper()
	_, err := e.Kubectl(e.ctx(), text, "apply", "--namespace", e.namespace, "-f", "-")
	e.must(err)
}

// deploy runs a Deployment in pool a.
func (e poolEnv) deploy(name string, replicas int, cpu string) {
	e.t.Helper()
	e.apply(rancher.Workload(name, "a", replicas, cpu))
	e.must(e.AwaitDeployment(e.ctx(), e.namespace, name))
}

func (e poolEnv) await(pool string, size int) {
	e.t.Helper()
	e.must(e.provider.Await(e.ctx(), pool, size))
}

// state reads like "quantity 2, marked [a-02], cordoned [node-a-02]".
func (e poolEnv) state(pool string) string {
	e.t.Helper()
	quantity, machines, err := e.provider.Read(e.ctx(), pool)
	e.must(err)
	nodes, err := e.Client.CoreV1().Nodes().List(e.ctx(),
		metav1.ListOptions{LabelSelector: rancher.PoolLabel + "=" + pool})
	e.must(err)
	var marked, cordoned []string
	for _, m := range machines {
		if m.Marked() {
			marked = append(marked, m.Alias)
		}
	}
	for _, node := range nodes.Items {
		if _, ours := node.Annotations[api.RemovalAnnotation]; ours || node.Spec.Unschedulable {
			cordoned = append(cordoned, node.Name)
		}
	}
	return fmt.Sprintf("quantity %d, marked %v, cordoned %v", quantity, marked, cordoned)
}

// actions reads like "cordon node-a-02, evict". Pods have random names.
func actions(result report.Job) string {
	var parts []string
	for _, c := range result.Changes {
		if c.Kind == "Pod" {
			c.Name, c.To = "", ""
		}
		parts = append(parts, strings.Join(strings.Fields(c.Action+" "+c.Name+" "+c.To), " "))
	}
	return strings.Join(parts, ", ")
}

// oneIdleNode fills the older of two nodes of pool a, and puts small pods on the newer.
// Without a mark, the older would go.
func (e poolEnv) oneIdleNode(small int) {
	e.t.Helper()
	e.await("a", 2)
	for _, c := range []struct {
		other, name, cpu string
		replicas         int
	}{{"node-a-02", "db", "2500m", 1}, {"node-a-01", "web", "500m", small}} {
		e.kubectl("cordon", c.other)
		e.deploy(c.name, c.replicas, c.cpu)
		e.kubectl("uncordon", c.other)
	}
	e.awaitUntainted(rancher.PoolLabel)
}

func (e poolEnv) settle(deployments ...string) {
	e.t.Helper()
	for _, name := range deployments {
		e.must(e.AwaitDeployment(e.ctx(), e.namespace, name))
	}
}

// awaitOnIdleNode waits until the idle one of oneIdleNode has n pods, and their Deployment web has settled.
func (e poolEnv) awaitOnIdleNode(n int) {
	e.t.Helper()
	const node = "node-a-02"
	e.eventually("pods to leave "+node, func() error {
		pods, err := e.Client.CoreV1().Pods(e.namespace).
			List(e.ctx(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		if err == nil && len(pods.Items) != n {
			err = fmt.Errorf("it has %d", len(pods.Items))
		}
		return err
	})
	e.settle("web")
}

func TestAPoolGrowsFromZeroForPendingPodsAndShrinksBackToZero(t *testing.T) {
	e := withRancher(t, rancher.Pool("a", 0, 0, 5), rancher.Pool("etcd", 0, 1, 5, "etcdRole: true"))
	for request, want := range map[string]bool{
		"create pods --subresource=eviction -n default":                true,
		"patch clusters.provisioning.cattle.io/prod -n fleet-default":  true,
		"patch clusters.provisioning.cattle.io/other -n fleet-default": false,
		"delete machines.cluster.x-k8s.io -n fleet-default":            false,
		"delete pods -n default":                                       false,
		"delete nodes":                                                 false,
		"list configmaps -n kube-system":                               false,
	} {
		expect(t, request, e.canAs("evenkeel-nodepools", request), want)
	}
	e.apply(`---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {selector: {matchLabels: {app: logs}},
  template: {metadata: {labels: {app: logs}}, spec: {
    nodeSelector: {pool: a}, tolerations: [{operator: Exists}], priorityClassName: system-node-critical,
    containers: [{name: logs, image: logs, resources: {requests: {cpu: "1"}}}]}}}}`)
	defer e.kubectl("delete", "daemonset", "logs", "--namespace", e.namespace)
	e.apply(rancher.Workload("web", "a", 7, "1") + "\n" + rancher.Workload("huge", "a", 1, "5"))
	e.must(e.AwaitUnschedulable(e.ctx(), e.namespace, 8))

	e.rancher.Pause(true)
	e.rancher.NoBoot.Store(true)
	first := e.run("nodepools", 0)
	expect(t, "the first run", string(first.Result)+" "+actions(first), "degraded grow a 3")
	expect(t, "its findings", first.Findings[0].Reason+" "+first.Findings[1].Reason, "LeftAlone NoPoolFits")
	expect(t, "before there are Machines", actions(e.run("nodepools", 0)), "")
	e.rancher.Pause(false)
	e.awaitMachines("a", 3)
	expect(t, "while they boot", actions(e.run("nodepools", 0)), "")
	expect(t, "Events for the pod", len(e.events(e.namespace, "reason=NoPoolFits")), 1)
	expect(t, "Events for the pool", len(e.events(testcluster.Namespace, "reason=Grow")) > 0, true)

	e.rancher.NoBoot.Store(false)
	e.await("a", 3)
	e.must(e.AwaitPods(e.ctx(), e.namespace, "app=logs", 3))
	e.settle("web")
	expect(t, "with the pods bound", actions(e.run("nodepools", 0)), "")

	e.deploy("web", 0, "1")
	e.run("nodepools", 0)
	e.await("a", 0)
	expect(t, "removed", fmt.Sprint(e.rancher.Removed()), "[a-01 a-02 a-03]")
	writes := e.writesDuring(func() { e.run("nodepools", 0) })
	delete(writes, "leases")
	expect(t, "a settled run's writes", fmt.Sprint(writes), "map[configmaps:1]")
}

func (e poolEnv) awaitMachines(pool string, n int) {
	e.t.Helper()
	e.eventually("Machines", func() error {
		_, machines, err := e.rancher.Read(e.ctx(), pool)
		if err == nil && len(machines) != n {
			err = fmt.Errorf("there are %d", len(machines))
		}
		return err
	})
}

func TestKilledAfterEachWriteThePoolEndsOneSmallerWithoutTheVictim(t *testing.T) {
	slow(t)
	e := withRancher(t, rancher.Pool("a", 2, 0, 5))
	e.oneIdleNode(1)
	e.rancher.Pause(true)
	for i, want := range []string{
		"quantity 2, marked [], cordoned [node-a-02]",
		"quantity 2, marked [], cordoned [node-a-02]",
		"quantity 2, marked [a-02], cordoned [node-a-02]",
		"quantity 1, marked [a-02], cordoned [node-a-02]",
	} {
		// The first write takes the Lease.
		expect(t, "killed", e.killAfter("nodepools", 2), true)
		e.patchLease("nodepools", `{"holderIdentity": null}`)
		expect(t, fmt.Sprint("after write ", i+1), e.state("a"), want)
		e.awaitOnIdleNode(max(0, 1-i))
	}
	expect(t, "a run before Rancher acts", outcome(e.run("nodepools", 0)), "done, 0 changes, Removing a-02")
	restore := e.succeedByHand([]string{prodByName}, "run", "nodepools", "--restore")
	expect(t, "a restore then", outcome(restore), "done, 0 changes, Removing a-02")
	e.rancher.Pause(false)
	e.await("a", 1)
	expect(t, "a run afterwards", outcome(e.run("nodepools", 0)), "done, 0 changes")
	expect(t, "removed", fmt.Sprint(e.rancher.Removed()), "[a-02]")
}

func patchesCluster(r *http.Request) bool {
	return r.Method == http.MethodPatch && !triesAPatch(r) && strings.HasSuffix(r.URL.Path, "/clusters/prod")
}

func TestADrainKeepsToItsBudgetAndIsUndoneWhenTheResizeFails(t *testing.T) {
	e := withRancher(t, rancher.Pool("a", 2, 0, 5), rancher.Pool("b", 0, 0, 5))
	e.oneIdleNode(2)
	budget := func(available, allowed int) {
		e.apply(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
			"spec": {"minAvailable": %d, "selector": {"matchLabels": {"app": "web"}}}}`, available))
		e.eventually("the budget's status", func() error {
			pdb, err := e.Client.PolicyV1().PodDisruptionBudgets(e.namespace).Get(e.ctx(), "web", metav1.GetOptions{})
			if err == nil && (pdb.Status.ObservedGeneration != pdb.Generation || pdb.Status.CurrentHealthy != 2 ||
				int(pdb.Status.DisruptionsAllowed) != allowed) {
				err = fmt.Errorf("%+v", pdb.Status)
			}
			return err
		})
	}
	budget(2, 0)
	expect(t, "with no room", outcome(e.run("nodepools", 0)), "done, 0 changes, Blocked node-a-02")
	budget(1, 1)
	expect(t, "with room for one", actions(e.run("nodepools", 0)), "cordon node-a-02, evict")
	e.awaitOnIdleNode(1)

	// The budget closes between the job's reading and its eviction, and other pods wait for a node.
	budget(1, 1)
	e.apply(rancher.Workload("batch", "b", 1, "3"))
	e.must(e.AwaitUnschedulable(e.ctx(), e.namespace, 1))
	arrived, proceed := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/eviction") {
			arrive()
			<-proceed
		}
		apiServer.ServeHTTP(w, r)
	})
	job := e.startJob("nodepools")
	<-arrived
	budget(2, 0)
	close(proceed)
	expect(t, "exit code", e.awaitJob(job).ExitCode, 0)
	result, err := e.Result(e.ctx(), "nodepools")
	e.must(err)
	expect(t, "while the drain waits", fmt.Sprint(actions(result), ", deferred ", result.Deferred),
		"grow b 1, deferred 1")
	e.await("b", 1)
	e.settle("batch")

	budget(1, 1)
	expect(t, "with room again", actions(e.run("nodepools", 0)), "evict")
	e.awaitOnIdleNode(0)
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if patchesCluster(r) {
			http.Error(w, "the webhook says no", http.StatusBadRequest)
		} else {
			apiServer.ServeHTTP(w, r)
		}
	})
	expect(t, "when the resize fails", actions(e.run("nodepools", 1)), "mark a-02, unmark a-02, uncordon node-a-02")
	expect(t, "state", e.state("a"), "quantity 2, marked [], cordoned []")
	expect(t, "removed", len(e.rancher.Removed()), 0)
}

func TestOnlyTheQuantityChangesAlsoUnderAnotherEditAndALostAnswer(t *testing.T) {
	e := withRancher(t, rancher.Pool("a", 2, 1, 5, "drainBeforeDelete: true", "futureField: [1, {x: null}]"),
		rancher.Pool("b", 0, 0, 5, "paused: true"))
	e.await("a", 2)
	edit := func(patch string) error {
		_, err := e.Kubectl(e.ctx(), "", "patch", "clusters.provisioning.cattle.io", "prod",
			"--namespace", rancher.Namespace, "--type=json", "-p", patch)
		return err
	}
	spec := func() string {
		return e.kubectl("get", "clusters.provisioning.cattle.io", "prod", "--namespace", rancher.Namespace,
			"-o", "jsonpath={.spec}")
	}
	// Before the first try a pool is put in front, and before the second one is edited.
	// The second try's answer is lost.
	edits := []string{
		`[{"op": "move", "from": "/spec/rkeConfig/machinePools/1", "path": "/spec/rkeConfig/machinePools/0"}]`,
		`[{"op": "add", "path": "/spec/rkeConfig/machinePools/0/displayName", "value": "edited"}]`,
	}
	var mu sync.Mutex
	var beforeOurs string
	tries := 0
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if !patchesCluster(r) {
			apiServer.ServeHTTP(w, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if tries++; tries <= len(edits) {
			if err := edit(edits[tries-1]); err != nil {
				t.Error(err)
			}
			beforeOurs = spec()
		}
		if answer := record(apiServer, r); answer.Code == http.StatusOK {
			http.Error(w, "upstream timed out", http.StatusGatewayTimeout)
		} else {
			replay(w, answer)
		}
	})
	e.run("nodepools", 0)
	e.await("a", 1)
	mu.Lock()
	defer mu.Unlock()
	expect(t, "tries", tries, 2)
	expect(t, "the spec", spec(), strings.Replace(beforeOurs, `"quantity":2`, `"quantity":1`, 1))
	expect(t, "it has the edit", strings.Contains(beforeOurs, "edited"), true)
	expect(t, "removed", len(e.rancher.Removed()), 1)
}

func TestMachinesThatDoNotJoinAreGivenBackAndAWindowRaisesTheMinimum(t *testing.T) {
	e := spare(t)
	// With Machines in the older version only.
	p := startRancher(e, e, strings.ReplaceAll(rancher.CRDs, "v1beta2", "v1beta1"), "v1beta1",
		rancher.Pool("a", 1, 1, 5), rancher.Pool("b", 0, 0, 1), rancher.Pool("bad", 0, 3, 2))
	p.await("a", 1)
	p.rancher.NoBoot.Store(true)
	p.apply(rancher.Workload("web", "a", 3, "3"))
	e.must(e.AwaitUnschedulable(e.ctx(), p.namespace, 2))
	e.kubectl("patch", "clusters.provisioning.cattle.io", "prod", "--namespace", rancher.Namespace, "--type=json", "-p",
		`[{"op": "add",
		"path": "/spec/rkeConfig/machinePools/1/machineDeploymentAnnotations/evenkeel.io~1size-windows",
		"value": "{start: '@daily', duration: 26h, timeZone: Pacific/Chatham, min: 2}"}]`)
	e.install(nodePoolsJob("--set", "jobs.nodepools.failOnDegraded=true")...)
	first := e.run("nodepools", 3)
	expect(t, "the first run", outcome(first), "degraded, 2 changes, InvalidPool bad")
	p.awaitMachines("a", 3)
	p.awaitMachines("b", 2)

	_, code := e.byHand([]string{prodByName, "EVENKEEL_NODEPOOLS_JOIN_TIMEOUT=0s"}, "run", "nodepools")
	expect(t, "the exit code, with the invalid pool still there", code, 3)
	p.await("a", 1)
	expect(t, "removed", fmt.Sprint(p.rancher.Removed()), "[a-02 a-03]")
	expect(t, "at its minimum", p.state("b"), "quantity 2, marked [], cordoned []")
	expect(t, "while it backs off", actions(e.run("nodepools", 3)), "")

	e.kubectl("create", "configmap", api.AutoscalerStatusName, "--namespace=kube-system")
	defer e.kubectl("delete", "configmap", api.AutoscalerStatusName, "--namespace=kube-system")
	expect(t, "beside another autoscaler", string(e.run("nodepools", 0).Result), "skipped")
}

func TestPoolsByHand(t *testing.T) {
	withoutTheJob := installed(t)
	e := startRancher(withoutTheJob, withoutTheJob, rancherCRDs(t), "v1beta2", rancher.Pool("a", 2, 1, 4))
	e.oneIdleNode(2)
	by := func(args ...string) string {
		result, code := e.byHand([]string{prodByName}, append([]string{"nodepool"}, args...)...)
		if code != 0 {
			return fmt.Sprint(code, ": ", result.Summary)
		}
		return actions(result)
	}
	listed := e.succeedByHand([]string{prodByName}, "nodepool", "list")
	expect(t, "the list", strings.Contains(strings.Join(strings.Fields(string(listed.Details)), ""),
		`{"name":"a-02","node":"node-a-02","state":"running"}`), true)
	expect(t, "too large", by("resize", "a", "5"), "1: 5 is over its maximum of 4")
	expect(t, "a dry resize", by("resize", "a", "4", "--dry-run"), "grow a 4")
	expect(t, "a dry removal", by("remove-node", "node-a-02", "--dry-run"), "cordon node-a-02")
	expect(t, "after those", e.state("a"), "quantity 2, marked [], cordoned []")

	expect(t, "a removal", by("remove-node", "node/node-a-02"), "cordon node-a-02, evict, evict, mark a-02, shrink a 1")
	e.await("a", 1)
	expect(t, "the last", by("remove-node", "node-a-01"),
		"1: node node-a-01 stays: its pool would fall below its minimum of 1")
	expect(t, "growth", by("resize", "a", "3"), "grow a 3")
	e.await("a", 3)
	e.settle("web")
	expect(t, "shrinking", strings.HasSuffix(by("resize", "a", "1"), "shrink a 1"), true)
	e.await("a", 1)
	expect(t, "removed", fmt.Sprint(e.rancher.Removed()), "[a-02 a-03 a-04]")
}

func TestRestoreUndoesACordonAndAMark(t *testing.T) {
	e := withRancher(t, rancher.Pool("a", 2, 1, 4))
	e.await("a", 2)
	e.annotateNode("node-a-02", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true")
	expect(t, "killed", e.killAfter("nodepools", 3), true)
	expect(t, "state", e.state("a"), "quantity 2, marked [a-01], cordoned [node-a-01]")
	e.patchLease("nodepools", `{"holderIdentity": null}`)
	result, code := e.byHand([]string{prodByName}, "run", "nodepools", "--restore")
	expect(t, "the restore", fmt.Sprint(actions(result), " ", code),
		"fence a, unmark a-01, uncordon node-a-01, forget a 0")
	expect(t, "state", e.state("a"), "quantity 2, marked [], cordoned []")
}
