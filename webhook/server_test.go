package webhook

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
)

func TestConcurrentCallsGetOneSlotEach(t *testing.T) {
	s := startServer(t)
	const calls = 60
	patches := make([]string, calls)
	var running sync.WaitGroup
	for i := range calls {
		running.Go(func() { patches[i] = string(s.allowed(s.post(reviewOf(plainPod))).Patch) })
		running.Go(func() {
			s.allowed(s.post(reviewOf(plainPod, func(r *admissionv1.AdmissionRequest) { r.DryRun = new(true) })))
		})
	}
	running.Wait()
	all := strings.Join(patches, "\n")
	for slot := range calls {
		if n := strings.Count(all, fmt.Sprintf(`"evenkeel.io/slot":"%d"`, slot)); n != 1 {
			t.Errorf("slot %d was given %d times", slot, n)
		}
	}
	s.expectMetric("evenkeel_reservations 60")
}

func TestAPodFromANewerKubernetesKeepsItsFields(t *testing.T) {
	const pod = `{"metadata": {"future": 1}, "spec": {"containers": "of another type", "affinity": {"future": 2,
		"nodeAffinity": {"future": 3, "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
			{"future": 4, "matchExpressions": [{"key": "zone", "operator": "Exists", "future": 5}]}]}}}}}`
	s := startServer(t)
	patch := must(jsonpatch.DecodePatch(s.allowed(s.post(reviewOf(pod))).Patch))
	got := string(must(patch.Apply([]byte(pod))))
	if strings.Count(got, `"future"`) != 5 || !strings.Contains(got, "of another type") || !strings.Contains(got, `{"key":"capacity"`) {
		t.Errorf("the patched pod is %s", got)
	}
}

func TestItIsReadyOnlyOnceSynced(t *testing.T) {
	s := startServer(t, func(s *testServer) { s.setSynced(false) })
	if live, ready := s.get("/healthz"), s.get("/readyz"); live.status != 200 || ready.status != 503 || !strings.Contains(ready.body, "pods") {
		t.Errorf("before: healthz %+v, readyz %+v", live, ready)
	}
	s.setSynced(true)
	if ready := s.get("/readyz"); ready.status != 200 {
		t.Errorf("after: readyz %+v", ready)
	}
}

func TestWhileDrainingItIsUnreadyButStillPlaces(t *testing.T) {
	s := startServer(t, func(s *testServer) { s.shutdownDelay = time.Hour })
	s.stop()
	eventually(t, "readiness to fail", func() bool { return s.get("/readyz").status == http.StatusServiceUnavailable })
	r, err := s.post(reviewOf(plainPod))
	if s.allowed(r, err).Patch == nil || !r.closed {
		t.Errorf("want a patch and a closed connection, got %+v", r)
	}
}

func TestShutdownFinishesCallsInFlight(t *testing.T) {
	var inFlight atomic.Bool
	release := make(chan struct{})
	s := startServer(t, func(s *testServer) {
		routes := s.routes
		s.routes = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inFlight.Store(true)
			<-release
			if r.Context().Err() == nil {
				routes.ServeHTTP(w, r)
			}
		})
	})
	answered := make(chan []byte)
	go func() { answered <- s.allowed(s.post(reviewOf(plainPod))).Patch }()
	eventually(t, "the call to arrive", inFlight.Load)

	s.stop()
	eventually(t, "the listener to close", func() bool {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.address)
		if err == nil {
			_ = connection.Close()
		}
		return err != nil
	})
	if len(s.stopped) > 0 {
		t.Error("the server stopped with a call in flight")
	}
	close(release)
	if <-answered == nil {
		t.Error("the call in flight was not placed")
	}
	if err := <-s.stopped; err != nil {
		t.Error(err)
	}
}
