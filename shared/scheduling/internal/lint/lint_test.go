package lint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/ledger"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/model"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

type (
	policies    = []*unstructured.Unstructured
	deployments = []*appsv1.Deployment
)

func one(spec string) policies { return policies{podSplit("a", spec)} }

func web(replicas int32, podSpec string, annotations ...string) deployments {
	return deployments{deployment("web", replicas, podSpec, annotations...)}
}

// beside is a policy with the group on-demand, and a second group x with this selector.
func beside(selector string) policies {
	return one(groups(group("on-demand", "weight: 1"), "{name: x, weight: 1, nodeSelector: {"+selector+"}}"))
}

func azure(target string) policies {
	return policies{object("PlacementPolicy", "namespace: shop, name: a", "podSelector: {}, "+
		"nodeSelector: {matchLabels: {"+capacity+": spot}}, policy: {targetSize: "+target+"}")}
}

func ignoring(reasons string, all policies) policies {
	all[0].SetAnnotations(map[string]string{"evenkeel.io/lint-ignore": reasons})
	return all
}

func TestTheCommandAndTheWebhookFindTheSame(t *testing.T) {
	tainted, noZoneC := slices.Concat(onDemand("abc"), spot("abc", "spot")), slices.Concat(onDemand("abc"), spot("ab"))
	mostlySpot := groups(group("on-demand", "weight: 10"), group("spot", "weight: 90"))
	for name, c := range map[string]struct {
		cluster
		want []string
	}{
		"a good policy": {cluster{policies: one(halves), deployments: web(6, zoneSpread+", "+apartFromWeb)}, nil},
		"an invalid field, which cannot be ignored": {
			cluster{policies: ignoring("InvalidPolicy", one("mode: Strict, "+halves))},
			[]string{`error a InvalidPolicy: spec.mode: Unsupported value: "Strict"`},
		},
		"a value that only the CRD refuses": {
			cluster{policies: one("fallbackAfter: -1m, " + halves)},
			[]string{"error a InvalidPolicy: spec.fallbackAfter"},
		},
		"a window that never opens": {
			cluster{policies: one(`windows: [{start: "0 0 30 2 *", duration: 1h}], ` + halves)},
			[]string{"error a InvalidWindow: spec.windows[0] never opens"},
		},

		"a misspelled key": {cluster{policies: beside("matchLabels: {karpenter.sh/capacity_type: spot}")}, []string{
			"warning a UnknownNodeLabel: group x: no node has the label karpenter.sh/capacity_type=spot; " +
				"the nearest is karpenter.sh/capacity-type=spot",
		}},
		"a misspelled value beside a good one": {
			cluster{policies: beside(
				"matchExpressions: [{key: " + capacity + ", operator: In, values: [spot, reserve]}]")},
			[]string{"warning a UnknownNodeLabel: group x: no node has the label " + capacity + "=reserve; " +
				"the nearest is " + capacity + "=reserved"},
		},
		"EKS's label": {cluster{policies: beside("matchLabels: {eks.amazonaws.com/capacityType: SPOT}")}, []string{
			"warning a UnknownNodeLabel: group x: no node has the label eks.amazonaws.com/capacityType=SPOT; " +
				"the nearest is karpenter.sh/capacity-type=spot",
		}},
		"an accepted warning": {
			cluster{policies: ignoring("NoPods, UnknownNodeLabel", beside("matchLabels: {a: b}"))}, nil,
		},
		"a pool at zero": {
			cluster{nodes: onDemand("abc"), policies: one(halves), deployments: web(6, zoneSpread+", "+apartFromWeb)},
			[]string{"note a NoNodes: group spot has no node now"},
		},
		"a pool at zero, whose label the other nodes lack": {
			cluster{nodes: pool("cloud.google.com/gke-nodepool=main", "a"), policies: one(groups(
				`{name: spot, weight: 1, nodeSelector: {matchLabels: {cloud.google.com/gke-spot: "true"}}}`))},
			[]string{"note a NoNodes"},
		},
		"only spot nodes under Azure's kind": {
			cluster{nodes: spot("abc"), policies: azure("50%")}, []string{"note a NoNodes: group other"},
		},
		"labels that no one node has": {
			cluster{policies: beside("matchLabels: {kubernetes.io/hostname: spot-0, topology.kubernetes.io/zone: b}")},
			[]string{"warning a NoNodes: no node matches group x"},
		},
		"overlapping groups": {
			cluster{policies: beside("matchLabels: {topology.kubernetes.io/zone: a}")},
			[]string{"warning a GroupsOverlap: some nodes match both on-demand and x"},
		},

		"a pod selector that matches nothing": {
			cluster{policies: one("podSelector: {matchLabels: {app: wbe}}, " + halves)},
			[]string{"warning a NoPods: podSelector matches no workload: no workload has the label app=wbe; " +
				"the nearest is app=web"},
		},
		"a namespace selector that matches nothing": {
			cluster{policies: policies{clusterSplit("a", "env: prd", halves)}},
			[]string{"warning a NoNamespaces: namespaceSelector matches no namespace: " +
				"no namespace has the label env=prd; the nearest is env=prod"},
		},
		"namespaces that are left out": {
			cluster{policies: policies{
				clusterSplit("a", "kubernetes.io/metadata.name: kube-system", halves),
				object("PodSplit", "namespace: kube-system, name: b", "podSelector: {}, "+halves),
			}},
			[]string{"warning a NotServed", "warning b NotServed"},
		},

		"a policy that is always beaten": {
			cluster{policies: policies{
				podSplit("a", "podSelector: {matchLabels: {app: web}}, "+mostlySpot),
				podSplit("b", "priority: 1, "+halves),
			}, deployments: web(2, "")},
			[]string{"warning a AlwaysBeaten: PodSplit shop/b matches every pod that this policy does, " +
				"and wins because its priority is higher"},
		},
		"a cluster's policy that is always beaten": {
			cluster{policies: policies{clusterSplit("a", "", halves), clusterSplit("b", "env: prod", halves)}},
			[]string{"warning b AlwaysBeaten: ClusterPodSplit a matches every pod that this policy does, " +
				"and wins because its name comes first"},
		},
		"defaults that no pod needs today": {
			cluster{policies: policies{
				clusterSplit("c", "", "priority: 9, "+mostlySpot),
				podSplit("a", "podSelector: {matchLabels: {app: web}}, "+halves), podSplit("b", mostlySpot),
			}, deployments: web(2, "")}, nil,
		},
		"an audit, which beats none and is checked as if it acted": {
			cluster{
				policies:    policies{podSplit("a", "audit: true, priority: 1, "+mostlySpot), podSplit("b", halves)},
				deployments: web(2, ""),
			},
			[]string{"warning a AllOnSpot"},
		},

		"a taint": {cluster{nodes: tainted, policies: one(halves)}, []string{
			"warning a UntoleratedTaint: Deployment shop/web: group spot has only nodes with taints that its pods do " +
				"not tolerate, such as spot:NoSchedule",
		}},
		"a taint under Azure's kind": {
			cluster{nodes: tainted, policies: azure("50%")},
			[]string{"warning a UntoleratedTaint: Deployment shop/web"},
		},
		"a taint that the workload tolerates": {
			cluster{nodes: tainted, policies: one(halves), deployments: web(4, "tolerations: [{operator: Exists}]")},
			nil,
		},
		"a taint that the group tolerates": {cluster{nodes: tainted, policies: one(groups(
			group("on-demand", "weight: 1"),
			group("spot", "weight: 1, tolerations: [{key: spot, operator: Exists}]"),
		))}, nil},
		"a taint that only fallback would meet": {
			cluster{nodes: tainted, evictions: EvictionsAllowed, policies: one("fallbackAfter: 1m, " +
				groups(group("on-demand", "weight: 1, fallbackTo: [spot]"), group("spot", "weight: 0")))},
			[]string{"warning a UntoleratedTaint: group spot has only nodes"},
		},
		"nodes that are starting or going": {cluster{policies: one(halves), nodes: slices.Concat(
			onDemand("abc"), spot("abc", "node.kubernetes.io/not-ready", "karpenter.sh/disrupted"),
		)}, nil},

		"a zone that a spread needs": {
			cluster{nodes: noZoneC, policies: one(halves), deployments: web(6, zoneSpread)},
			[]string{"warning a MissingZone: Deployment shop/web: group spot has no node in zone c, " +
				"which its topology spread needs"},
		},
		"a zone that none needs": {cluster{nodes: noZoneC, policies: one(halves)}, []string{"note a MissingZone"}},
		"a group too small for anti-affinity": {
			cluster{policies: one(mostlySpot), deployments: web(5, apartFromWeb)},
			[]string{
				"warning a TooFewNodes: Deployment shop/web: " +
					"its pod anti-affinity needs 5 nodes in group spot, which has 3",
				"warning a AllOnSpot: Deployment shop/web: all of its 5 replicas would be on spot",
			},
		},
		"anti-affinity to other pods": {
			cluster{policies: one(halves), deployments: deployments{deployment("api", 20, apartFromWeb)}}, nil,
		},

		"two replicas on spot": {cluster{policies: one(mostlySpot), deployments: web(2, "")}, []string{
			"warning a AllOnSpot: Deployment shop/web: both of its 2 replicas would be on spot",
		}},
		"two replicas that may be": {
			cluster{policies: azure("80%"), deployments: append(web(2, ""), deployment("api", 8, ""))},
			[]string{"warning a AllOnSpot: Deployment shop/web: both of its 2 replicas may be on spot"},
		},
		"two replicas with a base": {cluster{deployments: web(2, ""), policies: one(groups(
			group("on-demand", "base: 1"), group("spot", "weight: 1"),
		))}, nil},
		"a policy that wants all on spot": {cluster{policies: one(groups(group("spot", "weight: 1")))}, nil},
		"two pods that complete": {
			cluster{policies: one(mostlySpot), deployments: web(2, "restartPolicy: Never")}, nil,
		},
		"two replicas that chose on-demand": {
			cluster{policies: one(mostlySpot), deployments: web(2, "nodeSelector: {"+capacity+": on-demand}")},
			[]string{"note a GroupRuledOut: Deployment shop/web: its own node selector and affinity rule out"},
		},
		"a selector that only one group meets": {
			cluster{policies: one(halves), deployments: web(4, "nodeSelector: {kubernetes.io/hostname: spot-0}")},
			[]string{"warning a GroupRuledOut: Deployment shop/web: only nodes outside group on-demand meet"},
		},

		"weights that keep off a taint": {cluster{
			nodes: tainted, policies: one("allowOverride: true, " + halves),
			deployments: append(web(2, "", "evenkeel.io/weights: on-demand=1"), deployment("api", 2, "")),
		}, []string{"warning a UntoleratedTaint: Deployment shop/api"}},
		"bad weights": {
			cluster{
				policies: one("allowOverride: true, " + halves), deployments: web(4, "", "evenkeel.io/weights: x=1"),
			},
			[]string{"warning a WeightsIgnored: Deployment shop/web: its evenkeel.io/weights is ignored, since " +
				"PodSplit shop/a has no group"},
		},
		"weights that are not allowed": {
			cluster{policies: one(halves), deployments: web(4, "", "evenkeel.io/weights: spot=1")},
			[]string{"warning a WeightsIgnored: Deployment shop/web: its evenkeel.io/weights is ignored, since"},
		},

		"evictions that the chart refuses": {
			cluster{policies: one("fallbackAfter: 1m, rebalance: true, " + halves), evictions: EvictionsRefused},
			[]string{"warning a EvictionsNotAllowed: no pod is evicted for fallbackAfter or rebalance"},
		},
		"a group that pins its pods": {
			cluster{policies: one("rebalance: true, " + strings.Replace(halves, "name: spot,",
				`name: spot, pod: {annotations: {karpenter.sh/do-not-disrupt: "true"}},`, 1)),
				evictions: EvictionsAllowed},
			[]string{"warning a GroupPinsPods: group spot marks its pods as not to be evicted"},
		},
		"a group that pins its pods, in other letters": {
			cluster{policies: one("rebalance: true, " + strings.Replace(halves, "name: spot,",
				`name: spot, pod: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "False"}},`, 1)),
				evictions: EvictionsAllowed},
			[]string{"warning a GroupPinsPods: group spot marks its pods as not to be evicted"},
		},
		"a group that pins its pods for a while": {
			cluster{policies: one("rebalance: true, " + strings.Replace(halves, "name: spot,",
				`name: spot, pod: {annotations: {karpenter.sh/do-not-disrupt: 30m}},`, 1)),
				evictions: EvictionsAllowed},
			nil,
		},
		"no need for evictions": {cluster{policies: one(halves), evictions: EvictionsRefused}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			if c.nodes == nil {
				c.nodes = slices.Concat(onDemand("abc"), spot("abc"))
			}
			if c.deployments == nil {
				c.deployments = web(4, "")
			}
			result := c.fromObjects(true)
			expectLines(t, "from objects", lines(result), c.want)
			expectLines(t, "from a ledger", lines(c.fromLedger()), lines(result))
			expectLines(t, "skipped", result.Skipped, nil)
		})
	}
}

func TestWithAPolicyAloneItSaysWhatIsSkipped(t *testing.T) {
	result := cluster{policies: one("rebalance: true, podSelector: {matchLabels: {app: web}}, " +
		groups(group("Spot", "weight: 1"), "{name: any, weight: 1, nodeSelector: {}}"))}.fromObjects(false)
	expectLines(t, "findings", lines(result), []string{
		"warning a UnknownNodeLabel: group Spot: no node has the label " + capacity + "=Spot; the nearest is " +
			capacity + "=spot",
		"warning a GroupsOverlap: a node can match both Spot and any",
	})
	expectLines(t, "skipped", result.Skipped, []string{
		"there is no node", "the chart's settings are not known", "where a policy's namespaces have no workload",
	})
}

func TestAuditNamesEachUnsuitedWorkloadOnce(t *testing.T) {
	c := cluster{
		nodes: slices.Concat(onDemand("abc"), spot("ab", "spot")),
		deployments: deployments{
			deployment("web", 12, "tolerations: [{operator: Exists}], "+zoneSpread+", "+apartFromWeb),
			deployment("fine", 4, "tolerations: [{operator: Exists}]"), deployment("api", 4, ""),
		},
	}
	var interner model.Interner
	var pods []*model.PodInfo
	for _, d := range c.deployments {
		_, own := running(d)
		for _, pod := range own {
			pods = append(pods, interner.PodInfo(pod))
		}
	}
	l := c.ledger()
	p := policy.FromPodSplit(podSplit("a", "audit: true, "+halves))
	var got []string
	for _, u := range NewAuditor(ledger.Nodes(l)).Unsuited(p, pods, ledger.NamespaceOf(l, "shop").Workload) {
		got = append(got, fmt.Sprint(u.Namespace, " ", u.Workload, " ", u.Reason, ": ", u.Message))
	}
	expectLines(t, "unsuited", got, []string{
		"shop Deployment/api UntoleratedTaint: group spot",
		"shop Deployment/web TooFewNodes: its pod anti-affinity needs 6 nodes in group on-demand, which has 3",
	})
}

func TestAWorkloadIsWarnedOfExactlyIfAdmissionHasTroubleWithIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zones := rapid.StringMatching("[abc]{1,5}")
		taints := rapid.SliceOfN(rapid.Just("spot"), 0, 1).Draw(t, "taints")
		weight := func(name string) string { return fmt.Sprint("weight: ", rapid.IntRange(1, 4).Draw(t, name)) }
		rules := rapid.SampledFrom([]string{"", zoneSpread, apartFromWeb}).Draw(t, "rules")
		c := cluster{
			nodes:    slices.Concat(onDemand(zones.Draw(t, "on-demand")), spot(zones.Draw(t, "spot"), taints...)),
			policies: ignoring("AllOnSpot", one(groups(group("on-demand", weight("a")), group("spot", weight("b"))))),
		}
		l, d := c.ledger(), deployment("web", rapid.Int32Range(1, 9).Draw(t, "replicas"), rules)
		ref := corev1.ObjectReference{Kind: "Deployment", Namespace: "shop", Name: "web"}
		admission := l.Forecast(ref, &d.Spec.Template, int(*d.Spec.Replicas), time.Unix(0, 0)).Warnings
		c.deployments = deployments{d}
		found := lines(c.fromObjects(true))
		if strings.Contains(fmt.Sprint(found), "Deployment shop/web") != (len(admission) > 0) {
			t.Fatalf("lint says %q, and admission %q", found, admission)
		}
	})
}

func TestImpliesAgreesWithTryingAllLabels(t *testing.T) {
	selectors := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "!a", "a=1", "a in (1,2)", "a notin (1)", "a notin (1,2)", "b", "!b", "b=2", "b notin (2)",
	}), 0, 3), func(parts []string) labels.Selector {
		selector, _ := labels.Parse(strings.Join(parts, ","))
		return selector
	})
	rapid.Check(t, func(t *rapid.T) {
		x, y, want := selectors.Draw(t, "x"), selectors.Draw(t, "y"), true
		for _, a := range []labels.Set{nil, {"a": "1"}, {"a": "2"}, {"a": "3"}} {
			for _, b := range []labels.Set{nil, {"b": "1"}, {"b": "2"}} {
				want = want && (!x.Matches(labels.Merge(a, b)) || y.Matches(labels.Merge(a, b)))
			}
		}
		if implies(x, y) != want {
			t.Fatalf("%q implies %q: want %t", x, y, want)
		}
	})
}

func TestTheLedgerIsReadInStepsAndMayChangeBetweenThem(t *testing.T) {
	c := cluster{nodes: slices.Concat(onDemand("a"), spot("a", "spot")), policies: one(halves)}
	c.deployments = web(5000, "")
	l, in, steps := c.ledger(), c.start(true), 0
	in.AddPolicy(c.policies[0])
	_, pods := running(c.deployments[0])
	for range in.AddLedger(l) {
		l.Delete(ledger.PodFact(model.NewPod(pods[steps])))
		steps++
	}
	if steps < 10 {
		t.Errorf("5,000 pods took only %d steps", steps)
	}
	expectLines(t, "findings", lines(in.Lint()), []string{"warning a UntoleratedTaint: Deployment shop/web"})
}
