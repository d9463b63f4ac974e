package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// A watchFault is what becomes of every watch between a job's runs.
type watchFault struct {
	name   string
	answer http.HandlerFunc
}

var watchFaults = []watchFault{
	{"stuck", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush() // the caller may be gone
		<-r.Context().Done()
	}},
	{"cut", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
	{"expired", func(w http.ResponseWriter, _ *http.Request) {
		heldCall{w: w}.refuse(apierrors.NewResourceExpired("too old resource version"))
	}},
}

// isLongWatch leaves out the short ones by which a run catches up.
func isLongWatch(r *http.Request) bool {
	return r.URL.Query().Has("watch") && r.URL.Query().Get("timeoutSeconds") != "1"
}

// letJobsWatch lets the CronJobs' accounts stand in for that of watch mode, so that both modes share one release.
func (e env) letJobsWatch() {
	const name = "test-watcher"
	e.kubectl("create", "clusterrole", name, "--verb=watch", "--resource=*.*")
	e.kubectl("create", "clusterrolebinding", name, "--clusterrole", name,
		"--group=system:serviceaccounts:"+testcluster.Namespace)
	e.t.Cleanup(func() { e.kubectl("delete", "clusterrole,clusterrolebinding", name) })
}

// A steppedWatcher is `evenkeel cron --watch` with one job. It starts a run only when the test is ready for one, so its
// writes come in the same order as the CronJob's.
type steppedWatcher struct {
	*faultProxy
	watches *watchFault

	// These are of the process, which has no Job while there is none.
	jobName string
	timeout time.Duration
	pod     atomic.Pointer[corev1.Pod]
	allowed atomic.Int64
}

func (s *steppedWatcher) intercept(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	switch {
	case !s.isOfTheJob(r) || r.Method != http.MethodGet:
		s.faultProxy.intercept(w, r, apiServer)
	case isLongWatch(r):
		s.watches.answer(w, r)
	default:
		// A run starts by reading its Lease, and ends by printing its result.
		_ = testcluster.Eventually(r.Context(), "the run's turn", func() error {
			if strings.Contains(r.URL.Path, "/leases/") && len(s.results()) >= int(s.allowed.Load()) {
				return errors.New("the test has yet to allow it")
			}
			return nil
		})
		apiServer.ServeHTTP(w, r)
	}
}

// results returns those that the process has printed in full.
func (s *steppedWatcher) results() (all []report.Job) {
	pod := s.pod.Load()
	if pod == nil {
		return nil
	}
	text, _ := os.ReadFile(s.Kubelet.LogPath(pod)) // it may not have started
	var printed strings.Builder
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, `{"time"`) {
			printed.WriteString(line)
		}
	}
	for decoder := json.NewDecoder(strings.NewReader(printed.String())); ; {
		var next report.Report
		if decoder.Decode(&next) != nil {
			return all
		}
		all = append(all, next.Jobs...)
	}
}

func (s *steppedWatcher) start(timeout time.Duration) {
	s.timeout, s.jobName = timeout, s.startPod(timeout, func(c *corev1.Container) {
		i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return strings.HasSuffix(v.Name, "_DRY_RUN") })
		c.Args, c.Env = []string{"cron", "--watch"}, append(c.Env,
			corev1.EnvVar{Name: strings.Replace(c.Env[i].Name, "DRY_RUN", "SCHEDULE", 1), Value: "@every 1s"},
			corev1.EnvVar{Name: "EVENKEEL_HEALTH_ADDR", Value: "127.0.0.1:0"})
	}).Name
	s.eventually("the pod to start", func() error {
		pods, err := s.Client.CoreV1().Pods(testcluster.Namespace).
			List(s.ctx(), metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "=" + s.jobName})
		if err != nil || len(pods.Items) == 0 || s.Kubelet.Process(&pods.Items[0]) == nil {
			return fmt.Errorf("it has no process: %w", err)
		}
		s.pod.Store(&pods.Items[0])
		return nil
	})
}

func (s *steppedWatcher) stop() {
	if s.jobName != "" {
		s.Kubelet.Kill("evenkeel-" + s.job)
		s.awaitJob(s.jobName)
		s.jobName = ""
		s.allowed.Store(0)
		s.pod.Store(nil)
	}
}

// step is runJob for one run of the process, with the exit code that such a result has.
func (s *steppedWatcher) step(timeout time.Duration) (run testcluster.Run, result report.Job, fired bool) {
	if s.jobName == "" || timeout != s.timeout {
		s.stop()
		s.start(timeout)
	}
	n := int(s.allowed.Add(1))
	s.eventually("a run to end", func() error {
		select {
		case <-s.Kubelet.Process(s.pod.Load()).Done():
			run.ExitCode = s.Kubelet.Process(s.pod.Load()).ExitCode()
			return nil
		default:
		}
		results := s.results()
		if len(results) < n {
			return fmt.Errorf("%d of %d have", len(results), n)
		}
		if result, run.Output = results[n-1], asJSON(results[n-1]); result.Result == report.Failed {
			run.ExitCode = 1
		}
		return nil
	})
	if fired = s.endRun(); run.Output == "" {
		s.stop()
	}
	return run, result, fired
}
