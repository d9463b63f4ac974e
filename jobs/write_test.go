package jobs

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
)

// runAgainst returns a run that holds its Lease, and sends its writes to the handler.
func runAgainst(t *testing.T, handler http.HandlerFunc) *run {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	runner, err := NewRunner(config.Runner{}, &rest.Config{Host: server.URL, QPS: -1}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	r := &run{Runner: runner, lease: &lease{}}
	r.lease.trustedUntil.Store(new(time.Now().Add(time.Hour)))
	return r
}

func patchOfNode(name string) cluster.Patch {
	return cluster.Patch{Resource: corev1.SchemeGroupVersion.WithResource("nodes"), Name: name, Body: []byte("[]")}
}

// A process that was frozen wakes with its context intact, so only the check before each write can stop it.
func TestNothingIsSentOnALeaseThatWasNotRenewedInTime(t *testing.T) {
	var calls atomic.Int32
	r := runAgainst(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	steps := []Step{{Patch: patchOfNode("a")}}

	for _, c := range []struct {
		trustedFor time.Duration
		want       error
	}{{time.Hour, nil}, {-time.Second, errLeaseLost}} {
		r.lease.trustedUntil.Store(new(time.Now().Add(c.trustedFor)))
		if err := r.write(t.Context(), steps, nil)[0]; !errors.Is(err, c.want) || calls.Load() != 1 {
			t.Errorf("trusted for %s: error %v after %d calls in all", c.trustedFor, err, calls.Load())
		}
	}
}

// stepsNamed takes names such as a1, whose letter is the chain. A + marks a parallel step.
func stepsNamed(names string) (steps []Step) {
	for name := range strings.FieldsSeq(names) {
		steps = append(steps, Step{Patch: patchOfNode(name), Chain: name[:1], Parallel: strings.HasSuffix(name, "+")})
	}
	return steps
}

func TestOnlyParallelStepsOfOneChainShareAStage(t *testing.T) {
	for names, want := range map[string]string{
		"a1 a2 a3":             "[[[0] [1] [2]]]",
		"a1 a2+ a3+ a4 a5+":    "[[[0] [1 2] [3] [4]]]",
		"a1 b1 a2+ b2+ a3+ b3": "[[[0] [2 4]] [[1] [3] [5]]]",
		"a101+ a102+ a103 b1+": "[[[0 1] [2]] [[3]]]",
	} {
		if got := fmt.Sprint(chains(stepsNamed(names))); got != want {
			t.Errorf("%s: %s, want %s", names, got, want)
		}
	}
}

func TestParallelStepsAreMadeTogetherAndAFailureEndsOnlyWhatFollowsThem(t *testing.T) {
	var arriving sync.WaitGroup
	arriving.Add(3)
	r := runAgainst(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "+") { // none is answered until all three have come
			arriving.Done()
			arriving.Wait()
		}
		if path.Base(r.URL.Path) == "a2+" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	broken := map[string]bool{}
	errs := r.write(t.Context(), stepsNamed("a1 a2+ a3+ a4+ a5 b1"), broken)
	if errors.Join(errs[0], errs[2], errs[3], errs[5]) != nil || errs[1] == nil || !errors.Is(errs[4], errNotTried) ||
		!broken["a"] || broken["b"] {
		t.Errorf("errors %v, broken chains %v", errs, broken)
	}
}
