package scheduling

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

func splitObject(spec, rest string) *unstructured.Unstructured {
	return parse[*unstructured.Unstructured](fmt.Sprintf(
		"{apiVersion: evenkeel.io/v1alpha1, kind: PodSplit, metadata: {namespace: shop, name: split, uid: s, generation: 1}, spec: {podSelector: {matchLabels: {app: web}}, %s}, %s}", spec, rest))
}

func splitWith(spec string) Fact { return PodSplitFact(splitObject(spec, "")) }

// groups takes each as its name, which is also its nodes' capacity label, and then its fields.
func groups(each ...string) string {
	for i, text := range each {
		name, rest, _ := strings.Cut(text, " ")
		each[i] = fmt.Sprintf("{name: %s, nodeSelector: {matchLabels: {capacity: %[1]s}}, %s}", name, rest)
	}
	return "groups: [" + strings.Join(each, ", ") + "]"
}

// fill admits n pods, and returns the first letters of their groups, or - for none.
func (w *world) fill(n int, options ...podOption) (letters string) {
	for range n {
		pod := w.show(w.admit(options...).Pod)
		letters += (pod.Annotations[api.GroupAnnotation] + "-")[:1]
	}
	return letters
}

func TestPodSplitSequences(t *testing.T) {
	for spec, want := range map[string]string{
		groups("on-demand base: 2, weight: 30", "spot weight: 70"):       "oossossossos",
		groups("on-demand base: 2", "spot weight: 1"):                    "oossssssssss",
		groups("a weight: 1", "b weight: 1", "c weight: 1"):              "abcabcabcabc",
		groups("a weight: 1", "b base: 1, weight: 3, max: 4"):            "bbbabaaaaaaa",
		groups("a weight: 1, max: 2", "b weight: 1, max: 3", "c max: 0"): "ababb-------",
	} {
		expect(t, spec, newWorld(t, splitWith(spec)).fill(12), want)
	}
}

func TestScopes(t *testing.T) {
	for _, owners := range [][2]podOption{{of("one", 1), of("two", 1)}, {ownedBy("Job", "one"), ownedBy("CloneSet", "two")}, {ownedBy("Job", "one"), on("")}} {
		for scope, want := range map[string]string{"Workload": "oss oss", "Namespace": "oss sss"} {
			w := newWorld(t, revisionOf("one", 1, 9, false), revisionOf("two", 1, 9, false), splitWith("scope: "+scope+", "+groups("on-demand base: 1", "spot weight: 1")))
			expect(t, scope, w.fill(3, owners[0])+" "+w.fill(3, owners[1]), want)
		}
	}
}

func TestANodeInTwoGroupsCountsForTheOneThatItsPodWasSentTo(t *testing.T) {
	w := newWorld(t, splitWith("groups: [{name: spot, weight: 1, nodeSelector: {matchLabels: {capacity: spot}}}, {name: any, weight: 1, nodeSelector: {}}]"))
	w.show(webPod(on("spot")))
	second := w.admit()
	expect(t, "after one that was sent nowhere", second.place(), "any/1")
	expect(t, "its affinity", second.Spec.Affinity, nil)
	w.show(change(second.Pod, on("spot")))
	expect(t, "the next", w.admit().place(), "spot/2")
}

func TestBothKindsCompeteByPriority(t *testing.T) {
	for priority, want := range map[int]string{1: "spot/0", -1: "matching/0", 0: "spot/0"} {
		w := newWorld(t, strict("100%"), splitWith(fmt.Sprintf("priority: %d, %s", priority, groups("spot weight: 1"))))
		pod := w.admit()
		expect(t, "place", pod.place(), want)
		expect(t, "Azure's annotation", pod.Annotations[api.AzurePolicyAnnotation] != "", priority < 0)
		expect(t, "reservations counted", w.admit().Annotations[api.SlotAnnotation], "1")
	}
}

func TestTolerationsAreAddedOnceAndTakenOffACopy(t *testing.T) {
	all := []string{"{key: a, operator: Exists}", "{key: b, value: x}", "{key: b, operator: Exists, effect: NoExecute, tolerationSeconds: 5}", "{operator: Exists}"}
	some := func(t *rapid.T, label string) string {
		return "tolerations: [" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(all), 0, 3).Draw(t, label), ", ") + "]"
	}
	rapid.Check(t, func(t *rapid.T) {
		own, first, second := withSpec(some(t, "own")), groups("spot weight: 1, "+some(t, "first")), groups("spot weight: 1, "+some(t, "second"))
		w := newWorld(t, splitWith(first))
		original := w.admit(own)
		for _, wanted := range splitWith(first).(*policy).groups[0].tolerations {
			expect(t, "it tolerates", lastIndex(original.Spec.Tolerations, func(t corev1.Toleration) bool { return sameToleration(t, wanted) }) >= 0, true)
		}
		expect(t, "a reinvocation's patch", string(w.ask(w.request(original.Pod)).Patch), "")

		tolerations := func(pod *corev1.Pod) string {
			return string(mustEncode(corev1.PodSpec{Tolerations: pod.Spec.Tolerations}))
		}
		edited := newWorld(t, splitWith(second))
		expect(t, "a copy", tolerations(edited.dryRun(original.Pod).Pod), tolerations(edited.dryRun(webPod(own)).Pod))
		expect(t, "with no policy", tolerations(newWorld(t).dryRun(original.Pod).Pod), tolerations(webPod(own)))
	})
}

func TestAnUnavailableGroupIsPassedOverForItsWorkloadUntilItsTime(t *testing.T) {
	const until = "2001-09-09T01:47:40Z" // a minute after the world starts
	without := func(spec string, unavailable ...string) *world {
		for i, group := range unavailable {
			unavailable[i] = fmt.Sprintf("{workload: Job/web, group: %s, until: %q}, {workload: StatefulSet/db, group: %[1]s, until: %[2]q}", group, until)
		}
		return newWorld(t, PodSplitFact(splitObject("fallbackAfter: 1m, "+spec, "status: {fallbacks: ["+strings.Join(unavailable, ", ")+"]}")))
	}
	three, web := groups("spot weight: 6", "a weight: 2", "b weight: 1"), ownedBy("Job", "web")
	w := without(three, "spot")
	expect(t, "by weight", strings.Count(w.fill(30, web), "a"), 20)
	expect(t, "another workload", w.fill(1, ownedBy("Job", "other")), "s")
	var ordinals string
	for i := range 27 {
		ordinals += w.fill(1, named(fmt.Sprint("db-", i)), ownedBy("StatefulSet", "db"))
	}
	expect(t, "a StatefulSet", fmt.Sprint(strings.Count(ordinals, "a"), strings.Count(ordinals, "b")), "18 9")
	w.now = w.now.Add(time.Minute)
	expect(t, "afterwards", w.fill(3, web), "sss")

	expect(t, "to a group with only a base", without(groups("a base: 1", "spot weight: 1"), "spot").fill(3, web), "aaa")
	expect(t, "up to its max", without(groups("a base: 1, max: 2", "spot weight: 1"), "spot").fill(3, web), "aa-")
	expect(t, "all unavailable", without(groups("a weight: 1", "spot weight: 1"), "spot", "a").fill(4, web), "asas")
	expect(t, "when only preferred", without("mode: Preferred, "+three, "spot").fill(1, web), "s")
}

func TestAMalformedPodSplitIsSkippedAndNamesItsField(t *testing.T) {
	for spec, want := range map[string]string{
		groups("a weight: 1", "a weight: 1"):                                       "spec.groups[1].name: Duplicate",
		groups("a weight: 0"):                                                      "spec.groups: Required",
		groups("a weight: -1"):                                                     "spec.groups[0].weight",
		groups("a weight: 1, base: 3, max: 2"):                                     "spec.groups[0].base",
		groups("a weight: 1, tolerations: [{value: x}]"):                           "tolerations[0].key",
		groups("a weight: 1, tolerations: [{key: 'a b'}]"):                         "tolerations[0].key",
		groups("a weight: 1, tolerations: [{key: a, effect: Bad}]"):                "tolerations[0].effect",
		groups("a weight: 1, tolerations: [{key: a, operator: Exists, value: x}]"): "tolerations[0].value",
		groups("a weight: 1, tolerations: [{key: a, tolerationSeconds: 1}]"):       "tolerations[0].effect",
		"groups: [{name: a, weight: 1}]":                                           "spec.groups[0].nodeSelector: Required",
		"groups: [" + strings.Repeat("{},", 17) + "]":                              "at most 16",
		"scope: Cluster, " + groups("a weight: 1"):                                 "spec.scope",
		"fallbackAfter: soon, " + groups("a weight: 1"):                            "soon",
	} {
		pod := newWorld(t, splitWith(spec)).admit()
		expect(t, spec, pod.place(), "unmatched")
		expectText(t, pod.Warnings, want)
	}
}
