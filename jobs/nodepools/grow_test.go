package nodepools

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
	"github.com/evenkeel-k8s/evenkeel/tests/arbitrary"
)

func TestMain(m *testing.M) {
	arbitrary.Seed()
	os.Exit(m.Run())
}

const (
	apart     = "{spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}}}"
	onPort80  = "{spec: {containers: [{ports: [{hostPort: 80}]}]}}"
	wantsFast = "{spec: {nodeSelector: {disk: fast}}}"
	claims    = "{spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}"
)

func TestGrowth(t *testing.T) {
	small, large := pool("small", 4, 0, 0, 10), pool("large", 16, 0, 0, 10)
	fast := pool("fast", 16, 0, 0, 10, "labels: {disk: fast}")
	tainted := pool("gpu", 4, 0, 0, 10, "taints: [{key: gpu, effect: NoSchedule}]")
	for name, c := range map[string]struct {
		pools []string
		given func(*world)
		want  string
		said  []string
	}{
		"from zero":              {[]string{small}, func(w *world) { w.addPending(9, "1") }, "grow small 3", []string{"done: "}},
		"the largest pods first": {[]string{small}, func(w *world) { w.addPending(2, "1"); w.addPending(2, "3") }, "grow small 2", nil},
		"by memory": {[]string{small}, func(w *world) {
			w.addPending(3, "1", "{spec: {containers: [{resources: {requests: {memory: 9Gi}}}]}}")
		}, "grow small 3", nil},
		"by the number of pods": {[]string{small}, func(w *world) { w.addPending(111, "0") }, "grow small 2", nil},
		"init containers and overhead": {[]string{small}, func(w *world) {
			w.addPending(2, "1", "{spec: {overhead: {cpu: 500m}, initContainers: [{resources: {requests: {cpu: 2}}}]}}")
		}, "grow small 2", nil},
		"existing room first":     {[]string{pool("a", 4, 1, 0, 9)}, func(w *world) { w.addPod("old", "node-a-1", "2"); w.addPending(6, "1") }, "grow a 2", nil},
		"not a cordoned node's":   {[]string{pool("a", 4, 1, 0, 9)}, func(w *world) { w.merge("nodes", "node-a-1", "{spec: {unschedulable: true}}"); w.addPending(1, "1") }, "grow a 2", nil},
		"least waste, small":      {[]string{large, small}, func(w *world) { w.addPending(1, "3") }, "grow small 1", nil},
		"least waste, large":      {[]string{small, large}, func(w *world) { w.addPending(5, "3") }, "grow large 1", nil},
		"the rest to another":     {[]string{pool("a", 4, 0, 0, 1), pool("b", 5, 0, 0, 9)}, func(w *world) { w.addPending(3, "4") }, "grow a 1, grow b 2", nil},
		"up to the maximum":       {[]string{pool("a", 4, 0, 0, 2)}, func(w *world) { w.addPending(3, "4") }, "grow a 2", []string{"degraded: ", "PoolsFull", "a is at its maximum of 2"}},
		"up to the minimum":       {[]string{pool("a", 4, 1, 3, 9)}, func(*world) {}, "grow a 3", []string{"below its minimum of 3"}},
		"the minimum's nodes too": {[]string{pool("a", 4, 0, 2, 9)}, func(w *world) { w.addPending(3, "4") }, "grow a 3", nil},
		"a node selector":         {[]string{small, fast}, func(w *world) { w.addPending(1, "1", wantsFast) }, "grow fast 1", nil},
		"node affinity": {[]string{fast, large}, func(w *world) {
			w.addPending(1, "1", "{spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: DoesNotExist}]}]}}}}}")
		}, "grow large 1", nil},
		"pods with no other pool first": {[]string{pool("a", 4, 0, 0, 1, "labels: {disk: fast}"), pool("b", 5, 0, 0, 9)}, func(w *world) {
			w.addPending(1, "4")
			w.addPending(1, "4", wantsFast)
		}, "grow a 1, grow b 1", []string{"done: "}},
		"a taint":                 {[]string{tainted}, func(w *world) { w.addPending(1, "1") }, "", []string{"NoPoolFits", "a node of gpu has a taint"}},
		"a taint for starting up": {[]string{pool("a", 4, 0, 0, 9, "taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]")}, func(w *world) { w.addPending(1, "1") }, "grow a 1", nil},
		"a toleration":            {[]string{tainted}, func(w *world) { w.addPending(1, "1", "{spec: {tolerations: [{key: gpu, operator: Exists}]}}") }, "grow gpu 1", nil},
		"Windows":                 {[]string{pool("w", 4, 0, 0, 9, "machineOS: windows")}, func(w *world) { w.addPending(1, "1", "{spec: {nodeSelector: {kubernetes.io/os: linux}}}") }, "", []string{"NoPoolFits"}},
		"host ports":              {[]string{small}, func(w *world) { w.addPending(3, "0", onPort80) }, "grow small 3", nil},
		"another protocol": {[]string{small}, func(w *world) {
			w.addPending(1, "0", onPort80)
			w.addPending(1, "0", "{spec: {containers: [{ports: [{hostPort: 80, protocol: UDP}]}]}}")
		}, "grow small 1", nil},
		"anti-affinity":               {[]string{small}, func(w *world) { w.addPending(3, "0", apart) }, "grow small 3", nil},
		"a neighbour's anti-affinity": {[]string{pool("a", 4, 1, 0, 9)}, func(w *world) { w.addPod("old", "node-a-1", "0", apart); w.addPending(2, "0") }, "grow a 2", nil},
		"in another namespace": {[]string{pool("a", 4, 1, 0, 9)}, func(w *world) {
			w.addPod("old", "node-a-1", "0", apart, "{metadata: {namespace: other}}")
			w.addPending(1, "0", apart)
		}, "", nil},
		"less what DaemonSets take": {[]string{small}, func(w *world) {
			w.put("daemonsets", "logs", "{spec: {template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}}}")
			w.put("daemonsets", "disks", "{spec: {template: {spec: {nodeSelector: {disk: fast}, containers: [{resources: {requests: {cpu: 2}}}]}}}}")
			w.addPending(4, "1")
		}, "grow small 2", nil},
		"a DaemonSet's port": {[]string{small}, func(w *world) {
			w.put("daemonsets", "ingress", "{spec: {template: {spec: {hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}}}}")
			w.addPending(1, "0", onPort80)
		}, "", []string{"its host port taken"}},
		"a live node before the annotations": {[]string{pool("a", 4, 1, 0, 9)}, func(w *world) {
			w.merge("nodes", "node-a-1", "{status: {allocatable: {cpu: 9}}}")
			w.addPod("proxy", "node-a-1", "1", "{metadata: {annotations: {kubernetes.io/config.mirror: x}}}")
			w.addPod("old", "node-a-1", "8")
			w.addPending(9, "1")
		}, "grow a 3", nil},
		"not one node's own label": {[]string{pool("a", 4, 2, 2, 9)}, func(w *world) {
			w.merge("nodes", "node-a-2", "{metadata: {labels: {disk: fast}}}")
			w.addPod("old", "node-a-2", "4")
			w.addPending(1, "1", wantsFast)
		}, "", []string{"NoPoolFits"}},
		"too large for any": {[]string{small, large}, func(w *world) { w.addPending(1, "17"); w.addPending(1, "1e30") }, "", []string{"a node of large has too little cpu"}},
		"a resource none has": {[]string{small}, func(w *world) {
			w.addPending(1, "1", "{spec: {containers: [{resources: {requests: {example.com/gpu: 1}}}]}}")
		}, "", []string{"too little example.com/gpu"}},
		"nothing to go by": {[]string{small}, func(w *world) { w.annotatePool(0, api.PoolResourceAnnotation+"cpu", "0"); w.addPending(1, "1") }, "", []string{"no node to go by"}},
		"topology spread": {[]string{small}, func(w *world) {
			w.addPending(1, "1", "{spec: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}}")
		}, "", []string{"NotModelled", "topology spread"}},
		"pod affinity": {[]string{small}, func(w *world) {
			w.addPending(1, "1", "{spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}}}")
		}, "", []string{"NotModelled", "pod affinity"}},
		"a neighbour's anti-affinity by zone": {[]string{small}, func(w *world) {
			w.addPod("old", "control", "0", "{spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]}}}}")
			w.addPending(1, "1")
		}, "", []string{"NotModelled"}},
		"a missing claim": {[]string{small}, func(w *world) { w.addPending(1, "1", claims) }, "", []string{"NotModelled", "the claim data"}},
		"a volume's place": {[]string{small, fast}, func(w *world) {
			w.put("persistentvolumeclaims", "data", "{metadata: {namespace: shop}, spec: {volumeName: pv}}")
			w.put("persistentvolumes", "pv", "{spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}}}}")
			w.addPending(1, "1", claims)
		}, "grow fast 1", nil},
		"a volume that follows its pod": {[]string{small, fast}, func(w *world) {
			w.put("persistentvolumeclaims", "data", "{metadata: {namespace: shop}, spec: {storageClassName: ssd}}")
			w.put("storageclasses", "ssd", "{volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{matchLabelExpressions: [{key: disk, values: [fast]}]}]}")
			w.addPending(1, "1", claims)
		}, "grow fast 1", nil},
		"pods that ask for no node": {[]string{small}, func(w *world) {
			for _, kind := range []string{
				"{spec: {priority: -11}}", "{status: {conditions: null}}", "{status: {nominatedNodeName: control}}", "{spec: {schedulingGates: [{name: a}]}}",
				"{metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}}", "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}}",
			} {
				w.addPending(1, "1", kind)
			}
		}, "", []string{"done: "}},
		"a pod that the scheduler will not place where it fits": {[]string{pool("a", 4, 1, 1, 9)}, func(w *world) { w.addPending(1, "1"); w.pass(6 * time.Minute) }, "", []string{"FitsAlready"}},
		"the change limit": {[]string{pool("a", 4, 0, 1, 9), pool("b", 4, 0, 1, 9)}, func(w *world) { w.limit = 1 }, "grow a 1", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.pools...)
			c.given(w)
			w.expect("writes", w.run(), c.want)
			w.expectSaid(c.said...)
		})
	}
}

func TestRunningAgainWhileMachinesBootAddsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pools []string
		for i := range rapid.IntRange(1, 4).Draw(t, "pools") {
			labels := rapid.SampledFrom([]string{"labels: {}", "labels: {disk: fast}"}).Draw(t, "labels")
			pools = append(pools, pool(fmt.Sprint("p", i), rapid.IntRange(2, 12).Draw(t, "cores"), rapid.IntRange(0, 1).Draw(t, "quantity"), rapid.IntRange(0, 2).Draw(t, "min"), rapid.IntRange(2, 8).Draw(t, "max"), labels))
		}
		w := newWorld(t, pools...)
		for range rapid.IntRange(1, 6).Draw(t, "shapes") {
			w.addPending(rapid.IntRange(1, 8).Draw(t, "pods"), fmt.Sprint(rapid.IntRange(1, 16).Draw(t, "cpu")*500, "m"), rapid.SampledFrom([]string{"{}", "{}", apart, wantsFast}).Draw(t, "kind"))
		}
		w.run()
		var first scheduling.PoolReport
		w.must(json.Unmarshal(w.last.Details, &first))
		w.expect("before there are Machines", w.run(), "")
		w.reconcile()
		w.pass(time.Minute)
		w.expect("while they boot", w.run(), "")
		w.expectSaid(fmt.Sprintf("%d on machines to come, and %d on none", first.Pending.OnComing, first.Pending.Unplaced))
		for _, p := range w.pools() {
			if p.Quantity > p.Max || p.Quantity < p.Min {
				t.Fatalf("%s has %d", p.Name, p.Quantity)
			}
		}
	})
}

func TestANodeThatIsStillStartingCountsAsComing(t *testing.T) {
	for _, starting := range []string{
		`{status: {conditions: [{type: Ready, status: "False"}]}}`,
		"{spec: {taints: [{key: node.cilium.io/agent-not-ready, effect: NoSchedule}]}}",
		"{status: {allocatable: {example.com/gpu: null}}}",
	} {
		const gpu = "{status: {allocatable: {example.com/gpu: 1}}}"
		const needsGPU = "{spec: {containers: [{resources: {requests: {cpu: 4, example.com/gpu: 1}}}]}}"
		w := newWorld(t, pool("a", 4, 1, 0, 9))
		w.merge("nodes", "node-a-1", gpu)
		w.addPod("old", "node-a-1", "4", needsGPU)
		w.addPending(1, "4", needsGPU)
		w.expect("writes", w.run(), "grow a 2")
		w.settle()
		w.merge("nodes", "node-a-2", gpu)
		w.merge("nodes", "node-a-2", "%s", starting)
		w.expect(starting, w.run(), "")
		w.expectSaid("1 on machines to come")
	}
}

func TestAPodThatFitsOnlyOnPaperGrowsThePoolOnce(t *testing.T) {
	w := newWorld(t, pool("a", 4, 0, 0, 9))
	w.addPending(1, "4")
	w.expect("writes", w.run(), "grow a 1")
	w.settle()
	w.merge("nodes", "node-a-1", "{status: {allocatable: {cpu: 3900m}}}")
	w.expect("when it is idle", w.idle().run(), "cordon node-a-1, mark a-1, shrink a 0")
	w.settle()
	w.expect("at size zero", w.run()+w.run(), "")
	w.expectSaid("too little cpu")
	w.annotatePool(0, api.PoolResourceAnnotation+"cpu", "8")
	w.expect("with larger machines", w.run(), "grow a 1")
}

func TestMachinesThatDoNotJoinAreGivenBack(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*world)
		want      string
	}{
		"none is made": {func(*world) {}, "shrink a 1"},
		"none boots":   {(*world).reconcile, "mark a-2, mark a-3, shrink a 1"},
		"one has failed": {func(w *world) {
			w.reconcile()
			w.boot("a-3", w.pools()[0])
			w.merge("machines", "a-2", "{status: {phase: Failed}}")
			w.addPod("new", "node-a-3", "4")
			w.addPending(1, "4", "{spec: {priority: -100}}")
		}, "mark a-2, shrink a 2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, pool("a", 4, 1, 0, 3))
			w.addPod("old", "node-a-1", "4")
			w.addPending(2, "4")
			w.expect("writes", w.run(), "grow a 3")
			c.meanwhile(w)
			w.pass(14 * time.Minute)
			w.expect("in time", w.run(), "")
			w.pass(time.Minute)
			w.expect("too late", w.run(), c.want)
			w.expectSaid("degraded: ", "BackOff")
			w.settle()
			w.expect("the oldest machine", w.names("machines")[0], "a-1")
			w.pass(4 * time.Minute)
			w.expect("while it backs off", w.run(), "")
			w.pass(time.Minute)
			w.expect("afterwards", w.run(), "grow a 3")
		})
	}
}

func TestTheBackOffGrowsAndAnotherPoolStepsIn(t *testing.T) {
	w := newWorld(t, pool("a", 4, 0, 0, 3), pool("b", 8, 0, 0, 0))
	w.addPending(1, "4")
	for _, minutes := range []time.Duration{5, 10, 20, 30, 30} {
		w.expect("writes", w.run(), "grow a 1")
		w.pass(15 * time.Minute)
		w.expect("too late", w.run(), "shrink a 0")
		w.pass(minutes*time.Minute - time.Second)
		w.expect("just before the end", w.run(), "")
		w.pass(time.Second)
	}
	w.expect("writes", w.run(), "grow a 1")
	w.annotatePool(1, api.PoolMaxAnnotation, "3")
	w.pass(15 * time.Minute)
	w.expect("with another pool", w.run(), "grow b 1, shrink a 0")
}

func TestGivingBackStopsAtTheMinimumAndAtMachinesThatOnceJoined(t *testing.T) {
	w := newWorld(t, pool("a", 4, 2, 3, 9))
	w.addPod("old", "node-a-1", "4")
	delete(w.objects["nodes"], "node-a-2")
	w.setPool(0, "quantity", 5)
	w.reconcile()
	w.pass(15 * time.Minute)
	w.expect("writes", w.run(), "mark a-3, mark a-4, shrink a 3")
	w.expectSaid("Machine a-5 has not joined in time, and stays since the pool is at its minimum")
}

func TestWindowsOverrideTheBounds(t *testing.T) {
	w := newWorld(t, pool("a", 4, 1, 1, 2))
	w.annotatePool(0, api.PoolWindowsAnnotation, `
- {start: "0 8 * * 1-5", duration: 10h, timeZone: America/New_York, min: 3}
- {start: "0 22 * * *", duration: 10h, timeZone: America/New_York, max: 0}`)
	w.addPod("web", "node-a-1", "3")
	w.expect("at eight on a Monday", w.run(), "grow a 3")
	w.settle()
	w.pass(9 * time.Hour)
	w.expect("at five", w.idle().run(), "")
	w.pass(time.Hour)
	w.expect("after six", w.run(), "cordon node-a-2, cordon node-a-3, mark a-2, mark a-3, shrink a 1")
	w.settle()
	w.pass(8 * time.Hour)
	w.expect("at night, with a pod that has nowhere to go", w.run(), "")
	w.expectSaid("degraded: ", "OverMaximum", "pod shop/web fits nowhere else")
	w.addNode("other", "{}")
	w.expect("with somewhere", w.run(), "cordon node-a-1, evict web")
}

// settleAnd spoils each node once, just after it came.
func (w *world) settleAnd(spoilt map[string]bool, spoil func(w *world, node string)) {
	w.settle()
	w.finishPods()
	for _, node := range w.names("nodes") {
		if !spoilt[node] {
			spoilt[node] = true
			w.pass(time.Second)
			spoil(w, node)
		}
	}
}

// Over five hours, with every new node worse than its model.
func TestAPodThatNewNodesDoNotTakeStopsTheGrowth(t *testing.T) {
	const daemon = "{metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}}"
	const onItsNode = "{metadata: {ownerReferences: [{kind: InstanceManager, controller: true}]}}"
	for name, c := range map[string]struct {
		size, growths int
		pod           string
		spoil         func(w *world, node string)
	}{
		"a DaemonSet's pod is larger": {0, 1, "{}", func(w *world, node string) { w.addPod("on-"+node, node, "500m", daemon) }},
		"each node has a pod":         {1, 2, "{}", func(w *world, node string) { w.addPod("on-"+node, node, "500m", onItsNode) }},
		"a taint from elsewhere": {0, 1, "{}", func(w *world, node string) {
			w.merge("nodes", node, "{spec: {taints: [{key: a, effect: NoSchedule}]}}")
		}},
		"one node's label": {1, 1, wantsFast, func(w *world, node string) {
			if node == "node-a-1" {
				w.merge("nodes", node, "{metadata: {labels: {disk: fast}}}")
				w.addPod("old", node, "3")
			}
		}},
		"it never becomes ready": {0, 8, "{}", func(w *world, node string) {
			w.merge("nodes", node, `{status: {conditions: [{type: Ready, status: "False", lastTransitionTime: %q}]}}`, w.now.Format(time.RFC3339))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, spoilt, growths := newWorld(t, pool("a", 4, c.size, 0, 9)), map[string]bool{"control": true}, 0
			for i := range 60 {
				w.settleAnd(spoilt, c.spoil)
				if i == 0 {
					w.addPending(1, "3750m", c.pod)
				}
				growths += strings.Count(w.run(), "grow")
				w.pass(5 * time.Minute)
				if size := w.pools()[0].Quantity; size > c.size+2 {
					t.Fatalf("the pool has %d", size)
				}
			}
			if growths != c.growths {
				t.Errorf("it grew %d times, want %d\n%s", growths, c.growths, w.said())
			}
		})
	}
}

func TestWhatCannotBeGivenBackDoesNotStopGrowthForEver(t *testing.T) {
	for name, stick := range map[string]func(*world){
		"under someone else's mark": func(w *world) {
			foreignMark(w)
			w.setPool(0, "quantity", 3)
			w.reconcile()
		},
		"a Machine stuck deleting": func(w *world) {
			w.merge("machines", "a-2", "{metadata: {deletionTimestamp: %q}}", w.now.Format(time.RFC3339))
		},
	} {
		w := newWorld(t, pool("a", 4, 2, 2, 9))
		stick(w)
		w.run()
		w.pass(20 * time.Minute)
		w.addPod("old", "node-a-1", "4")
		w.addPod("older", "node-a-2", "4")
		w.addPending(1, "4")
		w.expect(name, fmt.Sprint(strings.HasPrefix(w.run(), "grow a")), "true")
	}
}
