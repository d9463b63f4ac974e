package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/clusterapi"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/rancher"
)

// poolScenarios are the same for every provider.
func poolScenarios(start startPools) []jobScenario {
	return []jobScenario{
		{"nodepools", "resizes", "cordon evict grow mark shrink", start.poolsToResize},
		{"nodepools", "removes", "cordon evict mark shrink", start.machineToRemove},
		{"nodepools", "undoes", "fence forget uncordon unmark", start.removalsToUndo},
		{"nodepools", "restores", "fence forget uncordon unmark", restoring(start.removalsToUndo)},
	}
}

// setRemoval marks a Machine and cordons its node as the job does, or undoes both.
func (p providerPools) setRemoval(machine string, underWay bool) {
	var mark, removal *string
	if underWay {
		mark, removal = new(api.OurMark), new(asJSON(api.Removal{Since: time.Now()}))
	}
	pool, _, _ := strings.Cut(machine, "-")
	p.management.mergeInto(capiPath(p.capiNamespace, "machines", p.machineName(pool, machine)),
		fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, api.DeleteMachineAnnotation, asJSON(mark)))
	p.mergeInto("/api/v1/nodes/node-"+machine,
		fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}, "spec": {"unschedulable": %t}}`, api.RemovalAnnotation,
			asJSON(removal), underWay))
}

func (p providerPools) record(pool string) (record api.PoolRecord) {
	if stored, has := p.management.metadataAt(p.recordedOn(pool)).Annotations[api.PoolRecordAnnotation(pool)]; has {
		record = decoded[api.PoolRecord](p.env, stored)
	}
	return record
}

// bothPools leaves out how often marks were undone, which only has to change.
func (p providerPools) bothPools() (text string) {
	for _, pool := range []string{"a", "b"} {
		record := p.record(pool)
		text += fmt.Sprintf("%s: %s, victims %v, failures %d, grown %t\n", pool, p.state(pool), record.Victims,
			record.Failures, !record.Grown.IsZero())
	}
	return text
}

func (p providerPools) read(pool string) (size int, machines []clusterapi.Machine) {
	size, machines, err := p.provider.Read(p.ctx(), pool)
	p.must(err)
	return size, machines
}

func (p providerPools) webPodsOn(node string) int {
	pods, err := p.Client.CoreV1().Pods(p.namespace).
		List(p.ctx(), metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "spec.nodeName=" + node})
	p.must(err)
	return len(pods.Items)
}

// idleAgain puts the small pods of oneIdleNode back on the newer node.
func (p providerPools) idleAgain(machine string) {
	p.setRemoval(machine, false)
	p.mergeInto("/api/v1/nodes/node-a-01", `{"spec": {"unschedulable": true}}`)
	p.eventually("the small pods to go back", func() error {
		if p.settle("web"); p.webPodsOn("node-"+machine) == 2 {
			return nil
		}
		p.must(p.Client.CoreV1().Pods(p.namespace).
			DeleteCollection(p.ctx(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "app=web"}))
		return errors.New("some are on node-a-01")
	})
	p.setRemoval("a-01", false)
	p.awaitUntainted(rancher.PoolLabel)
}

// stage adds what the scenarios share. The edit is of a node.
func (p providerPools) stage(stage jobStage, node objectEdit) jobStage {
	stage.remote, stage.edits = p.remote, map[string]objectEdit{
		p.sizeKind:             p.sizeEdit,
		"patch machines":       {newLabel, false},
		"patch nodes":          node,
		"create pods/eviction": {conflicts: true},
	}
	return stage
}

func (start startPools) withAnIdleNode(e env) providerPools {
	pools := start(e, poolSize{size: 2}, poolSize{})
	e.t.Cleanup((&app{env: e, name: pools.namespace}).clear)
	pools.oneIdleNode(2)
	pools.pause(pools, true)
	return pools
}

// poolsToResize has an idle node in pool a, and a pod that waits for pool b. The provider does not act, so that a
// second decrement or increment for the same cause would show.
func (start startPools) poolsToResize(e env) jobStage {
	pools := start.withAnIdleNode(e)
	pools.apply(rancher.Workload("batch", "b", 1, "3"))
	e.must(e.AwaitUnschedulable(e.ctx(), pools.namespace, 1))
	return pools.stage(jobStage{
		reset: func(e env) {
			p := pools.in(e)
			p.reset("a", 2, nil)
			p.reset("b", 0, nil)
			p.idleAgain("a-02")
		},
		settle: func(e env) {
			p := pools.in(e)
			size, machines := p.read("a")
			if size < 2 && (machines[0].Marked() || !machines[1].Marked() || p.webPodsOn("node-a-02") > 0) {
				e.t.Errorf("the provider would remove a node with pods: %s", p.state("a"))
			}
			p.pause(p, true)
			p.settle("web")
		},
		state: func(e env) string {
			return fmt.Sprint(pools.in(e).bothPools(), "pods left: ", pools.in(e).webPodsOn("node-a-02"))
		},
	}, objectEdit{newLabel, false})
}

// machineToRemove has an idle node too, but the provider acts after each run, and so picks the machine that goes.
func (start startPools) machineToRemove(e env) jobStage {
	pools := start.withAnIdleNode(e)
	letItAct := func(p providerPools) (machines []clusterapi.Machine) {
		p.pause(p, false)
		size, _ := p.read("a")
		p.await("a", size)
		p.pause(p, true)
		_, machines = p.read("a")
		return machines
	}
	var idle string
	var before []string
	return pools.stage(jobStage{
		reset: func(e env) {
			p := pools.in(e)
			p.reset("a", 2, nil)
			idle, before = letItAct(p)[1].Alias, p.provider.Removed()
			p.idleAgain(idle)
		},
		settle: func(e env) {
			letItAct(pools.in(e))
			pools.in(e).settle("web")
		},
		state: func(e env) string {
			p := pools.in(e)
			earlier := func(machine string) bool { return slices.Contains(before, machine) }
			removed := slices.DeleteFunc(p.provider.Removed(), earlier)
			expect(e.t, "removed", fmt.Sprint(removed), "["+idle+"]")
			return fmt.Sprint(p.state("a"), ", pods moved: ", p.webPodsOn("node-a-01"))
		},
	}, objectEdit{newLabel, false})
}

// removalsToUndo has two pools at their minimum. In a, a Machine is marked.
// In b, the size was lowered for one, and raised again.
func (start startPools) removalsToUndo(e env) jobStage {
	pools := start(e, poolSize{1, 1}, poolSize{1, 1})
	pools.await("a", 1)
	pools.await("b", 1)
	pools.pause(pools, true)
	_, machines := pools.read("b")
	record := api.PoolRecord{Shrunk: time.Now().Add(-time.Hour), Victims: []types.UID{machines[0].UID}}
	return pools.stage(jobStage{
		reset: func(e env) {
			p := pools.in(e)
			p.reset("a", 1, nil)
			p.reset("b", 1, &record)
			p.setRemoval("a-01", true)
			p.setRemoval("b-01", true)
		},
		settle: func(e env) {
			for _, pool := range []string{"a", "b"} {
				if state := pools.in(e).state(pool); strings.Contains(state, "-01], cordoned []") {
					e.t.Errorf("a marked Machine's node takes pods: %s", state)
				}
			}
		},
		state: func(e env) string { return pools.in(e).bothPools() },
	}, objectEdit{setField("/spec/unschedulable", "false"), true})
}
