package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

var twoAddresses, fiveEach = []string{ipA, ipB}, map[string]int{ipA: 5, ipB: 5}

func patchesNode(r *http.Request) bool {
	return r.Method == http.MethodPatch && strings.HasPrefix(r.URL.Path, "/api/v1/nodes/")
}

// holdNodePatches keeps a run at its first writes. await returns once it is there.
func (e env) holdNodePatches() (await, release func()) {
	var arrived atomic.Bool
	released := make(chan struct{})
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if patchesNode(r) {
			arrived.Store(true)
			<-released
		}
		apiServer.ServeHTTP(w, r)
	})
	release = sync.OnceFunc(func() { close(released) })
	e.t.Cleanup(release)
	return func() {
		e.eventually("the run to start writing", func() error {
			if !arrived.Load() {
				return fmt.Errorf("no patch yet:\n%s", e.Logs(3))
			}
			return nil
		})
	}, release
}

func TestJobsAreOffAndHaveNoRightsUntilEnabled(t *testing.T) {
	out := shared(t).kubectl("get", "cronjobs,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings",
		"--all-namespaces", "-o", "name")
	expect(t, "objects for the one job that is on", strings.Contains(out, "evenkeel-placement"), true)
	for _, job := range []string{
		"evenkeel-lbip", "evenkeel-egress", "evenkeel-typha", "evenkeel-nodepools", "evenkeel-cron",
	} {
		expect(t, "objects for "+job, strings.Contains(out, job), false)
	}
}

func TestCronJobsFireOnTheirScheduleWithTheirOwnRights(t *testing.T) {
	runFirst(t)
	e := spare(t)
	e.createTypha(testcluster.NewTypha(metav1.NamespaceSystem, 1))
	e.install(lbip(twoAddresses,
		"--set", "jobs.lbip.schedule=* * * * *,jobs.typha.enabled=true,jobs.typha.timeZone=Asia/Kathmandu")...)
	for request, want := range map[string]string{
		"patch nodes":            "lbip",
		"list volumeattachments": "lbip",
		"patch deployments/calico-typha --subresource=scale -n kube-system": "typha",
		"update lease/evenkeel-lbip -n evenkeel-system":                     "lbip",
		"patch configmap/evenkeel-typha -n evenkeel-system":                 "typha",
		"patch deployments/calico-typha -n kube-system":                     "",
		"patch deployments/coredns --subresource=scale -n kube-system":      "",
		"get secret/evenkeel-webhook-tls -n evenkeel-system":                "",
		"create configmaps -n evenkeel-system":                              "",
		"delete nodes":                                                      "",
		"list pods":                                                         "",
	} {
		for _, job := range []string{"lbip", "typha"} {
			expect(t, job+" may "+request, e.canAs("evenkeel-"+job, request), job == want)
		}
	}
	e.eventually("lbip to fire", func() error { return e.checkLoads(fiveEach) })
	e.awaitThreeTyphas(metav1.NamespaceSystem)
}

func TestARunActsReportsAndThenChangesNothing(t *testing.T) {
	e := spare(t)
	e.install(lbip(twoAddresses, "--set", "jobs.lbip.maxChanges=7")...)

	first := e.run("lbip", 0)
	expect(t, "at the limit", fmt.Sprint(outcome(first), " ", first.Deferred), "done, 7 changes, ChangeLimit 3")
	e.expectLoads(map[string]int{"": 3, ipA: 4, ipB: 3})
	// Without these two, the job makes them again, under its own rights.
	remove := []string{
		"delete", "lease,configmap", "evenkeel-lbip", "--namespace", testcluster.Namespace, "--ignore-not-found",
	}
	e.kubectl(remove...)
	defer e.kubectl(remove...) // Helm does not own the new ones
	expect(t, "the rest", outcome(e.run("lbip", 0)), "done, 3 changes")
	e.expectLoads(fiveEach)
	expect(t, "Events on nodes", len(e.events(metav1.NamespaceDefault, "reason=Assign,involvedObject.kind=Node")), 10)

	writes := e.writesDuring(func() { expect(t, "a settled run", outcome(e.run("lbip", 0)), "done, 0 changes") })
	delete(writes, "leases")
	expect(t, "its writes besides the Lease", fmt.Sprint(writes), "map[configmaps:1]")
}

func TestADryRunWritesNothingAndShowsWhatARunThenDoes(t *testing.T) {
	e := spare(t)
	e.createTypha(testcluster.NewTypha(metav1.NamespaceSystem, 1))
	e.install(lbip(twoAddresses, "--set", "jobs.defaults.dryRun=true,"+typhaByHand)...)

	before := len(e.calls())
	for job, want := range map[string]string{"lbip": "dry run, 10 to change", "typha": "dry run, 1 to change"} {
		if run := e.awaitJob(e.startJob(job)); run.ExitCode != 0 || !contains(t, run.Output, want) {
			t.Errorf("want %q, got %+v", want, run)
		}
	}
	calls := e.calls()[before:]
	expect(t, "the runs made calls", len(calls) > 0, true)
	for _, call := range calls {
		expect(t, "writes, in "+call.String(), call.Writes(), false)
	}
	expect(t, "may patch nodes", e.canAs("evenkeel-lbip", "patch nodes"), false)
	expect(t, "webhooks", e.kubectl("get", "mutatingwebhookconfiguration", testcluster.Release,
		"-o", "jsonpath={.webhooks[*].name}"), "pods.evenkeel.io namespaces.evenkeel.io policies.evenkeel.io")

	settings := []string{"EVENKEEL_LB_IPS=" + ipA + ", " + ipB + ",", "EVENKEEL_LB_NODE_SELECTOR=" + onSpot}
	planned := e.succeedByHand(settings, "run", "lbip", "--dry-run")
	e.expectLoads(map[string]int{"": 10})
	done, code := e.byHand(settings, "run", "lbip")
	expect(t, "exit code", code, 0)
	expect(t, "changes", asJSON(done.Changes), asJSON(planned.Changes))
	e.expectLoads(fiveEach)
}

func TestTwoRunsAtOnceActOnce(t *testing.T) {
	e := installed(t, lbipAndTypha...)
	await, release := e.holdNodePatches()
	writes := e.writesDuring(func() {
		first := e.startJob("lbip")
		await()
		holder := e.kubectl("get", "lease", "evenkeel-lbip", "--namespace", testcluster.Namespace,
			"-o", "jsonpath={.spec.holderIdentity}")
		second := e.awaitJob(e.startJob("lbip"))
		if second.ExitCode != 0 ||
			!strings.Contains(second.Output, "skipped (0 changed). another run, "+holder+", holds the Lease") {
			t.Errorf("the second run: %+v", second)
		}
		release()
		expect(t, "the first run's exit code", e.awaitJob(first).ExitCode, 0)
	})
	expect(t, "nodes patched, results stored", fmt.Sprint(writes["nodes"], writes["configmaps"]), "10 1")
	e.expectLoads(fiveEach)
}

func TestTwoFirstRunsRaceToCreateTheLease(t *testing.T) {
	e := installed(t, lbipAndTypha...)
	e.kubectl("delete", "lease", "evenkeel-lbip", "--namespace", testcluster.Namespace, "--ignore-not-found")
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if r.Method == http.MethodPut && sentAs(r, "evenkeel-lbip") {
			_, err := e.Client.CoordinationV1().Leases(testcluster.Namespace).Create(e.ctx(), &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Name: "evenkeel-lbip"},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("faster"), RenewTime: new(metav1.NowMicro())},
			}, metav1.CreateOptions{})
			expect(t, "the other run's error", err, nil)
		}
		apiServer.ServeHTTP(w, r)
	})
	run := e.awaitJob(e.startJob("lbip"))
	if run.ExitCode != 0 || !strings.Contains(run.Output, "another run, faster,") {
		t.Errorf("the slower run: %+v", run)
	}
}

func TestEventsThatHangCostOnlyEvents(t *testing.T) {
	e := installed(t, lbipAndTypha...)
	var hung atomic.Bool
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/events") {
			hung.Store(true)
			<-t.Context().Done()
			return
		}
		apiServer.ServeHTTP(w, r)
	})
	expect(t, "outcome", outcome(e.run("lbip", 0)), "done, 10 changes")
	expect(t, "an Event hung", hung.Load(), true)
	expect(t, "the next run", outcome(e.run("lbip", 0)), "done, 0 changes")
}

func TestARunThatLosesItsLeaseStopsWriting(t *testing.T) {
	e := installed(t, lbipAndTypha...)
	await, _ := e.holdNodePatches()
	name := e.startJob("lbip")
	await()
	writes := e.writesDuring(func() {
		e.patchLease("lbip", `{"holderIdentity":"another"}`)
		if run := e.awaitJob(name); run.ExitCode != 1 || !strings.Contains(run.Output, "Lease was lost") {
			t.Errorf("the run: %+v", run)
		}
	})
	delete(writes, "leases") // it may have renewed just before
	expect(t, "writes", fmt.Sprint(writes), "map[]")
}

// killAfter runs a job, and kills it once the API server has taken its nth write, before it hears so.
func (e env) killAfter(job string, n int) (killed bool) {
	var mu sync.Mutex
	writes := 0
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if r.Method == http.MethodGet || triesAPatch(r) || !sentAs(r, "evenkeel-"+job) {
			apiServer.ServeHTTP(w, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		switch writes++; {
		case writes < n:
			apiServer.ServeHTTP(w, r)
		case writes == n:
			apiServer.ServeHTTP(httptest.NewRecorder(), r)
			e.Kubelet.Kill("evenkeel-" + job)
		}
	})
	defer e.Intercept(nil)
	return e.awaitJob(e.startJob(job)).ExitCode == 137
}

func TestARunKilledAfterAnyWriteIsFinishedByTheNext(t *testing.T) {
	slow(t)
	e := installed(t, lbipAndTypha...)
	e.createTypha(testcluster.NewTypha(metav1.NamespaceSystem, 1))
	e.run("lbip", 0)
	for _, c := range []struct {
		job     string
		writes  int
		disturb func()
		state   func() string
	}{
		// The Lease, three nodes, the result, their Events and the Lease again.
		{"lbip", 9, func() {
			e.annotate(ipA, "spot-0", "spot-1", "spot-2", "spot-3", "spot-4", "spot-5", "on-demand-0")
			e.annotate(ipB, "spot-6", "spot-7", "spot-8")
			e.annotate("", "spot-9")
		}, func() string { return fmt.Sprint(e.addresses()) }},
		{"typha", 5, func() { e.scaleTypha(1) }, func() string {
			return fmt.Sprint(e.typhaReplicas(metav1.NamespaceSystem))
		}},
	} {
		c.disturb()
		e.run(c.job, 0)
		want := c.state()
		for n := 1; n <= c.writes; n++ {
			c.disturb()
			if !e.killAfter(c.job, n) {
				t.Fatalf("%s ended before write %d", c.job, n)
			}
			e.expireLease(c.job)
			expect(t, "the next run", e.run(c.job, 0).Result, report.Done)
			expect(t, fmt.Sprintf("the end state of %s, killed after write %d", c.job, n), c.state(), want)
		}
	}
}

func TestARunPlansAgainWhenANodeChangesUnderIt(t *testing.T) {
	e := installed(t, lbipAndTypha...)
	await, release := e.holdNodePatches()
	name := e.startJob("lbip")
	await()
	e.annotate(ipB, "spot-0", "spot-1", "spot-2")
	e.kubectl("label", "node", "spot-3", "evenkeel.io/ignore=true")
	e.kubectl("annotate", "node", "spot-4", "example.com/other=kept")
	release()

	expect(t, "exit code", e.awaitJob(name).ExitCode, 0)
	expect(t, "the ignored node's address", e.addresses()["spot-3"], "")
	result, err := e.Result(e.ctx(), "lbip")
	e.must(err)
	expect(t, "the run changed some nodes", len(result.Changes) > 0, true)
	for _, change := range result.Changes {
		// It may move one of them for balance, but only knowing what is there.
		stale := change.From == "" && slices.Contains([]string{"spot-0", "spot-1", "spot-2"}, change.Name)
		expect(t, "an overwrite of "+change.Name, stale, false)
	}
	expect(t, "another's annotation",
		e.kubectl("get", "node", "spot-4", "-o", `jsonpath={.metadata.annotations.example\.com/other}`), "kept")
	expect(t, "the next run", outcome(e.run("lbip", 0)), "done, 0 changes")
}

func TestOneRefusedWriteDoesNotStopTheOthers(t *testing.T) {
	e := installed(t, lbipAndTypha...)
	var busy atomic.Int32
	e.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		switch {
		case patchesNode(r) && strings.HasSuffix(r.URL.Path, "/spot-4"):
			http.Error(w, "a policy says no", http.StatusForbidden)
		case patchesNode(r) && busy.Add(1) <= 3:
			http.Error(w, "later", http.StatusTooManyRequests)
		default:
			apiServer.ServeHTTP(w, r)
		}
	})
	expect(t, "outcome", outcome(e.run("lbip", 1)), "failed, 9 changes, WriteFailed spot-4")
}

func TestAMissingRightIsNamed(t *testing.T) {
	e := spare(t)
	e.install(lbip(twoAddresses, "--set", "jobs.defaults.backoffLimit=0")...)
	for _, c := range []struct{ role, patch, request, want string }{
		{"clusterrole", "/rules/0/verbs/1", "patch nodes", `cannot patch resource "nodes"`},
		{"clusterrole", "/rules/1", "list volumeattachments", `cannot list resource "volumeattachments"`},
		{"role", "/rules/1", "get lease/evenkeel-lbip -n evenkeel-system", `cannot get resource "leases"`},
	} {
		e.kubectl("patch", c.role, "evenkeel-lbip", "--namespace", testcluster.Namespace, "--type=json",
			"-p", `[{"op":"remove","path":"`+c.patch+`"}]`)
		e.eventually("the right to go", func() error {
			if e.canAs("evenkeel-lbip", c.request) {
				return fmt.Errorf("it may still %s", c.request)
			}
			return nil
		})
		if run := e.awaitJob(e.startJob("lbip")); run.ExitCode != 1 || !contains(t, run.Output, c.want) {
			t.Errorf("want exit code 1 and %q, got %+v", c.want, run)
		}
	}
}

func TestBadSettingsAreNotRetried(t *testing.T) {
	e := spare(t)
	e.install("--set", "jobs.typha.enabled=true,jobs.typha.rule=lineal,jobs.typha.schedule="+testcluster.Never)
	name := e.startJob("typha")
	e.kubectl("wait", "job", name, "--namespace", testcluster.Namespace, "--timeout=3m",
		`--for=jsonpath={.status.conditions[0].reason}=PodFailurePolicy`)
	if run := e.awaitJob(name); run.ExitCode != 2 || !strings.Contains(run.Output, `EVENKEEL_TYPHA_RULE: "lineal"`) {
		t.Errorf("the run: %+v", run)
	}
}

func TestOneProcessInPlaceOfTheCronJobs(t *testing.T) {
	e := spare(t)
	e.createTypha(testcluster.NewTypha(metav1.NamespaceSystem, 1))
	e.install(lbip(twoAddresses, "--set", "cron.enabled=true,jobs.placement.enabled=false,jobs.lbip.schedule=@every 1s",
		"--set", "jobs.typha.enabled=true,jobs.typha.schedule=@every 1s,jobs.typha.timeZone=Europe/Oslo",
		"--set", "jobs.typha.scaleDownDelay=3s")...)
	expect(t, "CronJobs", e.kubectl("get", "cronjobs", "--namespace", testcluster.Namespace, "-o", "name"), "")
	for _, replicas := range []int{1, 6} {
		e.putSpotNodesOnIPA()
		e.scaleTypha(replicas)
		e.eventually("lbip to run", func() error { return e.checkLoads(fiveEach) })
		e.eventually("typha to run", func() error {
			if n := e.typhaReplicas(metav1.NamespaceSystem); n != 3 {
				return fmt.Errorf("%d replicas", n)
			}
			return nil
		})
	}

	pod := e.cronPods()[0]
	e.scaleCron(0)
	e.must(e.AwaitPods(e.ctx(), testcluster.Namespace, cronPods, 0))
	expect(t, "exit codes", fmt.Sprint(e.Kubelet.ExitCodes(pod.UID)), "[0]")
	expect(t, "Lease holders", e.kubectl("get", "leases", "evenkeel-lbip", "evenkeel-typha",
		"--namespace", testcluster.Namespace, "-o", "jsonpath={.items[*].spec.holderIdentity}"), "")
}
