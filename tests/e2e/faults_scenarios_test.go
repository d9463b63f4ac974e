package e2e

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/antrea"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

var jobScenarios = slices.Concat([]jobScenario{
	{"lbip", "evens", "assign move release respell restore", unevenAddresses},
	{"egress", "balances", "drain limit lower raise", unevenEgresses},
	{"egress", "restores", "restore", restoring(heldCapacities)},
	{"typha", "grows", "scale", typhaAt(1, 2)},
	{"typha", "shrinks", "scale", typhaAt(6, 5)},
}, poolScenarios(rancherPools(nil)), []jobScenario{
	{"placement", "rebalances", "evict renumber status", podsToEvict},
	{"placement", "replaces", "evict release renumber status", podsToReplace},
	{"placement", "restores", "adopt", restoring(twoReleasedPods)},
	{"placement", "falls back", "delete status", podsForAGroupWithNoNodes},
	{"placement", "drains", "evict release status", podsOnACordonedNode},
})

// jobScenarioValues enable every job, so that all scenarios share one release.
var jobScenarioValues = slices.Concat(
	lbip([]string{ipA, ipC}),
	egressJob("--set", "jobs.egress.mode=balance",
		"--set-json", `jobs.egress.capacityRules=[{"selectNodes": "kubernetes.io/hostname=on-demand-0",
			"capacity": 9}]`),
	nodePoolsJob(),
	[]string{"--set", typhaByHand, "--set", evicting},
)

func restoring(setUp func(env) jobStage) func(env) jobStage {
	return func(e env) jobStage {
		stage := setUp(e)
		stage.flags = []string{"--restore"}
		return stage
	}
}

func (e env) nodeAnnotations() map[string]map[string]string {
	nodes, err := e.Client.CoreV1().Nodes().List(e.ctx(), metav1.ListOptions{})
	e.must(err)
	all := map[string]map[string]string{}
	for _, node := range nodes.Items {
		all[node.Name] = node.Annotations
	}
	return all
}

// rememberNodes returns a function that puts the nodes' annotations back as they are now.
func (e env) rememberNodes() func(env) {
	before := e.nodeAnnotations()
	return func(e env) {
		for name, now := range e.nodeAnnotations() {
			if asJSON(now) != asJSON(before[name]) {
				e.applyTo("/api/v1/nodes/"+name, setField("/metadata/annotations", asJSON(before[name])))
			}
		}
	}
}

func (e env) annotateNode(node, key, value string) {
	e.mergeInto("/api/v1/nodes/"+node, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value))
}

// annotatedWith has a line for each of those annotations on any node.
func (e env) annotatedWith(keys ...string) string {
	var lines []string
	for node, annotations := range e.nodeAnnotations() {
		for _, key := range keys {
			if value, has := annotations[key]; has {
				lines = append(lines, fmt.Sprintln(node, key, value))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func unevenAddresses(e env) jobStage {
	for node, address := range map[string]string{
		"spot-0": ipA, "spot-1": ipA, "spot-2": ipA, "spot-3": ipA, "spot-4": ipA, "spot-5": ipA,
		"spot-6": ipC, "spot-7": "2001:DB8:0::3", "on-demand-0": ipA,
	} {
		e.annotateNode(node, testcluster.LBAnnotation, address)
	}
	e.mount(nfsDriver, "spot-0", ipA)
	e.mount(nfsDriver, "spot-8", ipC)
	return jobStage{
		reset: e.rememberNodes(),
		state: func(e env) string { return e.annotatedWith(testcluster.LBAnnotation) },
		edits: map[string]objectEdit{"patch nodes": {newLabel, true}},
	}
}

// unevenEgresses has one node whose drain is over, one that is to be drained, and one that a rule applies to.
func unevenEgresses(e env) jobStage {
	undo := e.rememberNodes()
	e.t.Cleanup(func() { undo(e) })
	agents, err := antrea.Install(e.ctx(), e.Cluster, antreaCRDs(e.t), "v1beta1")
	e.must(err)
	e.must(agents.AddPool(e.ctx(), "five",
		"{matchLabels: {"+testcluster.CapacityLabel+": spot, "+corev1.LabelTopologyZone+": a}}"))
	e.must(agents.AddEgresses(e.ctx(), "five", 24))
	e.annotateNode("spot-0", api.EgressCapacityAnnotation, "0")
	e.annotateNode("spot-0", api.EgressRecordAnnotation, `{"value":"0","held":true,"drain":true}`)
	e.annotateNode("spot-2", api.DrainEgressAnnotation, "true")

	restore := e.rememberNodes()
	settle := func(e env) { expect(e.t, "stranded addresses", antrea.Loads(egressEnv{e, agents}.sync())[""], 0) }
	return jobStage{
		reset: func(e env) {
			restore(e)
			settle(e)
		},
		settle: settle,
		state: func(e env) string {
			return e.annotatedWith(api.EgressCapacityAnnotation, api.EgressRecordAnnotation) +
				fmt.Sprint(antrea.Loads(egressEnv{e, agents}.sync()))
		},
		edits: map[string]objectEdit{"patch nodes": {newLabel, true}},
	}
}

// heldCapacities has a node that had a limit of its own, one that had none, and one whose user has set it since.
func heldCapacities(e env) jobStage {
	undo := e.rememberNodes()
	e.t.Cleanup(func() { undo(e) })
	for node, record := range map[string]string{
		"spot-0": `{"value":"2","held":true,"limit":"12"}`,
		"spot-1": `{"value":"2","held":true}`,
		"spot-2": `{"value":"5","held":true,"limit":"12"}`,
	} {
		e.annotateNode(node, api.EgressCapacityAnnotation, "2")
		e.annotateNode(node, api.EgressRecordAnnotation, record)
	}
	return jobStage{
		reset: e.rememberNodes(),
		state: func(e env) string { return e.annotatedWith(api.EgressCapacityAnnotation, api.EgressRecordAnnotation) },
		edits: map[string]objectEdit{"patch nodes": {newLabel, true}},
	}
}
