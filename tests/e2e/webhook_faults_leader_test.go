package e2e

import (
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// loseLeader signals the leader. One that is diverted first gets no calls from the API server, only from the others.
func (s storm) loseLeader(signal syscall.Signal, diverted bool) (lose, thaw func()) {
	leader, _ := s.roles()
	process := s.Kubelet.Process(leader)
	if diverted {
		s.Divert(leader)
	}
	thaw = func() {
		_ = process.Signal(syscall.SIGCONT) // one that was killed is gone
		if diverted {
			s.env.kubectl("delete", "pod", leader.Name, "--namespace", testcluster.Namespace)
		}
		s.must(s.AwaitWebhook(s.ctx()))
	}
	return func() { s.must(process.Signal(signal)) }, thaw
}

func (s storm) callWith(failurePolicy string, timeoutSeconds int) (undo func()) {
	set := func(policy string, seconds int) {
		s.env.kubectl("patch", "mutatingwebhookconfiguration", testcluster.Release, "-p",
			fmt.Sprintf(`{"webhooks":[{"name":"pods.evenkeel.io","failurePolicy":%q,"timeoutSeconds":%d}]}`, policy, seconds))
	}
	set(failurePolicy, timeoutSeconds)
	return func() { set("Ignore", 10) }
}

// createThrough creates the pods itself, a few at a time, so that the machine's own delays stay small.
func (s storm) createThrough(fault func()) {
	var creates errgroup.Group
	creates.SetLimit(16)
	at := s.size/10 + s.random.IntN(s.size/3)
	for i := range s.size {
		if i == at {
			fault()
		}
		creates.Go(func() error {
			_, err := s.Client.CoreV1().Pods(s.name).Create(s.ctx(), barePod(fmt.Sprint("web-", i)), metav1.CreateOptions{})
			return err
		})
	}
	s.must(creates.Wait())
	s.awaitPods("", s.size)
	s.eventually("the pods to be bound", func() error {
		pending, err := s.Client.CoreV1().Pods(s.name).List(s.ctx(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
		if err == nil && len(pending.Items) > 0 {
			err = fmt.Errorf("%d are not", len(pending.Items))
		}
		return err
	})
}

// handOver stops the leader while its watch lags, so that only its reservations can tell its successor of the latest pods.
func (s storm) handOver() {
	leader, _ := s.roles()
	defer s.callWith("Fail", 10)()
	defer s.SetLag(0)
	s.SetLag(50 * time.Millisecond)
	s.createThrough(func() { s.must(s.Kubelet.Process(leader).Signal(syscall.SIGTERM)) })
	s.expectExact()
	s.env.kubectl("delete", "pod", leader.Name, "--namespace", testcluster.Namespace)
	s.must(s.AwaitWebhook(s.ctx()))
}

func (s storm) failOver(signal syscall.Signal, replicas int) {
	s.scaleWebhook(replicas)
	defer s.scaleWebhook(2)
	_, followers := s.roles()
	lose, thaw := s.loseLeader(signal, true)
	defer thaw()
	// So that a call that fails is a create that fails.
	defer s.callWith("Fail", 10)()
	s.awaitPolicy(web, "split")
	ofFollowers := func(series string) (sum int) {
		for _, pod := range followers {
			n, err := s.metricOf(pod, series)
			s.must(err)
			sum += n
		}
		return sum
	}
	slow := func() int {
		const calls = `evenkeel_admission_duration_seconds_bucket{resource="pods",le="%s"}`
		return ofFollowers(fmt.Sprintf(calls, "+Inf")) - ofFollowers(fmt.Sprintf(calls, "1"))
	}
	slowBefore := slow()

	s.createThrough(lose)
	expect(s.t, "calls that took over a second", slow()-slowBefore, 0)
	expect(s.t, "new leaders", ofFollowers("evenkeel_leader"), 1)
	if off, unplaced := s.missed(); off*100 > s.size || unplaced > 0 {
		s.t.Error("want every pod placed, and the split within 1%")
	}
}

// loseCalls leaves the leader in the Service. The calls that the API server sends it are lost, and those pods unplaced.
func (s storm) loseCalls(signal syscall.Signal) {
	lose, thaw := s.loseLeader(signal, false)
	func() {
		defer thaw()
		defer s.callWith("Ignore", 2)()
		s.burst(lose)
		// Pods are placed again with no help from the old leader.
		s.awaitPolicy(web, "split")
	}()
	if off, unplaced := s.missed(); (off-unplaced)*100 > s.size {
		s.t.Error("the split is off by more than its unplaced pods and 1%")
	}
	s.roles()
	s.expectMended(30)
}
