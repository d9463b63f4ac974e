package scheduling

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

func TestTargets(t *testing.T) {
	// a is the selected nodes, b the others.
	for target, want := range map[string]string{
		`targetSize: 40%`:                   "bbababbaba",
		`targetSize: " 40 % "`:              "bbababbaba",
		`targetSize: 040%, action: ""`:      "bbababbaba",
		`targetSize: 40%, action: MustNot`:  "aababaabab",
		`targetSize: 0%`:                    "bbbbbbbbbb",
		`targetSize: 100%`:                  "aaaaaaaaaa",
		`targetSize: 100%, action: MustNot`: "bbbbbbbbbb",
		`targetSize: 0`:                     "bbbbbbbbbb",
		`targetSize: 3`:                     "aaabbbbbbb",
		`targetSize: "3"`:                   "aaabbbbbbb",
		`targetSize: 3, action: MustNot`:    "bbbaaaaaaa",
		`targetSize: 999999999`:             "aaaaaaaaaa",
	} {
		t.Run(target, func(t *testing.T) {
			p := policyWith("split", webOnSpot+", policy: {"+target+"}").(*policy)
			expect(t, "problem", p.problem, "")
			expect(t, "sequence", spell(p.sequence, 10), want)
			expect(t, "required without a mode", p.required, false)
		})
	}
}

func repeated(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

func TestAMalformedPolicyIsSkippedAndNamesItsField(t *testing.T) {
	nodes := func(selector string) string {
		return "podSelector: {}, policy: {targetSize: 1}, nodeSelector: {" + selector + "}"
	}
	for _, c := range []struct{ spec, want string }{
		{webOnSpot + ", policy: {targetSize: 140%}", `spec.policy.targetSize: Invalid value: "140%"`},
		{webOnSpot + ", policy: {targetSize: -1}", `spec.policy.targetSize: Invalid value: "-1"`},
		{webOnSpot + ", policy: {targetSize: -1%}", `spec.policy.targetSize: Invalid value: "-1%"`},
		{webOnSpot + ", policy: {targetSize: forty}", `spec.policy.targetSize: Invalid value: "forty"`},
		{webOnSpot + ", policy: {targetSize: 12.5%}", `spec.policy.targetSize: Invalid value: "12.5%"`},
		{webOnSpot + ", policy: {targetSize: 4294967299}", "targetSize"},
		{webOnSpot + ", policy: {targetSize: [1]}", "targetSize"},
		{webOnSpot + ", policy: {}", "spec.policy.targetSize: Required"},
		{webOnSpot, "spec.policy: Required"},
		{webOnSpot + ", policy: {targetSize: 1, action: Maybe}", `spec.policy.action: Unsupported value: "Maybe"`},
		{webOnSpot + ", policy: {targetSize: 1}, enforcementMode: Force", `spec.enforcementMode: Unsupported value: "Force"`},
		{webOnSpot + ", policy: {targetSize: 1}, weight: 4294967299", "weight"},
		{"nodeSelector: {matchLabels: {a: b}}, policy: {targetSize: 1}", "spec.podSelector: Required"},
		{"podSelector: {}, policy: {targetSize: 1}", "spec.nodeSelector: Required"},
		{nodes(""), "spec.nodeSelector: Required value: must have a label"},
		{nodes("matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]"), "contradicts itself"},
		{nodes(`matchLabels: {"a b": c}`), `spec.nodeSelector.matchLabels: Invalid value: "a b"`},
		{nodes(`matchLabels: {a: "x,y=z"}`), `spec.nodeSelector.matchLabels: Invalid value: "x,y=z"`},
		{nodes("matchExpressions: [{key: a, operator: In}]"), "spec.nodeSelector.matchExpressions[0].values: Required"},
		{nodes(`matchExpressions: [{key: a, operator: Gt, values: ["1"]}]`), "spec.nodeSelector.matchExpressions[0].operator"},
		{nodes("matchLabels: {" + repeated(17, "k%d: v") + "}"), "spec.nodeSelector.matchLabels: Too many: 17: must have at most 16"},
		{nodes("matchExpressions: [" + repeated(17, "{key: k%d, operator: Exists}") + "]"), "matchExpressions: Too many: 17: must have at most 16"},
		{nodes("matchExpressions: [{key: a, operator: In, values: [" + repeated(101, "v%d") + "]}]"), "values: Too many: 101: must have at most 100"},
	} {
		t.Run(c.want, func(t *testing.T) {
			w := newWorld(t, policyWith("bad", c.spec), strict("100%"))
			notices := w.TakeNotices()
			expect(t, "notices", len(notices), 1)
			expect(t, "notice", notices[0].Reason+" "+notices[0].Object.Name, "InvalidPolicy bad")
			expectText(t, []string{notices[0].Message}, c.want)

			got := w.admit()
			expect(t, "place under the good policy", got.place(), "matching/0")
			expectText(t, got.Warnings, "PlacementPolicy shop/bad is skipped")
			expectText(t, got.Warnings, c.want)
		})
	}
}

func TestABrokenPolicyWarnsOnlyItsOwnPodsAndOnlyWhileBroken(t *testing.T) {
	w := newWorld(t, strict("140%"))
	expect(t, "warnings for another app", len(w.admit(labelled("app", "db")).Warnings), 0)
	expect(t, "warnings for its app", len(w.admit().Warnings), 1)
	w.Set(strict("40%"))
	expect(t, "warnings once mended", len(w.admit().Warnings), 0)
}

func TestAnUnchangedBrokenPolicyIsReportedOnce(t *testing.T) {
	version := func(generation int) Fact {
		return PlacementPolicyFact(parse[*unstructured.Unstructured](
			fmt.Sprintf("{kind: PlacementPolicy, metadata: {namespace: shop, name: bad, uid: u, generation: %d}}", generation)))
	}
	w := newWorld(t, version(1), version(1))
	expect(t, "notices after a relist", len(w.TakeNotices()), 1)
	w.Set(version(2))
	expect(t, "notices after an edit", len(w.TakeNotices()), 1)
}

func TestPolicyChoice(t *testing.T) {
	rival := func(name, more string) Fact { return policyWith(name, webOnSpot+", policy: {targetSize: 1}, "+more) }
	selecting := func(name, selector string) Fact {
		return policyWith(name, "weight: 9, nodeSelector: {matchLabels: {a: b}}, policy: {targetSize: 1}, podSelector: {"+selector+"}")
	}
	for name, c := range map[string]struct {
		policies  []Fact
		want, tie string
	}{
		"the highest weight":    {[]Fact{rival("a", "weight: 1, enforcementMode: Strict"), rival("b", "weight: 2")}, "b", ""},
		"no weight is zero":     {[]Fact{rival("a", "weight: -1"), rival("b", "")}, "b", ""},
		"then Strict":           {[]Fact{rival("a", ""), rival("b", "enforcementMode: Strict")}, "b", "a: PlacementPolicy shop/b matches the same pods with the same weight (0), and places them because it is strict"},
		"then the name":         {[]Fact{rival("b", ""), rival("a", "")}, "a", "b: PlacementPolicy shop/a matches the same pods with the same weight (0), and places them because its name comes first"},
		"only those that match": {[]Fact{selecting("a", "matchLabels: {app: db}"), rival("b", "weight: 9")}, "b", ""},
		"an expression matches": {[]Fact{selecting("a", "matchExpressions: [{key: app, operator: In, values: [db, web]}]")}, "a", ""},
		"an expression bars":    {[]Fact{selecting("a", "matchLabels: {app: web}, matchExpressions: [{key: tier, operator: Exists}]")}, "", ""},
		"empty takes all":       {[]Fact{selecting("a", "")}, "a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.policies...)
			w.dryRun(webPod())
			expect(t, "notices from a dry run", len(w.TakeNotices()), 0)
			w.admit()
			expect(t, "policy", w.admit().Annotations[api.PolicyAnnotation], c.want)
			var told []string
			for _, notice := range w.TakeNotices() {
				told = append(told, notice.Object.Name+": "+notice.Message)
			}
			expect(t, "ties after two pods", strings.Join(told, "\n"), c.tie)
		})
	}
}
