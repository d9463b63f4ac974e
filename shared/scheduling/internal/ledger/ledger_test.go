package ledger

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/tests/fixture"
)

func TestCountsFollowANodesLabels(t *testing.T) {
	h := newHarness(t, strict("1"))
	h.show(webPod(on("late")))
	fixture.Equal(t, "while the node is unknown", h.dryRun(webPod()).place(), "matching/0")
	h.Set(node("late", "capacity=spot"))
	fixture.Equal(t, "once it is spot", h.dryRun(webPod()).place(), "other/1")
	h.Set(node("late"))
	fixture.Equal(t, "once it is not", h.dryRun(webPod()).place(), "matching/0")
}

func TestReplaceForgetsOnlyItsKindAndNamespace(t *testing.T) {
	h := newHarness(t, strict("1"))
	h.show(webPod(on("spot")))
	h.Replace(model.Pods, "else", nil)
	h.Replace(model.ReplicaSets, "", nil)
	fixture.Equal(t, "the pod still counts", h.dryRun(webPod()).place(), "other/1")
	h.Replace(model.Pods, "shop", nil)
	fixture.Equal(t, "the pod is gone", h.dryRun(webPod()).place(), "matching/0")
}

// drawFact returns a maker, since a fact can belong to one ledger only.
func drawFact(t *rapid.T) func() model.Fact {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	deployment, revision := pick("deployment", "web", "api"), rapid.IntRange(1, 2).Draw(t, "revision")
	switch pick("kind", "pod", "pod", "pod", "policy", "node", "revision") {
	case "policy":
		name := pick("name", "split", "other")
		spec := fmt.Sprintf(
			"podSelector: {matchLabels: {app: %s}}, nodeSelector: {matchLabels: {capacity: spot}}, "+
				"policy: {targetSize: %s}",
			pick("app", "web", "db"),
			pick("target", "40%", "2", "broken"),
		)
		return func() model.Fact { return policyWith(name, spec) }
	case "node":
		name, label := pick("name", "n1", "n2"), pick("label", "capacity=spot", "capacity=own")
		return func() model.Fact { return node(name, label) }
	case "revision":
		return func() model.Fact { return revisionOf(deployment, revision, 5, false) }
	}
	pod := webPod(
		named(pick("name", "a", "b", "c", "d", "e", "f")),
		labelled("app", pick("app", "web", "web", "db")),
		on(pick("node", "n1", "n2", "")),
		sentTo(pick("group", "matching", "other", "gone"), rapid.IntRange(-1, 5).Draw(t, "slot")),
	)
	switch pick("state", "owned", "bare", "terminating") {
	case "owned":
		of(deployment, revision)(pod)
	case "terminating":
		pod.DeletionTimestamp = &metav1.Time{}
	}
	return func() model.Fact { return podFact(pod) }
}

// The ledger keeps its counts by small steps. Its twin is told only the end state.
func TestALedgerDependsOnlyOnWhatIsTrueNow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, current := newHarness(t), map[string]func() model.Fact{}
		for range rapid.IntRange(20, 80).Draw(t, "steps") {
			fact := drawFact(t)
			id := fmt.Sprint(model.KeyOf(fact()))
			switch rapid.IntRange(0, 5).Draw(t, "step") {
			case 4:
				h.Delete(fact())
				delete(current, id)
			case 5: // a pod that is admitted and never shows
				h.admit(of("web", 2), named(rapid.SampledFrom([]string{"a", "z"}).Draw(t, "name")))
			default:
				h.Set(fact())
				current[id] = fact
			}
		}
		h.Expire(h.now.Add(reservationTTL))

		twin := newHarness(t)
		for _, id := range slices.Sorted(maps.Keys(current)) {
			twin.Set(current[id]())
		}
		for _, probe := range []*corev1.Pod{
			webPod(), webPod(of("web", 1)), webPod(of("api", 2)), webPod(labelled("app", "db")),
		} {
			fixture.Equal(t, "patch", string(h.dryRun(probe).Patch), string(twin.dryRun(probe).Patch))
		}

		for _, kind := range []model.Kind{model.Nodes, model.ReplicaSets, model.Pods, model.Policies} {
			h.Replace(kind, "", nil)
		}
		fixture.Equal(
			t,
			"entries left when all is deleted",
			len(h.namespaces)+len(h.podsByNode)+len(slices.Collect(h.nodes.All()))+len(h.stale)+h.byAge.Len(),
			0,
		)
	})
}
