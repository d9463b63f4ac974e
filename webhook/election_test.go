package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// A memo is a register in memory. The end-to-end tests have the real Lease.
type memo struct {
	holdings
	mu     sync.Mutex
	claims int
	broken bool
}

func newMemo(holder string) *memo {
	m := &memo{}
	m.set(holder)
	return m
}

func (m *memo) doubt() {}

func (m *memo) claim(_ context.Context, from *holding, address string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken {
		return errors.New("the API server is down")
	}
	if m.view() == from {
		m.claims++
		m.set(address)
	}
	return nil
}

func (s *testServer) term() *term { return s.election.current.Load() }

// startReplicas returns the leader first. No watch shows their pods, so all stay reserved.
func startReplicas(t *testing.T, register *memo, n int) (all []*testServer) {
	certificate := newCertificate()
	for range n {
		s := startReplica(t, certificate, register, func(s *testServer) { s.shutdownDelay = time.Hour })
		eventually(t, "the replica to find its place", func() bool { return s.term().settled() })
		all = append(all, s)
	}
	return all
}

var slotInPatch = regexp.MustCompile(`"evenkeel.io/slot":"(\d+)"`)

func (s *testServer) admitOne() int {
	s.t.Helper()
	found := slotInPatch.FindSubmatch(s.allowed(s.post(reviewOf(plainPod))).Patch)
	if found == nil {
		s.t.Error("the pod got no slot")
		return -1
	}
	return must(strconv.Atoi(string(found[1])))
}

func expectEachOnce(t *testing.T, slots []int) {
	t.Helper()
	slices.Sort(slots)
	for i, slot := range slots {
		if slot != i {
			t.Fatalf("want each of the first slots once, got %v", slots)
		}
	}
}

func TestFollowersForwardToOneLedger(t *testing.T) {
	all := startReplicas(t, newMemo(""), 3)
	var slots []int
	for i := range 30 {
		slots = append(slots, all[i%3].admitOne())
	}
	expectEachOnce(t, slots)
	all[0].expectMetric("evenkeel_leader 1")
	all[0].expectMetric("evenkeel_reservations 30")
	all[1].expectMetric("evenkeel_leader 0")
	all[1].expectMetric("evenkeel_forwarded_total 10")
	if r := must(all[1].post("{}")); r.status != http.StatusBadRequest || !strings.Contains(r.body, "not an AdmissionReview") {
		t.Errorf("want the leader's refusal passed on, got %+v", r)
	}
}

func TestARefusedCallLeavesTheLinkOpen(t *testing.T) {
	link := startReplicas(t, newMemo(""), 2)[1].term().leader
	// The last would find it closed, even if the leader said so only after its first answer.
	for range 3 {
		response, err := link.connection.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodPost, link.base+"/mutate-pods", nil)))
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close() != nil || response.StatusCode != http.StatusUnsupportedMediaType {
			t.Fatalf("got %s", response.Status)
		}
	}
}

func TestALeaderThatYieldsHandsOverItsReservations(t *testing.T) {
	for name, weaken := range map[string]func(*testServer){
		"it is stopping":   func(s *testServer) { s.stop() },
		"its watches fail": func(s *testServer) { s.pods.failingSince.Store(new(time.Now().Add(-time.Minute))) },
	} {
		t.Run(name, func(t *testing.T) {
			all := startReplicas(t, newMemo(""), 3)
			var slots []int
			for i := range 10 {
				slots = append(slots, all[i%3].admitOne())
			}
			weaken(all[0])
			eventually(t, "all to have a new leader", func() bool {
				return all[0].term().leader != nil && all[1].term().settled() && all[2].term().settled() && all[1].term().leading != all[2].term().leading
			})
			for i := range 10 {
				slots = append(slots, all[i%3].admitOne())
			}
			expectEachOnce(t, slots)
		})
	}
}

func TestALeaderThatCannotReadTheLeaseIsToldOfItsSuccessor(t *testing.T) {
	certificate, stale := newCertificate(), newMemo("")
	old := startReplica(t, certificate, stale)
	eventually(t, "a leader", func() bool { return old.term().leading })
	successor := startReplica(t, certificate, newMemo(old.address))
	eventually(t, "a follower", func() bool { return successor.term().leader != nil })

	slots := []int{old.admitOne(), successor.admitOne()}
	old.pods.failingSince.Store(new(time.Now().Add(-time.Minute)))
	eventually(t, "them to change places", func() bool { return old.term().leader != nil && successor.term().leading })
	expectEachOnce(t, append(slots, old.admitOne(), successor.admitOne()))
}

func TestAReplicaThatCannotTakeTheLeadDecidesAlone(t *testing.T) {
	register := newMemo("127.0.0.1:1")
	register.broken = true
	s := startReplica(t, newCertificate(), register)
	eventually(t, "readiness", func() bool { return s.ready() == nil })
	expectEachOnce(t, []int{s.admitOne(), s.admitOne()})
	s.expectMetric("evenkeel_decided_alone_total 2")
}

func TestReplicasThatDistrustEachOtherTakeTheLeadOnceEach(t *testing.T) {
	register := newMemo("")
	one := startReplicas(t, register, 1)[0]
	other := startReplica(t, newCertificate(), register)
	eventually(t, "the first to take the lead back", func() bool {
		register.mu.Lock()
		defer register.mu.Unlock()
		return register.claims >= 3
	})
	// Neither may have taken a call from the other.
	if a, b := one.admitOne(), other.admitOne(); a != 0 || b != 0 {
		t.Errorf("got slots %d and %d", a, b)
	}
}

// asPeer calls a replica as another would, with that certificate.
func (s *testServer) asPeer(certificates ...tls.Certificate) (reply, error) {
	config := s.trust.Clone()
	config.NextProtos, config.Certificates = []string{http2, peerProtocol}, certificates
	caller := *s
	caller.client = &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}
	defer caller.client.CloseIdleConnections()
	return caller.post(reviewOf(plainPod))
}

func TestOnlyAReplicaIsTakenForOne(t *testing.T) {
	all := startReplicas(t, newMemo(""), 2)
	leader, follower := all[0], all[1]
	own := *must(leader.certificates.GetCertificate(nil))
	leader.allowed(leader.asPeer(own))
	for name, certificates := range map[string][]tls.Certificate{"no certificate": nil, "a stranger's": {newCertificate().Certificate}} {
		if r, err := leader.asPeer(certificates...); err == nil {
			t.Errorf("with %s: got %+v", name, r)
		}
	}
	if r := must(leader.send(http.MethodGet, "https://"+leader.address+beatsRoute, "", nil)); r.status != http.StatusNotFound {
		t.Errorf("the beats, for any caller: %+v", r)
	}

	// It cannot go round: a follower declines what a replica sends it.
	if r := must(follower.asPeer(own)); r.status != http.StatusMisdirectedRequest {
		t.Errorf("a follower answers a replica with %+v", r)
	}
	follower.expectMetric("evenkeel_forwarded_total 0")
}

func TestASuccessorWaitsForItsWatchToReachTheLeaders(t *testing.T) {
	pods := &feed{kind: scheduling.Pods}
	pods.version.Store(new("99"))
	for version, want := range map[string]bool{"98": true, "99": true, "100": false, "": true, "opaque": true} {
		if got := (feeds{pods}).reached(map[string]string{pods.name(): version}); got != want {
			t.Errorf("at 99, having reached %q: %t", version, got)
		}
	}
}
