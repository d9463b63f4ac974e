package scheduling

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

var halves = groups("on-demand weight: 1", "spot weight: 1")

func (e *estate) places() string {
	var all []string
	for _, pod := range e.pods {
		all = append(all, fmt.Sprintf("%.1s/%s@%s", pod.Annotations[api.GroupAnnotation], pod.Annotations[api.SlotAnnotation], pod.Annotations[corev1.PodDeletionCost]))
	}
	return strings.Join(all, " ")
}

func TestRenumbering(t *testing.T) {
	ours := func(group string, slot int) podOption {
		return func(p *corev1.Pod) {
			for _, option := range []podOption{of("web", 1), sentTo(group, slot), annotated(api.AddedAnnotation, `{"cost":true}`), annotated(corev1.PodDeletionCost, costOf(slot))} {
				option(p)
			}
		}
	}
	for name, c := range map[string]struct {
		replicas int
		given    func(*estate)
		want     string
		said     string
	}{
		"pods from before the policy": {3, func(e *estate) {
			e.put(2, "spot", of("web", 1), annotated("own", "x"))
			e.put(1, "on-demand", of("web", 1))
		}, "s/1@-1 s/3@-3 o/0@0", `"summary":"on-demand 1/2, spot 2/1"`},
		"one that landed elsewhere": {2, func(e *estate) { e.put(1, "on-demand", ours("on-demand", 0)); e.put(1, "on-demand", ours("spot", 1)) }, "o/0@0 o/2@-2", "Unbalanced"},
		"a duplicate":               {2, func(e *estate) { e.put(2, "spot", ours("spot", 1)) }, "s/1@-1 s/3@-3", ""},
		"a gap":                     {1, func(e *estate) { e.put(1, "spot", ours("spot", 5)) }, "s/1@-1", ""},
		"a gap about to be filled":  {2, func(e *estate) { e.put(1, "spot", ours("spot", 5)) }, "s/5@-5", ""},
		"a node in no group": {3, func(e *estate) {
			e.room["other"] = 9
			e.put(1, "other", ours("spot", 1))
			e.put(2, "spot", of("web", 1))
		}, "/4@-4 s/1@-1 s/3@-3", ""},
		"someone else's cost": {1, func(e *estate) { e.put(1, "spot", of("web", 1), annotated(corev1.PodDeletionCost, "7")) }, "s/1@7", `ForeignCost: its deletion cost of "7"`},
		"ours, changed since": {1, func(e *estate) { e.put(1, "spot", ours("spot", 3), annotated(corev1.PodDeletionCost, "7")) }, "s/1@7", "ForeignCost"},
		"a Job's take no cost": {0, func(e *estate) {
			e.put(1, "spot", ownedBy("Job", "j"))
			e.put(1, "spot", ownedBy("Job", "j"), sentTo("spot", 9))
		}, "s/1@ s/9@", ""},
		"a StatefulSet's":      {0, func(e *estate) { e.put(1, "spot", ownedBy("StatefulSet", "db"), named("db-4")) }, "s/4@", ""},
		"an ignored pod":       {0, func(e *estate) { e.put(1, "spot", labelled(api.IgnoreLabel, "true")) }, "/@", `"reason":"NoPods"`},
		"a group with no node": {0, func(e *estate) { delete(e.room, "spot") }, "", "NoNodes: no node matches spot"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEstate(t, halves)
			e.replicas["web"] = c.replicas
			c.given(e)
			e.mend()
			expect(t, "places", e.places(), c.want)
			expectText(t, e.said(), c.said)
			e.mend()
			expect(t, "a second run", len(e.last.Writes), 0)
		})
	}
}

func drawSplit(t *rapid.T) (spec string, names []string) {
	var each []string
	for i := range rapid.IntRange(2, 4).Draw(t, "groups") {
		base := rapid.SampledFrom([]int{0, 0, 1, 3}).Draw(t, "base")
		text := fmt.Sprintf("g%d base: %d, weight: %d", i, base, rapid.IntRange(max(0, 1-i), 5).Draw(t, "weight"))
		if i > 0 && rapid.Bool().Draw(t, "capped") {
			text += fmt.Sprint(", max: ", base+rapid.IntRange(0, 3).Draw(t, "room"))
		}
		each, names = append(each, text), append(names, fmt.Sprint("g", i))
	}
	return groups(each...), names
}

// drawMess has two Deployments whose pods are anywhere.
func drawMess(t *rapid.T, more string) *estate {
	spec, names := drawSplit(t)
	e := newEstate(t, more+spec)
	e.room = map[string]int{"stray": 100}
	for _, name := range names {
		e.room[name] = 100
	}
	for _, node := range rapid.SliceOfN(rapid.SampledFrom(append(names, "stray", "")), 1, 20).Draw(t, "nodes") {
		e.deploy(rapid.SampledFrom([]string{"web", "web", "api"}).Draw(t, "workload"), 1, node)
	}
	return e
}

func (e *estate) off() int { return e.survey().Mend(e.settings, MendMemory{}).Policies[0].off }

func TestAfterRenumberingAScaleDownNeverLeavesASplitFurtherOff(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := drawMess(t, fallsBack)
		expect(t, "pods go with rebalancing off", strings.Contains(e.mend(), EvictPod), false)
		expect(t, "a second run", e.mend(), "")
		for size, off := e.replicas["web"], e.off(); size > 0; size-- {
			e.shrink("web", size-1)
			if now := e.off(); now > off {
				t.Fatalf("at %d pods it is off by %d, and was by %d", size-1, now, off)
			} else {
				off = now
			}
		}
	})
}

func TestRebalancingEvictsTheFewestAndAtMostAQuarterAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := drawMess(t, "rebalance: true, scope: "+rapid.SampledFrom([]string{"Workload", "Namespace"}).Draw(t, "scope")+", ")
		off, evicted := e.off(), 0
		for range off {
			owners := map[string]string{}
			for _, pod := range e.pods {
				owners[pod.Name] = strings.TrimSuffix(ownerOf(pod).name, "-1")
			}
			e.mend()
			each := map[string]int{}
			for _, w := range e.last.Writes {
				if name := owners[w.Object.Name]; w.Action == EvictPod {
					each[name]++
					evicted++
					expect(t, "within a quarter", each[name] <= max(1, e.replicas[name]/4), true)
				}
			}
		}
		expect(t, "off, and evicted", fmt.Sprint(e.off(), evicted), fmt.Sprint(0, off))
		e.expectSettled()
	})
}

func TestWhatHoldsAMisplacedPod(t *testing.T) {
	all := func(option podOption) func(*estate) {
		return func(e *estate) {
			for _, pod := range e.pods {
				option(pod)
			}
		}
	}
	budget := func(allowed int) func(*estate) {
		return func(e *estate) {
			e.budgets = append(e.budgets, parse[*policyv1.PodDisruptionBudget](fmt.Sprintf("{metadata: {namespace: shop, name: b}, spec: {selector: {}}, status: {disruptionsAllowed: %d}}", allowed)))
		}
	}
	volumeOn := func(nodes string) func(*estate) {
		return func(e *estate) {
			all(func(p *corev1.Pod) {
				p.Spec.Volumes = parse[[]corev1.Volume]("[{name: v, persistentVolumeClaim: {claimName: c}}]")
			})(e)
			e.claims = parse[[]*corev1.PersistentVolumeClaim]("[{metadata: {namespace: shop, name: c}, spec: {volumeName: v}}]")
			e.volumes = parse[[]*corev1.PersistentVolume]("[{metadata: {name: v}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: capacity, operator: In, values: " + nodes + "}]}]}}}}]")
		}
	}
	for name, c := range map[string]struct {
		given   func(*estate)
		evicted int
		said    string
	}{
		"nothing":              {func(*estate) {}, 3, `"reason":"Rebalancing"`},
		"the chart":            {func(e *estate) { e.settings.AllowEvictions = false }, 0, "EvictionsNotAllowed"},
		"the webhook":          {func(e *estate) { e.settings.WebhookDown = "it is down" }, 0, "but it is down"},
		"an unready pod":       {func(e *estate) { e.pods[0].Status.Conditions[0].Status = corev1.ConditionFalse }, 0, "Deployment/web is not ready"},
		"a missing pod":        {func(e *estate) { e.replicas["web"]++ }, 0, "is not ready, or is changing"},
		"a rollout":            {func(e *estate) { e.put(1, "spot", of("web", 2)) }, 0, "is not ready, or is changing"},
		"a Job":                {all(ownedBy("Job", "j")), 0, "belongs to a Job"},
		"a workflow's step":    {all(func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }), 0, "runs to completion"},
		"no controller":        {all(func(p *corev1.Pod) { p.OwnerReferences = nil }), 0, "has no controller"},
		"another controller":   {all(ownedBy("CloneSet", "c")), 3, ""},
		"not safe to evict":    {all(annotated(api.SafeToEvictAnnotation, "false")), 0, "not safe to evict"},
		"do not disrupt":       {all(annotated(api.DoNotDisruptAnnotation, "true")), 0, "do-not-disrupt"},
		"a spent budget":       {budget(0), 0, "no room in PodDisruptionBudget b"},
		"a budget of two":      {budget(2), 2, ""},
		"room for one":         {func(e *estate) { e.room["spot"] = 1 }, 1, ""},
		"no node":              {func(e *estate) { delete(e.room, "spot") }, 0, "no node of spot can take"},
		"its own selector":     {all(func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"capacity": "on-demand"} }), 0, "admission would not send"},
		"what we do not model": {all(func(p *corev1.Pod) { p.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) }), 0, "we cannot tell"},
		"its volume":           {volumeOn("[on-demand]"), 0, "no node of spot can take"},
		"a volume in reach":    {volumeOn("[on-demand, spot]"), 3, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEstate(t, "rebalance: true, "+halves)
			e.deploy("web", 12, "on-demand")
			c.given(e)
			e.mend()
			expect(t, "evicted", len(slices.DeleteFunc(e.last.Writes, func(w MendWrite) bool { return w.Action != EvictPod })), c.evicted)
			expectText(t, e.said(), c.said)
		})
	}
}

func TestAPlacementPolicyRebalancesByItsAnnotation(t *testing.T) {
	e := newEstate(t, halves)
	e.policy = parse[*unstructured.Unstructured]("{apiVersion: v1alpha1, kind: PlacementPolicy, metadata: {namespace: shop, name: split}, spec: {" + webOnSpot + ", policy: {targetSize: 60%}}}")
	e.deploy("web", 10, "on-demand")
	expect(t, "without it", e.mend(), "10 renumber")
	expect(t, "Azure's annotation", e.pods[0].Annotations[api.AzurePreferenceAnnotation], "false")
	e.policy.SetAnnotations(map[string]string{api.RebalanceAnnotation: "true"})
	expect(t, "with it", fmt.Sprint(e.evictions(5), e.on("spot")), "[0:2 1:2 2:2] 6")
	e.expectSettled()
}

func TestAStatefulSetIsMovedOnlyWhereThatMendsTheSplit(t *testing.T) {
	for nodes, want := range map[string]string{"spot on-demand": "[]", "spot spot spot spot": "[0:1 1:1]"} {
		e := newEstate(t, "rebalance: true, "+halves)
		for i, node := range strings.Fields(nodes) {
			e.put(1, node, ownedBy("StatefulSet", "db"), named(fmt.Sprint("db-", i)))
		}
		expect(t, nodes, fmt.Sprint(e.evictions(5)), want)
		expect(t, "off", e.off(), 0)
	}
}

func TestAPodOnANodeOfBothGroupsChangesGroupWithNoEviction(t *testing.T) {
	e := newEstate(t, "rebalance: true, groups: [{name: any, weight: 1, nodeSelector: {}}, {name: spot, weight: 1, nodeSelector: {matchLabels: {capacity: spot}}}]")
	e.deploy("web", 4, "spot")
	expect(t, "writes, and off", fmt.Sprint(e.mend(), " ", e.off()), "4 renumber 0")
	e.expectSettled()
}

func TestMovesThatMissBackOff(t *testing.T) {
	e := newEstate(t, "rebalance: true, mode: Preferred, "+halves)
	e.landOn = "on-demand"
	e.deploy("web", 12, "")
	expect(t, "evictions", fmt.Sprint(e.evictions(180)), "[0:3 6:1 17:1 38:1 79:1 160:1]")
	expectText(t, e.said(), "did not land where meant")
	e.landOn = ""
	e.pass(3 * time.Hour)
	expect(t, "once they land", fmt.Sprint(e.evictions(9), e.on("spot")), "[0:1 1:3 2:2] 6")
}

const fallsBack = "fallbackAfter: 2m, "

func TestARequiredSplitSurvivesSpotVanishingAndReturns(t *testing.T) {
	e := newEstate(t, fallsBack+"rebalance: true, "+halves)
	e.deploy("web", 8, "")
	e.loseSpot()
	e.pass(time.Minute)
	expect(t, "after a minute", e.mend(), "")
	e.pass(time.Minute)
	expect(t, "after two", e.mend(), "4 delete")
	expect(t, "on on-demand", e.on("on-demand"), 8)
	expectText(t, e.said(), `"fallbacks":[{"workload":"Deployment/web","group":"spot"`)
	e.deploy("other", 2, "")
	expect(t, "another workload's pod waits", e.on(""), 1)

	e.room["spot"] = 100
	e.schedule()
	expect(t, "evictions", fmt.Sprint(e.evictions(5), e.on("spot")), "[1:2 2:2] 5")
	e.expectSettled()
	expectText(t, e.said(), `"reason":"Balanced"`)
}

func TestWithSpotAwayForGoodOnlyASingleProbeGoesOn(t *testing.T) {
	e := newEstate(t, fallsBack+"rebalance: true, "+halves)
	e.deploy("web", 8, "")
	e.deploy("api", 4, "")
	e.loseSpot()
	e.pass(2 * time.Minute)
	expect(t, "probes", fmt.Sprint(e.evictions(330)), "[5:1 12:1 24:1 46:1 88:1 150:1 212:1 274:1]")
	expect(t, "pods running", e.on("on-demand"), 12)

	// An autoscaler adds room for one pod whenever one waits.
	for range 90 {
		e.mend()
		if e.on("") > 0 {
			e.room["spot"]++
			e.schedule()
		}
		e.pass(time.Minute)
	}
	expect(t, "on spot", e.on("spot"), 6)
}

func TestFallbackDeletesOnlyWhatWillBeReplacedSomewhereBetter(t *testing.T) {
	for name, c := range map[string]struct {
		given      func(*estate)
		want, said string
	}{
		"a StatefulSet's": {func(e *estate) { e.put(1, "", ownedBy("StatefulSet", "db"), named("db-1")) }, "1 delete", "FallingBack"},
		"a Job's":         {func(e *estate) { e.put(2, "", ownedBy("Job", "j")) }, "", "spot is unavailable to Job/j"},
		"a bare pod":      {func(e *estate) { e.put(2, "") }, "", "spot is unavailable to Pod"},
		"not allowed":     {func(e *estate) { e.deploy("web", 2, ""); e.settings.AllowEvictions = false }, "", "EvictionsNotAllowed"},
		"its own selector": {func(e *estate) {
			e.put(1, "", ownedBy("CloneSet", "c"), withSpec("nodeSelector: {capacity: spot}"))
		}, "", "FallingBack"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEstate(t, fallsBack+halves)
			e.loseSpot()
			c.given(e)
			e.pass(2 * time.Minute)
			expect(t, "writes", e.mend(), c.want)
			expectText(t, e.said(), c.said)
			expect(t, "evictions with rebalancing off", len(e.evictions(120)), 0)
		})
	}
}

func TestAPodThatFitsNowhereTriesOtherGroupsLessAndLessOften(t *testing.T) {
	e := newEstate(t, fallsBack+"rebalance: true, "+halves)
	e.room = map[string]int{"on-demand": 0, "spot": 0}
	e.deploy("web", 1, "")
	var deletions [2]int
	for minute := range 600 {
		deletions[minute/300] += strings.Count(e.mend(), "delete")
		e.pass(time.Minute)
	}
	if deletions[0] == 0 || deletions[1] > 5 {
		t.Errorf("deletions in the first and second five hours: %v", deletions)
	}
}

func TestPodsThatWaitForARemovedGroupAreReleased(t *testing.T) {
	e := newEstate(t, fallsBack+halves)
	e.deploy("web", 4, "")
	e.loseSpot()
	e.policy = splitObject(fallsBack+groups("on-demand weight: 1"), "")
	e.pass(2 * time.Minute)
	e.mend()
	expect(t, "running", e.on("on-demand"), 4)
}

func TestAGroupThatFailedOnceIsSoonAskedAgain(t *testing.T) {
	e := newEstate(t, fallsBack+halves)
	e.room["on-demand"] = 0
	e.deploy("web", 2, "")
	e.pass(2 * time.Minute)
	e.evictions(10)
	e.loseSpot()
	for minute := 0; e.pods[0].Annotations[api.GroupAnnotation] != "on-demand"; minute++ {
		expect(t, "it takes under ten minutes", minute < 10, true)
		e.evictions(1)
	}
}

func TestAMissIsRememberedWhileTheEvictedPodIsStillEnding(t *testing.T) {
	e := newEstate(t, "rebalance: true, mode: Preferred, "+groups("spot weight: 1"))
	e.landOn = "on-demand"
	e.put(1, "", ownedBy("StatefulSet", "db"), named("db-0"))
	evictions := 0
	for range 30 {
		if strings.Contains(e.mend(), EvictPod) {
			evictions++
			e.pods[0].DeletionTimestamp = new(metav1.NewTime(e.settings.Now))
			e.pass(10 * time.Minute)
			e.mend()
			e.pods[0].DeletionTimestamp = nil
		}
		e.pass(time.Minute)
	}
	expect(t, "evictions", evictions, 3)
}

func TestOtherWorkloadsOfAPoolEvictNothingByComingAndGoing(t *testing.T) {
	for name, stir := range map[string]func(*estate){
		"a rollout": func(e *estate) { e.put(1, "", of("api", 2)) },
		"Jobs":      func(e *estate) { e.put(4, "on-demand", ownedBy("Job", "nightly")) },
	} {
		e := newEstate(t, "rebalance: true, scope: Namespace, "+halves)
		e.deploy("web", 8, "on-demand")
		e.deploy("api", 8, "spot")
		stir(e)
		expect(t, name, len(e.evictions(3)), 0)
	}
}

func TestScalingAfterAMoveIsNoMiss(t *testing.T) {
	e := newEstate(t, "rebalance: true, "+halves)
	e.deploy("web", 20, "on-demand")
	e.mend()
	e.shrink("web", 19)
	expect(t, "evictions", fmt.Sprint(e.evictions(3)), "[0:4]")
}

func TestAStatefulSetGoesStraightWhereItCanAndNoDetourIsAMiss(t *testing.T) {
	for nodes, want := range map[string]int{"cbaaa": 1, "bbaab": 2} {
		e := newEstate(t, "rebalance: true, "+groups("a weight: 1", "b weight: 1", "c weight: 1"))
		e.room = map[string]int{"a": 9, "b": 9, "c": 9}
		for i, node := range nodes {
			e.put(1, string(node), ownedBy("StatefulSet", "db"), named(fmt.Sprint("db-", i)))
		}
		expect(t, nodes, fmt.Sprint(len(e.evictions(4)), e.off()), fmt.Sprint(want, 0))
	}
}
