package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

func TestCountsFollowANodesLabels(t *testing.T) {
	w := newWorld(t, strict("1"))
	w.show(webPod(on("late")))
	expect(t, "while the node is unknown", w.dryRun(webPod()).place(), "matching/0")
	w.Set(node("late", "capacity=spot"))
	expect(t, "once it is spot", w.dryRun(webPod()).place(), "other/1")
	w.Set(node("late"))
	expect(t, "once it is not", w.dryRun(webPod()).place(), "matching/0")
}

func TestReplaceForgetsOnlyItsKindAndNamespace(t *testing.T) {
	w := newWorld(t, strict("1"))
	w.show(webPod(on("spot")))
	w.Replace(Pods, "else", nil)
	w.Replace(ReplicaSets, "", nil)
	expect(t, "the pod still counts", w.dryRun(webPod()).place(), "other/1")
	w.Replace(Pods, "shop", nil)
	expect(t, "the pod is gone", w.dryRun(webPod()).place(), "matching/0")
}

// drawFact returns a maker, since a fact can belong to one ledger only.
func drawFact(t *rapid.T) func() Fact {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	deployment, revision := pick("deployment", "web", "api"), rapid.IntRange(1, 2).Draw(t, "revision")
	switch pick("kind", "pod", "pod", "pod", "policy", "node", "revision") {
	case "policy":
		name := pick("name", "split", "rival")
		spec := fmt.Sprintf("podSelector: {matchLabels: {app: %s}}, nodeSelector: {matchLabels: {capacity: spot}}, policy: {targetSize: %s}",
			pick("app", "web", "db"), pick("target", "40%", "2", "broken"))
		return func() Fact { return policyWith(name, spec) }
	case "node":
		name, label := pick("name", "n1", "n2"), pick("label", "capacity=spot", "capacity=own")
		return func() Fact { return node(name, label) }
	case "revision":
		return func() Fact { return revisionOf(deployment, revision, 5, false) }
	}
	pod := webPod(named(pick("name", "a", "b", "c", "d", "e", "f")), labelled("app", pick("app", "web", "web", "db")), on(pick("node", "n1", "n2", "")),
		sentTo(pick("group", "matching", "other", "gone"), rapid.IntRange(-1, 5).Draw(t, "slot")))
	switch pick("state", "owned", "bare", "terminating") {
	case "owned":
		of(deployment, revision)(pod)
	case "terminating":
		pod.DeletionTimestamp = &metav1.Time{}
	}
	return func() Fact { return PodFact(pod) }
}

// The ledger keeps its counts by small steps. Its twin is told only the end state.
func TestALedgerDependsOnlyOnWhatIsTrueNow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, current := newWorld(t), map[string]func() Fact{}
		for range rapid.IntRange(20, 80).Draw(t, "steps") {
			fact := drawFact(t)
			id := fmt.Sprint(fact().key())
			switch rapid.IntRange(0, 5).Draw(t, "step") {
			case 4:
				w.Delete(fact())
				delete(current, id)
			case 5: // a pod that is admitted and never shows
				w.admit(of("web", 2), named(rapid.SampledFrom([]string{"a", "z"}).Draw(t, "name")))
			default:
				w.Set(fact())
				current[id] = fact
			}
		}
		w.Expire(w.now.Add(reservationLife))

		twin := newWorld(t)
		for _, id := range slices.Sorted(maps.Keys(current)) {
			twin.Set(current[id]())
		}
		for _, probe := range []*corev1.Pod{webPod(), webPod(of("web", 1)), webPod(of("api", 2)), webPod(labelled("app", "db"))} {
			expect(t, "patch", string(w.dryRun(probe).Patch), string(twin.dryRun(probe).Patch))
		}

		for _, kind := range []Kind{Nodes, ReplicaSets, Pods, Policies} {
			w.Replace(kind, "", nil)
		}
		expect(t, "entries left when all is deleted", len(w.namespaces)+len(w.residents)+len(w.hostnames)+len(w.stale)+w.byAge.Len(), 0)
	})
}
