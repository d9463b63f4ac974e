package nodepools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// oneIdle has a busy node, and a newer one with one small pod.
func oneIdle(t reporter) *world {
	w := newWorld(t, pool("a", 4, 2, 0, 9))
	w.addPod("busy", "node-a-1", "3", "{metadata: {labels: {app: db}}}")
	w.addPod("web", "node-a-2", "1")
	return w
}

func (w *world) addBudget(name, namespace string, allowed int) {
	w.put("poddisruptionbudgets", name, "{metadata: {namespace: %s}, spec: {selector: {matchLabels: {app: web}}}, status: {disruptionsAllowed: %d}}", namespace, allowed)
}

func podIs(more ...string) func(*world) {
	return func(w *world) {
		for _, text := range more {
			w.merge("pods", "web", "%s", text)
		}
	}
}

func is(resource, name, text string) func(*world) {
	return func(w *world) { w.merge(resource, name, "%s", text) }
}

func annotated(key, value string) string {
	return fmt.Sprintf("{metadata: {annotations: {%s: %q}}}", key, value)
}

const (
	bare     = "{metadata: {ownerReferences: null}}"
	scratch  = "{spec: {volumes: [{name: tmp, emptyDir: {}}]}}"
	inSystem = "{metadata: {namespace: kube-system}}"
	notReady = `{status: {conditions: [{type: Ready, status: "False"}]}}`
)

var (
	foreignMark = is("machines", "a-1", annotated(api.DeleteMachineAnnotation, ""))
	rollout     = is("machines", "a-1", "{metadata: {labels: {"+api.MachineSetLabel+": second}}}")
	rival       = func(w *world) { w.put("configmaps", api.AutoscalerStatusName, "{}") }
	manyUnready = func(w *world) {
		for i := range 4 {
			w.addNode(fmt.Sprint("dead-", i), notReady)
		}
		w.pass(time.Hour)
	}
)

func TestWhatKeepsANode(t *testing.T) {
	const goes = "cordon node-a-2, evict web"
	for name, c := range map[string]struct {
		given      func(*world)
		want, said string
	}{
		"nothing":                   {func(*world) {}, goes, "Draining"},
		"half used":                 {func(w *world) { w.addPod("more", "node-a-2", "1") }, "", "done: "},
		"half used by memory":       {podIs("{spec: {containers: [{resources: {requests: {memory: 8Gi}}}]}}"), "", "done: "},
		"the minimum":               {func(w *world) { w.annotatePool(0, api.PoolMinAnnotation, "2") }, "", "its pool is at its minimum of 2"},
		"no room elsewhere":         {func(w *world) { w.addPod("more", "node-a-1", "1m") }, "", "pod shop/web fits nowhere else"},
		"room that a new pod takes": {func(w *world) { w.addPending(1, "1", "{status: {conditions: null}}") }, "", "fits nowhere else"},
		"its node selector":         {podIs("{spec: {nodeSelector: {kubernetes.io/hostname: node-a-2}}}"), "", "fits nowhere else"},
		"what we do not model":      {podIs("{spec: {resourceClaims: [{name: gpu}]}}"), "", "we cannot tell where pod shop/web fits"},
		"an expendable pod":         {podIs(wantsFast, "{spec: {priority: -11}}"), goes, ""},
		"no controller":             {podIs(bare), "", "has no controller"},
		"local storage":             {podIs(scratch), "", "local storage in volume tmp"},
		"storage in memory":         {podIs("{spec: {volumes: [{name: tmp, emptyDir: {medium: Memory}}]}}"), goes, ""},
		"storage that may go":       {podIs(scratch, annotated(api.SafeVolumesAnnotation, "cache, tmp")), goes, ""},
		"not safe to evict":         {podIs(annotated(api.SafeToEvictAnnotation, "false")), "", "not safe to evict"},
		"safe to evict":             {podIs(bare, scratch, inSystem, annotated(api.SafeToEvictAnnotation, "true")), goes, ""},
		"kube-system":               {podIs(inSystem), "", "has no PodDisruptionBudget"},
		"kube-system, budgeted":     {func(w *world) { podIs(inSystem)(w); w.addBudget("b", "kube-system", 1) }, goes, ""},
		"a spent budget":            {func(w *world) { w.addBudget("b", "shop", 0); podIs(annotated(api.SafeToEvictAnnotation, "true"))(w) }, "", "PodDisruptionBudget b has no room"},
		"two budgets":               {func(w *world) { w.addBudget("b", "shop", 1); w.addBudget("c", "shop", 1) }, "", "more than one"},
		"scale-down disabled":       {is("nodes", "node-a-2", annotated(api.ScaleDownDisabledAnnotation, "true")), "", "scale-down-disabled"},
		"an ignored node":           {is("nodes", "node-a-2", "{metadata: {labels: {evenkeel.io/ignore: 'true'}}}"), "", "evenkeel.io/ignore"},
		"someone else's cordon":     {is("nodes", "node-a-2", "{spec: {unschedulable: true}}"), "", "someone else has cordoned it"},
		"someone else's mark":       {foreignMark, "", "someone else has marked Machine a-1"},
		"a rollout":                 {rollout, "", "a rollout is under way"},
		"an upgrade":                {is("clusters", "prod", "{status: {conditions: [{type: Updated, status: Unknown}]}}"), "", "Rancher is updating"},
		"a surplus Machine":         {func(w *world) { w.setPool(0, "quantity", 1) }, "", "more Machines than its quantity"},
		"a missing Machine":         {func(w *world) { w.setPool(0, "quantity", 3) }, "", "would absorb"},
		"a Machine being deleted": {func(w *world) {
			w.put("machines", "a-0", "{metadata: {labels: {%s: a}}, status: {phase: Deleting}}", api.MachinePoolLabel)
		}, "", "Machine a-0 is being deleted"},
		"two Machines for a node": {func(w *world) { w.put("machines", "z", "{spec: {providerID: 'cloud://a-2'}}") }, "", "more than one Machine"},
		"too many unready":        {manyUnready, "", "4 of the cluster's 7 nodes are not ready"},
		"another autoscaler":      {rival, "", "skipped: every pool is left alone, since cluster-autoscaler"},
		"one that is long gone": {func(w *world) {
			w.put("configmaps", api.AutoscalerStatusName, "%s", annotated(api.AutoscalerUpdatedAnnotation, w.now.Add(-2*time.Hour).String()))
		}, goes, ""},
		"scale-down is off": {func(w *world) { w.settings.ScaleDown = false }, "", "scale-down is off"},
		"DaemonSets alone, and finished pods": {func(w *world) {
			podIs(bare, "{status: {phase: Succeeded}}")(w)
			w.addPod("logs", "node-a-2", "3", scratch, "{metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}}")
		}, "cordon node-a-2, mark a-2, shrink a 1", ""},
		"the job's own pod is waited for": {podIs("{metadata: {labels: {app.kubernetes.io/name: evenkeel, app.kubernetes.io/component: nodepools}}}"), "cordon node-a-2", "Draining"},
		"the last node for the job": {func(w *world) {
			w.merge("nodes", "node-a-2", "{metadata: {labels: {disk: fast}}}")
			w.merge("pods", "job", wantsFast)
		}, "", "the last node that can run this job"},
	} {
		t.Run(name, func(t *testing.T) {
			w := oneIdle(t).idle()
			c.given(w)
			w.expect("writes", w.run(), c.want)
			w.expectSaid(c.said)
		})
	}
}

func TestTheTimers(t *testing.T) {
	w := oneIdle(t)
	w.run()
	w.pass(9 * time.Minute)
	w.addPod("visitor", "node-a-2", "2")
	w.expect("busy again", w.run(), "")
	delete(w.objects["pods"], "visitor")
	w.run()
	w.pass(9 * time.Minute)
	w.expect("nine minutes after that", w.run(), "")

	w.addPod("big", "", "4")
	w.expect("growth", w.run(), "grow a 3")
	w.settle()
	w.addPod("big", "node-a-3", "4")
	w.pass(9 * time.Minute)
	w.expect("nine minutes after growth", w.run(), "")
	w.pass(time.Minute)
	w.expect("ten", w.run(), "cordon node-a-2, evict web")
}

func TestSeveralNodesDoNotCountOnTheSameRoomOrOnEachOther(t *testing.T) {
	w := newWorld(t, pool("a", 4, 4, 0, 9))
	for i, cpu := range []string{"2500m", "1500m", "1500m", "1500m"} {
		w.addPod(fmt.Sprint("web-", i+1), fmt.Sprint("node-a-", i+1), cpu)
	}
	w.expect("writes", w.idle().run(), "cordon node-a-2, cordon node-a-3, evict web-2, evict web-3")
}

func TestWithNoOtherNodeForTheJobOneStays(t *testing.T) {
	w := newWorld(t, pool("a", 4, 3, 0, 9))
	delete(w.objects["pods"], "job")
	w.expect("writes", w.idle().run(), "cordon node-a-1, cordon node-a-2, mark a-1, mark a-2, shrink a 1")
}

func TestADrainSpansRunsKeepsToItsBudgetAndDelaysNoGrowth(t *testing.T) {
	w := oneIdle(t)
	w.addPod("web-2", "node-a-2", "0")
	w.addBudget("b", "shop", 1)
	w.expect("writes", w.idle().run(), "cordon node-a-2, evict web")
	w.finishPods()
	w.addBudget("b", "shop", 0)
	w.addPod("big", "", "4")
	w.expect("with no room in the budget", w.run(), "grow a 3")
	w.addBudget("b", "shop", 1)
	w.expect("with room", w.run(), "evict web-2")
	w.finishPods()
	w.expect("while a Machine is missing", w.run(), "")
	w.reconcile()
	w.expect("when it is there", w.run(), "mark a-2, shrink a 2")
	w.expect("before Rancher acts", w.run(), "")
	w.settle()
	w.expect("machines", fmt.Sprint(w.names("machines")), "[a-1 a-3]")
}

func TestARemovalIsCalledOff(t *testing.T) {
	refuse := func(action string, err error) func(*world) {
		return func(w *world) { w.refuse = map[string]error{action: err} }
	}
	forbidden := apierrors.NewBadRequest("no")
	const undone, bothUndone = "uncordon node-a-2", "fence a, unmark a-2, uncordon node-a-2"
	for name, c := range map[string]struct {
		// after is how many of cordon, evict and mark are made first.
		after      int
		then       func(*world)
		want, said string
	}{
		"the eviction is refused":  {1, refuse("evict", forbidden), undone, "could not be evicted"},
		"the drain times out":      {2, func(w *world) { w.pass(10 * time.Minute) }, undone, "pod shop/web is still there"},
		"the mark is refused":      {2, func(w *world) { w.finishPods(); refuse("mark", forbidden)(w) }, undone, "could not be marked"},
		"the resize is refused":    {3, refuse("shrink", forbidden), "unmark a-2, uncordon node-a-2", "could not be lowered"},
		"but not with no answer":   {3, refuse("shrink", context.DeadlineExceeded), "", "done: "},
		"nor by a late run":        {3, func(w *world) { w.pass(24 * time.Hour) }, "shrink a 1", ""},
		"its pods lose their room": {1, func(w *world) { w.addPod("more", "node-a-1", "1") }, undone, "fits nowhere else"},
		"a pinned pod has landed":  {3, func(w *world) { w.addPod("late", "node-a-2", "0", bare) }, bothUndone, "has no controller"},
		"someone uncordons it":     {3, is("nodes", "node-a-2", "{spec: {unschedulable: null}}"), bothUndone, "uncordoned"},
		"the minimum rises":        {3, func(w *world) { w.annotatePool(0, api.PoolMinAnnotation, "2") }, bothUndone, "minimum of 2"},
		"the pool is paused":       {3, func(w *world) { w.setPool(0, "paused", true) }, bothUndone, "paused"},
		"scale-down is turned off": {2, func(w *world) { w.settings.ScaleDown = false }, undone, "scale-down is off"},
		"a rollout starts":         {3, rollout, bothUndone, "rollout"},
		"someone marks another":    {3, foreignMark, bothUndone, "someone else has marked"},
		"an autoscaler appears":    {3, rival, bothUndone, "cluster-autoscaler"},
		"a full pool needs it": {3, func(w *world) {
			w.annotatePool(0, api.PoolMaxAnnotation, "2")
			w.addPending(1, "4")
		}, bothUndone, "pods are waiting"},
		"someone raises the quantity again":   {4, func(w *world) { w.setPool(0, "quantity", 2); w.pass(time.Minute) }, "unmark a-2, uncordon node-a-2, forget a", "no longer asks"},
		"someone takes the mark off too late": {4, is("machines", "a-2", "{metadata: {annotations: null}}"), "mark a-2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := oneIdle(t).idle()
			w.makeWrites(c.after)
			c.then(w)
			w.expect("writes", w.run(), c.want)
			w.expectSaid(c.said)
			if strings.Contains(c.want, undone) {
				w.expect("the cordon", w.text("nodes", "node-a-2", "spec", "unschedulable"), "")
				w.refuse, w.settings.UnneededTime = nil, 0
				w.expect("it is not tried again at once", strings.ReplaceAll(w.run(), "grow a 3", ""), "")
			}
		})
	}
}

func TestADecrementThatArrivesAfterTheUndoDoesNothing(t *testing.T) {
	w := oneIdle(t).idle()
	w.makeWrites(3)
	snapshot, err := job{settings: w.settings, access: config.Rancher{ClusterName: "prod"}}.read(t.Context(), w)
	w.must(err)
	late := snapshot.Plan(jobs.Round{Now: w.now}).Steps[0]
	w.expect("the step in flight", late.Action, "shrink")
	w.addPod("late", "node-a-2", "0", bare)
	w.expect("writes", w.run(), "fence a, unmark a-2, uncordon node-a-2")
	w.expect("it is refused", fmt.Sprint(w.apply(late) != nil), "true")
}

func TestNoDecrementWhileAnotherOfOurMarksIsNotReady(t *testing.T) {
	w := oneIdle(t).idle()
	w.makeWrites(3)
	w.merge("clusters", "prod", "{status: {conditions: [{type: Updated, status: Unknown}]}}")
	w.setPool(0, "quantity", 3)
	w.reconcile()
	w.pass(15 * time.Minute)
	w.expect("writes", w.run(), "mark a-3")
	w.merge("clusters", "prod", "{status: null}")
	w.expect("when both are", w.run(), "shrink a 1")
}

func TestRestoreForgetsAPoolThatIsGone(t *testing.T) {
	w := oneIdle(t)
	w.merge("clusters", "prod", "%s", annotated(api.PoolRecordAnnotation("old"), "{}"))
	w.expect("writes", w.ask(scheduling.PoolRequest{Restore: true}), "forget old")
}

// makeWrites runs until that many of cordon, evict, mark and shrink are made.
func (w *world) makeWrites(n int) {
	w.killAt = 1
	for _, write := range []string{"cordon node-a-2", "evict web", "mark a-2", "shrink a 1"}[:n] {
		w.finishPods()
		w.expect("a write", w.run(), write)
	}
	w.killAt = 0
}

func TestRestore(t *testing.T) {
	for after, want := range []string{"", "uncordon node-a-2", "uncordon node-a-2", "fence a, unmark a-2, uncordon node-a-2, forget a", ""} {
		w := oneIdle(t).idle()
		w.makeWrites(after)
		w.expect("writes", w.ask(scheduling.PoolRequest{Restore: true}), want)
		if after == 4 {
			w.expectSaid("stays marked until Rancher removes it")
			w.settle()
			w.expect("once it is gone", w.ask(scheduling.PoolRequest{Restore: true}), "forget a")
			w.expect("machines", fmt.Sprint(w.names("machines")), "[a-1]")
		}
		w.expect("a second restore", w.ask(scheduling.PoolRequest{Restore: true}), "")
	}
}

// Rancher, the kubelets and kills come in any order. Each decrement must take exactly the drained machines that it names.
func TestOnlyDrainedVictimsGoAndEachIsPaidForOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 6).Draw(t, "size")
		w := newWorld(t, pool("a", 4, size, rapid.IntRange(0, 1).Draw(t, "min"), 9))
		w.addNode("spare", "{status: {allocatable: {cpu: 64}}}")
		w.limit = rapid.IntRange(1, 3).Draw(t, "limit")
		var busy []string
		for _, machine := range w.names("machines") {
			if cpu := rapid.SampledFrom([]string{"", "1", "3"}).Draw(t, "load"); cpu != "" {
				if w.addPod("on-"+machine, "node-"+machine, cpu); cpu == "3" {
					busy = append(busy, machine)
				}
			}
		}
		w.idle()
		for _, event := range rapid.SliceOfN(rapid.IntRange(0, 9), 5, 40).Draw(t, "events") {
			w.happen(event)
			w.expectOnlyDrainedGo(busy)
		}
		for range 8 {
			for _, event := range []int{0, 4, 6, 7} {
				w.happen(event)
				w.expectOnlyDrainedGo(busy)
			}
		}
		p := w.pools()[0]
		w.expect("the quantity and the Machines", fmt.Sprint(p.Quantity, len(w.names("machines"))), fmt.Sprint(max(len(busy), p.Min), max(len(busy), p.Min)))
		w.expect("a settled run", w.run(), "")
	})
}

func (w *world) happen(event int) {
	switch event {
	case 0, 1, 2, 3:
		w.killAt = event
		w.run()
		w.killAt = 0
	case 4:
		w.finishPods()
	case 5:
		w.reconcile()
	case 6:
		w.settle()
	case 7:
		w.pass(11 * time.Minute)
	case 8:
		w.refuse = map[string]error{"shrink": apierrors.NewBadRequest("no")}
		w.run()
		w.refuse = nil
	case 9:
		w.ask(scheduling.PoolRequest{Restore: true})
	}
}

// expectOnlyDrainedGo looks at what Rancher would delete if it acted now.
func (w *world) expectOnlyDrainedGo(busy []string) {
	w.t.Helper()
	var going []string
	for _, machine := range w.names("machines") {
		if w.marked(machine) {
			going = append(going, machine)
		}
	}
	surplus := len(w.names("machines")) - w.pools()[0].Quantity
	if surplus != 0 && surplus != len(going) {
		w.t.Fatalf("%d Machines too many, and %v marked", surplus, going)
	}
	for _, machine := range going {
		if slices.Contains(busy, machine) || w.objects["pods"]["on-"+machine] != nil || w.text("nodes", "node-"+machine, "spec", "unschedulable") != "true" {
			w.t.Fatalf("%s is marked, but not drained and cordoned", machine)
		}
	}
}

func TestByHand(t *testing.T) {
	resize := func(size int) scheduling.PoolRequest { return scheduling.PoolRequest{Pool: "a", Size: size} }
	remove := func(node string) scheduling.PoolRequest { return scheduling.PoolRequest{Node: node} }
	nothing := func(*world) {}
	for name, c := range map[string]struct {
		request    scheduling.PoolRequest
		given      func(*world)
		want, said string
	}{
		"grow":                   {resize(5), nothing, "grow a 5", "done: "},
		"the same size":          {resize(2), nothing, "", "done: "},
		"over the maximum":       {resize(10), nothing, "", "failed: 10 is over its maximum of 9"},
		"below the minimum":      {resize(1), func(w *world) { w.annotatePool(0, api.PoolMinAnnotation, "2") }, "", "failed: 1 is below its minimum of 2"},
		"shrink":                 {resize(1), nothing, "cordon node-a-2, evict web", "done: "},
		"all or none":            {resize(0), nothing, "", "failed: pool a can shrink only to 1. node-a-1: "},
		"the unjoined first":     {resize(2), func(w *world) { w.setPool(0, "quantity", 3); w.reconcile() }, "mark a-3, shrink a 2", "done: "},
		"not before they show":   {resize(2), func(w *world) { w.setPool(0, "quantity", 3) }, "", "still appearing"},
		"no such pool":           {scheduling.PoolRequest{Pool: "b"}, nothing, "", `failed: there is no pool "b"; the pools are: a`},
		"an etcd pool":           {resize(3), func(w *world) { w.setPool(0, "etcdRole", true) }, "", "failed: pool a is left alone: it is an etcd pool"},
		"an etcd node":           {remove("node-a-2"), func(w *world) { w.setPool(0, "etcdRole", true) }, "", "it is an etcd pool"},
		"beside a rival":         {resize(3), rival, "", "failed: "},
		"a busy node":            {remove("node-a-1"), nothing, "cordon node-a-1, evict busy", "done: "},
		"a blocked node":         {remove("node-a-2"), podIs(bare), "", "failed: node node-a-2 stays: pod shop/web has no controller"},
		"one that pods wait for": {remove("node-a-2"), func(w *world) { w.annotatePool(0, api.PoolMaxAnnotation, "2"); w.addPending(1, "4") }, "", "pods are waiting"},
		"beside a lost node":     {resize(1), func(w *world) { delete(w.objects["nodes"], "node-a-2") }, "", "Machine a-2 has lost its node"},
		"no such node":           {remove("a-2"), nothing, "", `failed: there is no node "a-2"`},
		"no Machine":             {remove("control"), nothing, "", "failed: node control is no Machine"},
		"a dead node": {remove("node-a-2"), func(w *world) {
			w.merge("nodes", "node-a-2", notReady)
			podIs("{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}}")(w)
		}, "cordon node-a-2, mark a-2, shrink a 1", "done: "},
		"one that was called off": {scheduling.PoolRequest{Node: "node-a-2", Begun: true}, nothing, "", "failed: the removal was called off"},
	} {
		t.Run(name, func(t *testing.T) {
			w := oneIdle(t)
			w.addPending(1, "4", wantsFast)
			c.given(w)
			w.expect("writes", w.ask(c.request), c.want)
			w.expectSaid(c.said)
			w.expect("unfinished", fmt.Sprint(w.last.Unfinished), fmt.Sprint(strings.Contains(c.want, "evict")))
		})
	}
}

func TestSomeoneElsesCordonOutlivesOurs(t *testing.T) {
	w := oneIdle(t)
	w.merge("nodes", "node-a-2", "{spec: {unschedulable: true}}")
	w.expect("writes", w.ask(scheduling.PoolRequest{Node: "node-a-2"}), "cordon node-a-2, evict web")
	w.ask(scheduling.PoolRequest{Restore: true})
	w.expect("cordoned", w.text("nodes", "node-a-2", "spec", "unschedulable")+w.text("nodes", "node-a-2", "metadata", "annotations"), "true")
}
