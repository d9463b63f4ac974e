package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// A jobScenario is work for one job.
type jobScenario struct {
	job, name string
	// actions are those of the undisturbed runs, sorted. They keep a scenario from quietly losing its point.
	actions string
	setUp   func(env) jobStage
}

// A jobStage is a scenario that has been set up. Its functions take the env of the case that calls them.
type jobStage struct {
	// flags are added to the job's command.
	flags []string
	// reset gives the job its work again.
	reset func(env)
	// settle lets the rest of the cluster react to a run, and checks what must hold wherever a run stops.
	// It may be nil.
	settle func(env)
	// state describes the cluster, without times and random names, so that two endings can be compared.
	state func(env) string
	// edits has, for each kind of write that the job makes, a change by someone else to the same object.
	edits map[string]objectEdit
	// beforeCall runs before each of the job's calls, and not on the test's goroutine. It may be nil.
	beforeCall func(e env, kind string) error
	// remote is the Rancher that some of the job's calls go to. It may be nil.
	remote *remoteRancher
}

// A jobEnding is where a job's runs have led, once one of them found nothing to do.
type jobEnding struct {
	state string
	// calls and actions are of the runs before that one.
	calls   []passedCall
	actions []string
}

func TestFaultsOfTheJobsEndAsAnUndisturbedRunDoes(t *testing.T) {
	runFirst(t)
	installed(t, jobScenarioValues...).injectFaults(jobScenarios)
}

// injectFaults checks that each scenario ends with a fault as it does with none.
func (e env) injectFaults(scenarios []jobScenario) {
	all, seed := faultSettings(e.t)
	random := rand.New(rand.NewPCG(seed, 0))
	e.letJobsWatch()

	assigned := assignJobFaults(scenarios, all, random)
	for i, scenario := range scenarios {
		if len(assigned[i]) == 0 {
			continue
		}
		// Each scenario has its own source, so that -run does not change what is drawn.
		random := rand.New(rand.NewPCG(random.Uint64(), 0))
		e.t.Run(scenario.job+" "+scenario.name, func(t *testing.T) {
			e := env{e.Cluster, t}
			stage := scenario.setUp(e)
			want := e.runToEnd(scenario.job, stage, nil, faultPoint{}, nil)
			t.Logf("undisturbed, it ends in:\n%s", want.state)
			if got := strings.Join(want.actions, " "); got != scenario.actions {
				t.Fatalf("undisturbed, its actions are %q, want %q", got, scenario.actions)
			}
			check := func(name string, fault *jobFault, at faultPoint, watches *watchFault) {
				t.Run(name, func(t *testing.T) {
					got := env{e.Cluster, t}.runToEnd(scenario.job, stage, fault, at, watches)
					if got.state != want.state {
						t.Errorf("it ends in:\n%s\nand undisturbed in:\n%s", got.state, want.state)
					}
				})
			}
			watched := 0
			for _, fault := range assigned[i] {
				for _, at := range pointsFor(t, fault, want.calls, all, random) {
					name := fmt.Sprint(fault.name, " at ", at)
					check(name, fault, at, nil)
					// Each run takes a second longer in watch mode, so a sample has one such case for a job.
					if at.changes() && stage.flags == nil && (all || watched == 0) {
						watches := &watchFaults[(i+watched)%len(watchFaults)]
						check(name+" with "+watches.name+" watches", fault, at, watches)
						watched++
					}
				}
			}
		})
	}
}

func faultSettings(t *testing.T) (all bool, seed uint64) {
	extent := os.Getenv("EVENKEEL_TEST_FAULTS")
	if extent != "" && extent != "all" {
		t.Fatalf("EVENKEEL_TEST_FAULTS is %q; use all, or leave it out for a sample", extent)
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("EVENKEEL_TEST_SEED"), "0"), 10, 64)
	if err != nil {
		t.Fatalf("EVENKEEL_TEST_SEED: %v", err)
	}
	t.Logf("EVENKEEL_TEST_SEED=%d", seed)
	return extent == "all", seed
}

// assignJobFaults returns the faults for each scenario. A sample has one scenario of each job, and each fault once.
func assignJobFaults(scenarios []jobScenario, all bool, random *rand.Rand) [][]*jobFault {
	assigned := make([][]*jobFault, len(scenarios))
	var chosen []int
	for _, i := range random.Perm(len(scenarios)) {
		if all || !slices.ContainsFunc(chosen, func(j int) bool { return scenarios[j].job == scenarios[i].job }) {
			chosen = append(chosen, i)
		}
	}
	for n, f := range random.Perm(len(jobFaults)) {
		for place, i := range chosen {
			if all || n%len(chosen) == place {
				assigned[i] = append(assigned[i], &jobFaults[f])
			}
		}
	}
	return assigned
}

// pointsFor returns the calls at which to inject the fault: all that it suits, or for a sample one of them.
// A sample prefers the steps of the job's plan.
func pointsFor(t *testing.T, fault *jobFault, calls []passedCall, all bool, random *rand.Rand) (points []faultPoint) {
	for _, call := range calls {
		if fault.suits(call) {
			points = append(points, call.faultPoint)
		}
	}
	if len(points) == 0 {
		t.Fatalf("%s suits none of %v", fault.name, calls)
	}
	// Parallel writes come in any order.
	slices.SortFunc(points, func(a, b faultPoint) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.n, b.n))
	})
	if all {
		return points
	}
	if slices.ContainsFunc(points, faultPoint.changes) {
		points = slices.DeleteFunc(points, func(p faultPoint) bool { return !p.changes() })
	}
	return []faultPoint{points[random.IntN(len(points))]}
}

// runToEnd runs the job until a run that the fault did not hit has an empty plan. The fault may be nil.
// With watches, the runs are those of watch mode.
func (e env) runToEnd(
	job string, stage jobStage, fault *jobFault, at faultPoint, watches *watchFault,
) (ending jobEnding) {
	const maxRuns = 8
	e.forgetResult(job)
	e.expireLease(job)
	stage.reset(e)
	proxy := &faultProxy{env: e, job: job, stage: stage, fault: fault, at: at, counts: map[string]int{}}
	defer e.Intercept(nil)
	runJob, intercept := proxy.runJob, proxy.intercept
	if watches != nil {
		watcher := &steppedWatcher{faultProxy: proxy, watches: watches}
		runJob, intercept = watcher.step, watcher.intercept
		defer watcher.stop()
	}
	e.Intercept(intercept)
	if stage.remote != nil {
		stage.remote.intercept(intercept)
	}

	pending, timeout, actions := fault != nil, time.Duration(0), map[string]bool{}
	if pending {
		timeout = fault.runTimeout
	}
	for range maxRuns {
		ending.calls = proxy.passedSoFar()
		run, result, fired := runJob(timeout)
		if stage.settle != nil {
			stage.settle(e)
		}
		for _, change := range result.Changes {
			actions[change.Action] = true
		}
		switch {
		case pending && fired:
			pending, timeout = false, 0
			e.expectHit(job, fault, run, result)
		case timeout > 0 && run.ExitCode != 0: // this machine is too slow to reach the point in that time
			timeout *= 2
			e.expireLease(job)
		case run.ExitCode != 0 || result.Result == report.Skipped:
			e.t.Fatalf("a run with no fault: %+v", run)
		case len(result.Changes)+result.Deferred > 0:
		case pending:
			e.t.Fatalf("the fault never fired, in %v", ending.calls)
		default:
			ending.state, ending.actions = stage.state(e)+"\n"+verdictOf(result), slices.Sorted(maps.Keys(actions))
			return ending
		}
	}
	e.t.Fatalf("after %d runs the plan is still not empty, in:\n%s", maxRuns, stage.state(e))
	return ending
}

// expectHit checks how the run ended in which the fault fired.
func (e env) expectHit(job string, fault *jobFault, run testcluster.Run, result report.Job) {
	reported := result.Result == report.Done || result.Result == report.Degraded
	switch fault.exitCode {
	case exitKilled:
		reported = run.Output == ""
	case 1:
		reported = result.Result == report.Failed && contains(e.t, result.Summary, fault.summary)
	}
	if run.ExitCode != fault.exitCode || !reported {
		e.t.Errorf("want exit code %d and a report that fits %q, got %+v", fault.exitCode, fault.name, run)
	}
	// After any other fault the run must have released the Lease, or the next is skipped.
	if fault.leavesLease {
		e.expireLease(job)
	}
}

func verdictOf(result report.Job) string {
	var reasons []string
	for _, finding := range result.Findings {
		reasons = append(reasons, finding.Reason)
	}
	return fmt.Sprintf("%s %v: %s", result.Result, reasons, result.Summary)
}

// expireLease backdates the job's Lease, so that the test need not wait 30 seconds for it to expire.
func (e env) expireLease(job string) {
	e.patchLease(job, `{"renewTime": `+asJSON(metav1.NewMicroTime(time.Now().Add(-time.Minute)))+`}`)
}

// startPod starts the CronJob's pod with other arguments, and returns its Job. It has the reports printed, since a
// fault may keep one from being stored.
func (p *faultProxy) startPod(timeout time.Duration, change func(*corev1.Container)) *batchv1.Job {
	batch := p.Client.BatchV1()
	cronJob, err := batch.CronJobs(testcluster.Namespace).Get(p.ctx(), "evenkeel-"+p.job, metav1.GetOptions{})
	p.must(err)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{GenerateName: p.job + "-"}, Spec: cronJob.Spec.JobTemplate.Spec}
	job.Spec.BackoffLimit = new(int32(0))
	container := &job.Spec.Template.Spec.Containers[0]
	change(container)
	if container.Args = append(container.Args, "-o", "json"); timeout > 0 {
		i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "EVENKEEL_RUN_TIMEOUT" })
		container.Env[i].Value = timeout.String()
	}
	job, err = batch.Jobs(testcluster.Namespace).Create(p.ctx(), job, metav1.CreateOptions{})
	p.must(err)
	return job
}

// runJob runs the CronJob's pod once.
func (p *faultProxy) runJob(timeout time.Duration) (run testcluster.Run, result report.Job, fired bool) {
	job := p.startPod(timeout, func(c *corev1.Container) { c.Args = append(c.Args, p.stage.flags...) })

	// A late write needs the pod's rights, which go with the Job.
	_, err := p.AwaitJob(p.ctx(), job.Name)
	p.must(err)
	fired = p.endRun()
	if run = p.awaitJob(job.Name); run.ExitCode == exitKilled {
		return run, result, fired
	}
	var printed report.Report
	if err := json.Unmarshal([]byte(run.Output), &printed); err != nil {
		p.t.Fatalf("%v in %+v", err, run)
	}
	return run, printed.Jobs[0], fired
}
