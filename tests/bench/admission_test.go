package bench

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
)

const (
	clients     = 32
	roundLength = 2 * time.Second
	loadRounds  = 15
)

// callsFor renders one HTTP request for each app ahead of time, so that the clients cost little.
func callsFor(s size, podOf func(app int) *corev1.Pod) (calls [][]byte) {
	kind := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	resource := metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	for app := range s.apps {
		pod := podOf(app)
		body := must(json.Marshal(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
			Request: &admissionv1.AdmissionRequest{
				UID: uuid.NewUUID(), Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
				Namespace: pod.Namespace, Operation: admissionv1.Create, DryRun: new(false),
				UserInfo: authenticationv1.UserInfo{
					Username: "system:serviceaccount:kube-system:replicaset-controller", UID: string(uuid.NewUUID()),
					Groups: []string{
						"system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated",
					},
				},
				Object:  runtime.RawExtension{Object: pod},
				Options: runtime.RawExtension{Raw: []byte(`{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}`)},
			},
		}))
		calls = append(calls, fmt.Appendf(nil, "POST /mutate-pods?timeout=2s HTTP/1.1\r\nHost: 127.0.0.1\r\n"+
			"Accept: application/json, */*\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			len(body), body))
	}
	return calls
}

// A load is the clients of one webhook, and what their rounds have measured.
type load struct {
	workbench
	server
	// other gets every second client, if it is set.
	other *server
	calls [][]byte
	rates []float64
	tails []float64
}

// round has each client call without a pause, or at its share of a rate. It returns the sorted latencies.
func (l *load) round(rate float64) []time.Duration {
	latencies := make([][]time.Duration, clients)
	var connected, running sync.WaitGroup
	connected.Add(clients)
	start := sync.OnceValue(time.Now)
	for i := range clients {
		running.Go(func() {
			address := l.address
			if l.other != nil && i%2 == 1 {
				address = l.other.address
			}
			connection := must((&tls.Dialer{Config: l.trust}).DialContext(l.Context(), "tcp", address))
			defer connection.Close()
			answers := bufio.NewReader(connection)
			connected.Done()
			connected.Wait()
			for n := i; time.Since(start()) < roundLength; n += clients {
				sent := time.Now()
				if rate > 0 {
					// A call that is late because the one before was slow counts from when it was due.
					sent = start().Add(time.Duration(float64(n) / rate * float64(time.Second)))
					if time.Until(sent) > 0 {
						time.Sleep(time.Until(sent))
						sent = time.Now()
					}
				}
				must(connection.Write(l.calls[n%len(l.calls)]))
				response, err := http.ReadResponse(answers, nil)
				check(err)
				body := must(io.ReadAll(response.Body))
				check(response.Body.Close())
				if !bytes.Contains(body, []byte(`"patchType"`)) || bytes.Contains(body, []byte(`"warnings"`)) {
					l.Errorf("the pod was not placed: %s", body)
					return
				}
				latencies[i] = append(latencies[i], time.Since(sent))
			}
		})
	}
	running.Wait()
	return slices.Sorted(slices.Values(slices.Concat(latencies...)))
}

// BenchmarkAdmission puts load on our binary, with its ledger read from a real API server. No call is a dry run.
func BenchmarkAdmission(b *testing.B) {
	w := newWorkbench(b)
	for _, s := range []size{small, large} {
		scaleAll(seededCluster(s), s, 1e6) // to make room for the pods that are admitted
		defer scaleAll(seededCluster(s), s, podsPerApp)
	}
	few, many := callsFor(small, realisticPod), callsFor(large, realisticPod)
	baseline := &load{workbench: w, server: w.startBaseline(), calls: few}
	ours := &load{workbench: w, server: w.startWebhook(seededCluster(small)), calls: few}
	spread := &load{workbench: w, server: ours.server, calls: callsFor(small, spreadPod)}
	follower := &load{workbench: w, server: w.startWebhook(seededCluster(small)), calls: few}
	both := &load{workbench: w, server: ours.server, other: &follower.server, calls: few}
	// Setting GOGC turns off the webhook's own pacing of the garbage collector.
	unpaced := &load{workbench: w, server: w.startWebhook(seededCluster(small), "GOGC=100"), calls: few}
	big, started := seededCluster(large), time.Now()
	inLarge := &load{workbench: w, server: w.startWebhook(big), calls: many}
	startUp, atStartUp := time.Since(started), peakMemory(inLarge.Process)
	spreadInLarge := &load{workbench: w, server: inLarge.server, calls: callsFor(large, spreadPod)}

	for b.Loop() {
		for range loadRounds {
			for _, l := range []*load{baseline, ours, spread, inLarge, spreadInLarge, follower, both, unpaced} {
				l.rates = append(l.rates, float64(len(l.round(0)))/roundLength.Seconds())
			}
		}
		for range loadRounds {
			for _, l := range []*load{baseline, ours, inLarge} {
				latencies := l.round(median(baseline.rates) / 2)
				l.tails = append(l.tails, latencies[len(latencies)*99/100].Seconds()*1000)
			}
		}
	}
	rates := func(a, b *load) string {
		return fmt.Sprintf("%.0f against %.0f a second", median(a.rates), median(b.rates))
	}
	tails := func(a, b *load) string { return fmt.Sprintf("%.1f against %.1f ms", median(a.tails), median(b.tails)) }
	atLeast("Admissions per second", ratioOf(ours.rates, baseline.rates), 1.2,
		fmt.Sprintf("%s, pods of %d bytes", rates(ours, baseline), len(must(json.Marshal(realisticPod(0))))))
	atLeast("  half the clients at a follower", ratioOf(both.rates, baseline.rates), 0.8, rates(both, baseline))
	record("  all through a follower", fmt.Sprintf("%.2fx", ratioOf(follower.rates, baseline.rates)), "", true,
		rates(follower, baseline))
	record("  against a follower at GOGC=100", fmt.Sprintf("%.2fx", ratioOf(follower.rates, unpaced.rates)), "", true,
		rates(follower, unpaced))
	atMost("p99 at half the baseline's peak", ratioOf(ours.tails, baseline.tails), 1.5, tails(ours, baseline))
	atMost("  at the large size", ratioOf(inLarge.tails, baseline.tails), 1.5, tails(inLarge, baseline))
	atLeast("Rate at the large size, against the small", ratioOf(inLarge.rates, ours.rates), 0.9, rates(inLarge, ours))
	atLeast("Rate with a zone spread, against none", ratioOf(spread.rates, ours.rates), 0.9, rates(spread, ours))
	atLeast("  at the large size", ratioOf(spreadInLarge.rates, inLarge.rates), 0.9, rates(spreadInLarge, inLarge))
	memoryAtMost("Webhook's peak memory at the large size", peakMemory(inLarge.Process), 150,
		fmt.Sprintf("%d MiB by the end of a start-up of %.0f s; %d MiB at the small size",
			atStartUp>>20, startUp.Seconds(), peakMemory(ours.Process)>>20))
}

// BenchmarkAdmissionUnderAClusterPodSplit has one policy over a namespace for each app, and edits it under load.
func BenchmarkAdmissionUnderAClusterPodSplit(b *testing.B) {
	w, s := newWorkbench(b), large
	if testing.Short() { // to try the benchmark itself
		s = small
	}
	scaleAll(seededCluster(small), small, 1e6)
	defer scaleAll(seededCluster(small), small, podsPerApp)
	c := seed(objectsOf(s, true))
	w.Cleanup(c.Stop)
	scaleIn(c, s, ownNamespace, 1e6)
	few := &load{workbench: w, server: w.startWebhook(seededCluster(small)), calls: callsFor(small, realisticPod)}
	wide := &load{workbench: w, server: w.startWebhook(c), calls: callsFor(s, func(app int) *corev1.Pod {
		pod := realisticPod(app)
		pod.Namespace = ownNamespace(app)
		return pod
	})}
	edits := 0
	longestInAnEdit := func(rate float64) time.Duration {
		var editing sync.WaitGroup
		defer editing.Wait()
		editing.Go(func() {
			time.Sleep(roundLength / 4)
			edits++
			patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/groups/1/weight", "value": %d}]`, 2+edits%2)
			must(c.Dynamic.Resource(podsplit.ClusterResource).
				Patch(w.Context(), "default", types.JSONPatchType, patch, metav1.PatchOptions{}))
		})
		return slices.Max(wide.round(rate))
	}
	for b.Loop() {
		for range loadRounds {
			for _, l := range []*load{few, wide} {
				l.rates = append(l.rates, float64(len(l.round(0)))/roundLength.Seconds())
			}
		}
		atLeast(fmt.Sprintf("Rate under a ClusterPodSplit over %d namespaces, against the small size", s.apps),
			ratioOf(wide.rates, few.rates), 0.9,
			fmt.Sprintf("%.0f against %.0f a second", median(wide.rates), median(few.rates)))
		// The lower rate is the least at which every namespace has a call between the edit and the end of the round.
		for _, rate := range []float64{median(wide.rates) / 2, float64(s.apps) / (roundLength * 3 / 4).Seconds()} {
			// The API server shares the cores, and collects the garbage of its pods at least every two minutes.
			// Having it do so now shows what that costs, and keeps it out of the rounds.
			var collecting sync.WaitGroup
			collecting.Go(func() { awaitQuiet(b, c) })
			disturbed := slices.Max(wide.round(rate))
			collecting.Wait()
			record(fmt.Sprintf("  longest call while the API server collects garbage, at %.0f a second", rate),
				fmt.Sprintf("%d ms", disturbed.Milliseconds()), "", true, "in one round with no edit")

			var quiet, edited []time.Duration
			for range loadRounds {
				quiet, edited = append(quiet, slices.Max(wide.round(rate))), append(edited, longestInAnEdit(rate))
			}
			record(fmt.Sprintf("  longest call while it is edited, at %.0f a second", rate),
				fmt.Sprintf("%d ms", slices.Max(edited).Milliseconds()),
				"at most 50 ms", slices.Max(edited) <= 50*time.Millisecond,
				fmt.Sprintf("%.0f ms in the median of %d rounds; with no edit %.0f ms, and %d ms at most",
					median(edited)/1e6, len(edited), median(quiet)/1e6, slices.Max(quiet).Milliseconds()))
		}
	}
	memoryAtMost("  peak memory", peakMemory(wide.Process), 150, fmt.Sprintf("%d pods", s.apps*podsPerApp))
}
