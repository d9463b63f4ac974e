package ledger

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
	"github.com/evenkeel-k8s/evenkeel/tests/fixture"
)

const (
	everywhere = "namespaceSelector: {}, "
	inProd     = "namespaceSelector: {matchLabels: {env: prod}}, "
)

var (
	prod = labels.Set{"env": "prod"}
	even = groups("on-demand weight: 1", "spot weight: 1")
)

func clusterSplitAt(name string, generation int, spec, rest string) model.Fact {
	return policy.FromClusterPodSplit(fixture.Parse[*unstructured.Unstructured](fmt.Sprintf(
		"{apiVersion: evenkeel.io/v1alpha1, kind: ClusterPodSplit, metadata: {name: %s, uid: %[1]s, generation: %d}, "+
			"spec: {podSelector: {matchLabels: {app: web}}, %s}, %s}", name, generation, spec, rest)))
}

func clusterSplit(name, spec string) model.Fact { return clusterSplitAt(name, 1, spec, "") }

func in(namespace string) podOption { return func(p *corev1.Pod) { p.Namespace = namespace } }

func TestPrecedenceAcrossKinds(t *testing.T) {
	for want, policies := range map[string][]model.Fact{
		"split": {splitWith("priority: -9, " + even), clusterSplit("a", everywhere+"priority: 9, "+even)},
		"b":     {clusterSplit("a", everywhere+even), clusterSplit("b", everywhere+"priority: 1, "+even)},
		"c":     {splitWith("audit: true, " + even), clusterSplit("c", everywhere+even)},
		"d":     {clusterSplit("a", everywhere+"audit: true, priority: 9, "+even), clusterSplit("d", everywhere+even)},
		"e":     {clusterSplit("a", inProd+even), clusterSplit("e", everywhere+even)},
		"f":     {clusterSplit("a", even), clusterSplit("f", everywhere+even)},
		"":      {clusterSplit("a", everywhere+"audit: true, "+even)},
	} {
		h := newHarness(t, append(policies, NamespaceFact("shop", nil))...)
		h.TakeFindings()
		pod := h.admit()
		fixture.Equal(t, "the policy", pod.Annotations[api.PolicyAnnotation], want)
		fixture.Equal(t, "whether it is patched", pod.Patch != nil, want != "")
		fixture.Equal(t, "ties", len(h.TakeFindings()), 0)
	}
}

func TestEachNamespaceIsCountedAlone(t *testing.T) {
	h := newHarness(t, clusterSplit("all", everywhere+"scope: Namespace, "+even))
	got := h.fill(1, ownedBy("Job", "a")) + h.fill(1, ownedBy("Job", "b"), in("blog")) + h.fill(1, ownedBy("Job", "c"))
	fixture.Equal(t, "the groups", got, "oos")
}

func TestAPodWaitsForItsNamespaceOnlyIfItsLabelsMatter(t *testing.T) {
	const byName = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, "
	const notProd = "namespaceSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}, "
	for _, c := range []struct {
		policies []model.Fact
		place    string
		waited   time.Duration
	}{
		{[]model.Fact{clusterSplit("a", everywhere+even)}, "on-demand/0", 0},
		{[]model.Fact{clusterSplit("a", fmt.Sprintf(byName, "shop")+even)}, "on-demand/0", 0},
		{[]model.Fact{clusterSplit("a", fmt.Sprintf(byName, "blog, env: prod")+even)}, "unmatched", 0},
		{[]model.Fact{clusterSplit("a", inProd+even), splitWith(even)}, "on-demand/0", 0},
		{[]model.Fact{clusterSplit("a", inProd+"audit: true, "+even)}, "unmatched", 0},
		{[]model.Fact{clusterSplit("a", everywhere+even), clusterSplit("b", inProd+even)}, "on-demand/0", 0},
		{[]model.Fact{clusterSplit("a", inProd+even), clusterSplit("b", everywhere+even)}, "unplaced", watchTimeout},
		{[]model.Fact{clusterSplit("a", notProd+even)}, "unplaced", watchTimeout},
	} {
		pod := newHarness(t, append(c.policies, NamespaceFact("other", nil))...).admit()
		fixture.Equal(t, fmt.Sprint(c.policies), fmt.Sprint(pod.place(), pod.waited), fmt.Sprint(c.place, c.waited))
	}
}

func TestLabelsThatComeDuringTheWaitCount(t *testing.T) {
	h := newHarness(t, clusterSplit("a", inProd+even), NamespaceFact("other", nil))
	req := h.request(webPod())
	fixture.Equal(t, "before the namespace shows", h.Admit(req).Outcome, Wait)
	h.Set(NamespaceFact("shop", nil))
	fixture.Equal(t, "while it is empty", h.Admit(req).Outcome, Wait)
	h.Set(NamespaceFact("shop", prod))
	fixture.Equal(t, "with its label", h.ask(req).place(), "on-demand/0")
	fixture.Equal(t, "the next pod's wait", h.admit().waited, 0)
}

func TestAWorkloadsPodWaitsForLabelsOnlyUntilTheWorkloadShows(t *testing.T) {
	h := newHarness(t, clusterSplit("a", inProd+even), NamespaceFact("shop", nil))
	req := h.request(webPod(of("web", 1)))
	fixture.Equal(t, "before its ReplicaSet shows", h.Admit(req).Outcome, Wait)
	h.Set(revisionOf("web", 1, 1, false))
	fixture.Equal(t, "after", h.Admit(req).Outcome, Unmatched)
	h.show(req.Pod)
	fixture.Equal(t, "before a scale-up shows", h.Admit(req).Outcome, Wait)
	h.Set(NamespaceFact("shop", prod))
	h.Set(revisionOf("web", 1, 2, false))
	fixture.Equal(t, "after", h.Admit(req).Outcome, Placed)
}

func TestAPodWaitsForARelabelThatWouldChangeItsPolicy(t *testing.T) {
	for name, c := range map[string]struct {
		present, next labels.Set
		ago           time.Duration
		before, after Outcome
	}{
		"it joins":               {nil, prod, 0, Wait, Placed},
		"it leaves":              {prod, nil, 0, Wait, Unmatched},
		"another label changes":  {prod, labels.Set{"env": "prod", "team": "a"}, 0, Placed, Placed},
		"the update was refused": {nil, prod, relabelTTL, Unmatched, Placed},
	} {
		h := newHarness(t, clusterSplit("a", inProd+even), NamespaceFact("shop", c.present))
		h.show(webPod())
		req := h.request(webPod())
		h.ExpectLabels("shop", c.next, req.Now.Add(-c.ago))
		fixture.Equal(t, name+": before the watch shows it", h.Admit(req).Outcome, c.before)
		h.Set(NamespaceFact("shop", c.next))
		fixture.Equal(t, name+": after", h.Admit(req).Outcome, c.after)
		h.Expire(req.Now.Add(relabelTTL))
		fixture.Equal(t, name+": updates that are kept", len(h.relabels), 0)
	}
}

func TestWithNoWatchOfNamespacesNoPodWaitsForOne(t *testing.T) {
	h := newHarness(t, clusterSplit("a", inProd+even))
	pod := h.admit()
	fixture.Equal(t, "the wait", pod.waited, 0)
	fixture.Mentions(t, pod.Warnings, "the labels of namespace shop are not known")
	h.Expire(h.now)
	fixture.Equal(t, "namespaces that are kept", len(h.namespaces), 1)
}

func TestAnEditRecountsOnlyTheNamespacesThatAreAskedAbout(t *testing.T) {
	h := newHarness(t, clusterSplit("all", everywhere+even))
	h.fill(2)
	h.fill(2, in("blog"))
	tallyOf := func(namespace string) *tally {
		for p := range h.namespaces[namespace].pods() {
			return p.entry.tally
		}
		return nil
	}
	shop, blog := tallyOf("shop"), tallyOf("blog")
	h.Set(clusterSplitAt("all", 1, everywhere+even, "status: {pods: 4}"))
	h.admit()
	fixture.Equal(t, "shop's counts after a new status", tallyOf("shop"), shop)
	h.Set(clusterSplitAt("all", 2, everywhere+groups("on-demand weight: 1", "spot weight: 9"), ""))
	fixture.Equal(t, "under the new weights", h.fill(3), "sss")
	fixture.Equal(t, "blog's counts", tallyOf("blog"), blog)
}

func TestAMarkCoversAWorkloadANamespaceOrTheCluster(t *testing.T) {
	for mark, want := range map[string]string{
		"namespace: shop, workload: Job/a": "oo os os",
		"namespace: shop, workload: '*'":   "oo oo os",
		"workload: '*'":                    "oo oo oo",
	} {
		spec := everywhere + "allowOverride: true, fallbackAfter: 1m, " + even
		h := newHarness(t, clusterSplit("all", spec))
		weights := annotated(api.WeightsAnnotation, "on-demand=2,spot=2")
		h.fill(1, ownedBy("Job", "earlier"), weights)
		h.Set(clusterSplitAt("all", 1, spec,
			"status: {fallbacks: [{"+mark+", group: spot, until: '2100-01-01T00:00:00Z'}]}"))
		fixture.Equal(t, mark, h.fill(2, ownedBy("Job", "a"), weights)+" "+h.fill(2, ownedBy("Job", "b"))+" "+
			h.fill(2, ownedBy("Job", "a"), in("blog")), want)
	}
}

func TestAWorkloadsOwnWeights(t *testing.T) {
	for _, c := range []struct{ allow, weights, want, warning string }{
		{"true", "on-demand=1,spot=0", "oooo", ""},
		{"true", " spot = 9, on-demand = 1", "osss", ""},
		{"true", "spot=1", "osss", ""}, // the base stays
		{"false", "spot=1", "ooso", "ClusterPodSplit all does not set allowOverride"},
		{"true", "spto=1", "ooso", `has no group "spto"`},
		{"true", "spot", "ooso", `"spot" is not GROUP=WEIGHT`},
		{"true", "spot=-1", "ooso", "is not GROUP=WEIGHT"},
		{"true", "spot=1000001", "ooso", "is not GROUP=WEIGHT"},
		{"true", "spot=1,spot=2", "ooso", "it names spot twice"},
		{"true", "spot=0", "ooso", "no group has a weight above 0"},
	} {
		h := newHarness(t, clusterSplit("all", everywhere+"allowOverride: "+c.allow+", "+
			groups("on-demand base: 1, weight: 1", "spot weight: 1")))
		weights := annotated(api.WeightsAnnotation, c.weights)
		fixture.Mentions(t, h.dryRun(webPod(weights)).Warnings, c.warning)
		fixture.Equal(t, c.weights, h.fill(4, weights), c.want)
	}
}

func TestReservationsUnderOwnWeightsAreHandedOverAndThenForgotten(t *testing.T) {
	facts := func() *harness { return newHarness(t, clusterSplit("all", everywhere+"allowOverride: true, "+even)) }
	old, next, weights := facts(), facts(), annotated(api.WeightsAnnotation, "spot=1")
	old.admit(weights)
	next.TakeOver(old.HandOver(old.now), next.now)
	next.serial = old.serial
	fixture.Equal(t, "the second pod", next.admit(weights).place(), "spot/1")
	next.Set(NamespaceFact("shop", nil))
	next.Expire(next.now.Add(reservationTTL))
	state := next.namespaces["shop"].stateNamed(policy.ClusterSplits, "all")
	fixture.Equal(t, "states that are kept", len(state.overrides), 0)
}

func TestALedgerThatFollowedChangesDecidesAsANewOneDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
		h, facts := newHarness(t), map[model.Key]func() model.Fact{}
		somePod := func() *corev1.Pod {
			return webPod(in(pick("shop", "blog")), ownedBy("Job", pick("a", "b")),
				annotated(api.WeightsAnnotation, pick("", "spot=2,on-demand=1", "bad")))
		}
		for step := range 60 {
			var fact func() model.Fact
			switch pick("policy", "namespace", "pod", "pod") {
			case "policy":
				name := pick("a", "b")
				spec := pick(everywhere, inProd, "") + pick("", "audit: true, ", "scope: Namespace, ") +
					pick("", "allowOverride: true, ") + groups("on-demand weight: 1", "spot weight: "+pick("1", "3"))
				fact = func() model.Fact { return clusterSplitAt(name, step, spec, "") }
			case "namespace":
				name, env := pick("shop", "blog"), pick("prod", "test")
				fact = func() model.Fact { return NamespaceFact(name, labels.Set{"env": env}) }
			default:
				pod := change(somePod(), named(pick("1", "2", "3", "4")), on(pick("spot", "on-demand")))
				fact = func() model.Fact { return podFact(pod) }
			}
			if key := model.KeyOf(fact()); pick("set", "set", "set", "delete") == "delete" {
				h.Delete(fact())
				delete(facts, key)
			} else {
				h.Set(fact())
				facts[key] = fact
			}
			if pick("ask", "go on") == "ask" {
				fresh, pod := newHarness(t), somePod()
				for _, fact := range facts {
					fresh.Set(fact())
				}
				fixture.Equal(t, "the patch", string(h.dryRun(pod).Patch), string(fresh.dryRun(pod).Patch))
			}
		}
	})
}
