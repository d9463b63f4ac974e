package nodepools

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

func TestAPoolThatIsBadOrNotOursIsSetAsideAlone(t *testing.T) {
	annotation := func(key, value string) func(*world) { return func(w *world) { w.annotatePool(0, key, value) } }
	field := func(name string, value any) func(*world) { return func(w *world) { w.setPool(0, name, value) } }
	const invalid, alone = "degraded: ", "done: "
	for _, c := range []struct {
		given        func(*world)
		result, said string
	}{
		{annotation(api.PoolMinAnnotation, "10"), invalid, `pool a is set aside: ` + api.PoolMinAnnotation + ` is "10": that is above`},
		{annotation(api.PoolMinAnnotation, "-1"), invalid, api.PoolMinAnnotation + ` is "-1"`},
		{annotation(api.PoolMaxAnnotation, "many"), invalid, api.PoolMaxAnnotation + ` is "many"`},
		{annotation(api.PoolMaxAnnotation, "99999999999"), invalid, "from 0 to 5000"},
		{annotation(api.PoolResourceAnnotation+"memory", "8 GB"), invalid, api.PoolResourceAnnotation + `memory is "8 GB"`},
		{annotation(api.PoolResourceAnnotation+"cpu", "-4"), invalid, `cpu is "-4"`},
		{annotation(api.PoolResourceAnnotation+"cpu", "1e999999999"), invalid, `cpu is "1e999999999"`},
		{annotation(api.PoolWindowsAnnotation, "[{start: daily}]"), invalid, api.PoolWindowsAnnotation + ` is "[{start: daily}]": window 1`},
		{field("machineDeploymentAnnotations", map[string]string{api.PoolMinAnnotation: "1"}), invalid, api.PoolMaxAnnotation + " is missing"},
		{field("quantity", nil), invalid, "it has no quantity"},
		{field("quantity", "three"), invalid, "pool a is set aside: json: cannot unmarshal string"},
		{field("etcdRole", true), alone, "LeftAlone a: it is an etcd pool"},
		{field("controlPlaneRole", true), alone, "control-plane"},
		{field("paused", true), alone, "paused"},
		{field("autoscalingMinSize", 0), alone, "Rancher's own autoscaler"},
		{field("machineDeploymentAnnotations", nil), alone, "no annotations"},
	} {
		w := newWorld(t, pool("a", 4, 0, 1, 9), pool("b", 4, 0, 1, 9))
		c.given(w)
		w.expect(c.said, w.run(), "grow b 1")
		w.expectSaid(c.result, c.said)
	}
}

func TestSpacesAroundAnAnnotationDoNotCount(t *testing.T) {
	w := newWorld(t, pool("a", 4, 0, 0, 9))
	w.annotatePool(0, api.PoolMaxAnnotation, " 2\r\n")
	w.annotatePool(0, api.PoolResourceAnnotation+"cpu", "2000m ")
	w.addPending(5, "1")
	w.expect("writes", w.run(), "grow a 2")
}

func TestMachinesAreMatchedAndListedWhateverTheyLack(t *testing.T) {
	w := newWorld(t, pool("a", 4, 0, 0, 9))
	w.addNode("annotated", annotated(api.NodeMachineAnnotation, "m1"))
	w.addNode("by-id", "{spec: {providerID: 'aws:///i-1'}}")
	for i, machine := range []string{
		"{}", "{spec: {providerID: 'aws:///i-1'}, status: {phase: Unknown}}", "{status: {phase: Provisioning}}", "{}",
		"{status: {phase: Failed}}", "{status: {phase: Deleted}}", "{metadata: {creationTimestamp: '2026-01-01T00:00:00Z'}, status: {phase: Running}}",
	} {
		w.put("machines", fmt.Sprint("m", i+1), "%s", machine)
		w.merge("machines", fmt.Sprint("m", i+1), "{metadata: {labels: {%s: a}}}", api.MachinePoolLabel)
	}
	w.expect("writes", w.ask(scheduling.PoolRequest{List: true}), "")
	var report scheduling.PoolReport
	w.must(json.Unmarshal(w.last.Details, &report))
	w.expect("machines", fmt.Sprint(report.Pools[0].Machines), "[{m1 annotated running} {m2 by-id running} {m3  creating} {m4  creating} {m5  failed} {m6  deleting} {m7  failed}]")
}

func TestAnotherClustersPoolsAreNotTouched(t *testing.T) {
	w := newWorld(t, pool("a", 4, 1, 0, 9))
	delete(w.objects["nodes"], "node-a-1")
	w.addPending(1, "1")
	w.expect("writes", w.run(), "")
	w.expectSaid("failed: no Machine of Rancher's cluster prod is a node here")
}
