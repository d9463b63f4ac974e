package nodepools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is objects in memory, with a clock, for the decisions. The end-to-end tests have the API server.
type world struct {
	t        reporter
	now      time.Time
	objects  map[string]map[string]*unstructured.Unstructured
	settings config.NodePools
	limit    int
	memory   json.RawMessage
	serial   int
	// refuse fails each write with this action. killAt ends a run after so many writes, if it is not 0.
	refuse map[string]error
	killAt int
	// last is the last round's plan.
	last jobs.Plan
}

// newWorld has one tainted node outside the pools, and the pools given as YAML.
func newWorld(t reporter, pools ...string) *world {
	settings, _ := config.Load[config.NodePools]([]string{"EVENKEEL_RANCHER_CLUSTER_NAME=prod"})
	w := &world{t: t, now: time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC), objects: map[string]map[string]*unstructured.Unstructured{}, settings: settings, limit: 10}
	w.put("clusters", "prod", "{metadata: {namespace: fleet-default}, spec: {rkeConfig: {machinePools: [%s]}}}", strings.Join(pools, ", "))
	w.addNode("control", "{spec: {taints: [{key: control, effect: NoSchedule}]}}")
	w.put("pods", "job", `{metadata: {namespace: evenkeel-system, labels: {app.kubernetes.io/name: evenkeel, app.kubernetes.io/component: nodepools}},
		spec: {tolerations: [{key: control, operator: Exists}]}, status: {phase: Succeeded}}`)
	w.settle()
	w.pass(time.Hour)
	return w
}

// pool has nodes of that many cores, with 4 GiB for each. The rest is more of its YAML, or of its annotations' if it starts with a quote.
func pool(name string, cores, quantity, least, most int, rest ...string) string {
	annotations := fmt.Sprintf(`%s: "%d", %s: "%d", %scpu: "%d", %smemory: %dGi`, api.PoolMinAnnotation, least, api.PoolMaxAnnotation, most,
		api.PoolResourceAnnotation, cores, api.PoolResourceAnnotation, 4*cores)
	more := ""
	for _, text := range rest {
		if strings.HasPrefix(text, `"`) {
			annotations += ", " + text
		} else {
			more += ", " + text
		}
	}
	return fmt.Sprintf("{name: %s, quantity: %d, machineDeploymentAnnotations: {%s}%s}", name, quantity, annotations, more)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) pass(d time.Duration) { w.now = w.now.Add(d) }

func (w *world) put(resource, name, format string, args ...any) {
	w.t.Helper()
	if w.objects[resource] == nil {
		w.objects[resource] = map[string]*unstructured.Unstructured{}
	}
	w.serial++
	w.objects[resource][name] = &unstructured.Unstructured{Object: map[string]any{}}
	w.merge(resource, name, `{metadata: {name: %q, uid: "uid-%d", creationTimestamp: %q}}`, name, w.serial, w.now.Format(time.RFC3339))
	w.merge(resource, name, format, args...)
}

func (w *world) change(resource, name string, edit func([]byte) ([]byte, error)) error {
	object := w.objects[resource][name]
	text, err := json.Marshal(object.Object)
	if err == nil {
		text, err = edit(text)
	}
	if err != nil {
		return err
	}
	object.Object = nil
	err = json.Unmarshal(text, &object.Object)
	if len(object.GetAnnotations()) == 0 { // as the API server does
		object.SetAnnotations(nil)
	}
	return err
}

func (w *world) merge(resource, name, format string, args ...any) {
	w.t.Helper()
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	w.must(err)
	w.must(w.change(resource, name, func(text []byte) ([]byte, error) { return jsonpatch.MergePatch(text, patch) }))
}

func (w *world) patch(resource, name, body string) error {
	patch, err := jsonpatch.DecodePatch([]byte(body))
	if err != nil {
		return err
	}
	return w.change(resource, name, patch.Apply)
}

func (w *world) names(resource string) []string { return slices.Sorted(maps.Keys(w.objects[resource])) }

func (w *world) text(resource, name string, path ...string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(w.objects[resource][name].Object, path...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func (w *world) addNode(name, more string) {
	w.put("nodes", name, `{metadata: {labels: {kubernetes.io/os: linux, kubernetes.io/hostname: %s}}, spec: {},
		status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}}`, name)
	w.merge("nodes", name, "%s", more)
}

const (
	controlled    = "ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]"
	unschedulable = `{status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`
)

// addPod is on the node, or with "" unschedulable. The rest is merged into it.
func (w *world) addPod(name, node, cpu string, rest ...string) {
	w.t.Helper()
	w.put("pods", name, `{metadata: {namespace: shop, labels: {app: web}, %s}, spec: {nodeName: %q, containers: [{resources: {requests: {cpu: %q}}}]},
		status: {conditions: [{type: Ready, status: "True"}]}}`, controlled, node, cpu)
	if node == "" {
		w.merge("pods", name, unschedulable)
	}
	for _, more := range rest {
		w.merge("pods", name, "%s", more)
	}
}

func (w *world) addPending(n int, cpu string, rest ...string) {
	w.t.Helper()
	for range n {
		w.addPod(fmt.Sprintf("pod-%03d", w.serial), "", cpu, rest...)
	}
}

func (w *world) Page(_ context.Context, query cluster.Query, _ string) ([]byte, error) {
	items := []map[string]any{}
	for _, name := range w.names(query.Resource.Resource) {
		items = append(items, w.objects[query.Resource.Resource][name].Object)
	}
	if query.Name != "" && w.objects[query.Resource.Resource][query.Name] == nil {
		return nil, apierrors.NewNotFound(query.Resource.GroupResource(), query.Name)
	}
	return json.Marshal(map[string]any{"items": items})
}

func (w *world) pools() (pools []scheduling.MachinePool) {
	r, err := job{access: config.Rancher{ClusterName: "prod"}}.readCluster(context.Background(), w)
	w.must(err)
	return r.Pools
}

func (w *world) machinesOf(pool string) []string {
	return slices.DeleteFunc(w.names("machines"), func(name string) bool { return w.objects["machines"][name].GetLabels()[api.MachinePoolLabel] != pool })
}

func (w *world) marked(machine string) bool {
	_, marked := w.objects["machines"][machine].GetAnnotations()[api.DeleteMachineAnnotation]
	return marked
}

// reconcile is Cluster API's: it makes Machines, or deletes those that are deleting, then marked, then oldest.
func (w *world) reconcile() {
	for _, p := range w.pools() {
		machines := w.machinesOf(p.Name)
		for i := len(machines); i < p.Quantity; i++ {
			number := 1
			for w.objects["used"][fmt.Sprint(p.Name, "-", number)] != nil {
				number++
			}
			w.put("used", fmt.Sprint(p.Name, "-", number), "{}")
			w.put("machines", fmt.Sprint(p.Name, "-", number), "{metadata: {namespace: fleet-default, labels: {%s: %s, %s: first}}}", api.MachinePoolLabel, p.Name, api.MachineSetLabel)
		}
		rank := func(name string) int {
			return slices.Index([]bool{w.objects["machines"][name].GetDeletionTimestamp() != nil, w.marked(name), true}, true)
		}
		slices.SortStableFunc(machines, func(a, b string) int { return rank(a) - rank(b) })
		for _, name := range machines[:max(0, len(machines)-p.Quantity)] {
			w.merge("machines", name, "{metadata: {deletionTimestamp: %q}}", w.now.Format(time.RFC3339))
		}
	}
}

// settle also lets machines boot, and go. A node is named node-MACHINE.
func (w *world) settle() {
	w.reconcile()
	for _, p := range w.pools() {
		for _, name := range w.machinesOf(p.Name) {
			if w.objects["machines"][name].GetDeletionTimestamp() != nil {
				delete(w.objects["machines"], name)
				delete(w.objects["nodes"], "node-"+name)
			} else if w.text("machines", name, "status", "phase") == "" {
				w.boot(name, p)
			}
		}
	}
}

func (w *world) boot(machine string, p scheduling.MachinePool) {
	w.merge("machines", machine, "{spec: {providerID: 'cloud://%s'}, status: {phase: Running, nodeRef: {name: node-%[1]s}}}", machine)
	node := corev1.Node{Spec: corev1.NodeSpec{ProviderID: "cloud://" + machine, Taints: p.Taints}, Status: corev1.NodeStatus{Allocatable: p.Resources}}
	node.Labels = p.Labels
	w.addNode("node-"+machine, string(jobs.Encode(node)))
}

func (w *world) run() string { return w.ask(scheduling.PoolRequest{}) }

// ask is one run, in rounds as the runner has them. It returns the writes, as in "grow a 2, cordon node-b-1".
func (w *world) ask(request scheduling.PoolRequest) string {
	w.t.Helper()
	j, err := New(w.settings, request)
	w.must(err)
	round := jobs.Round{Memory: w.memory, Now: w.now, Allowance: w.limit}
	var made []string
	for again, rounds := true, 0; again; rounds++ {
		snapshot, err := j.Read(context.Background(), w)
		if w.must(err); rounds > 10 {
			w.t.Fatalf("the run does not end: %v\n%s", made, w.said())
		}
		w.last, again = snapshot.Plan(round), false
		round.Memory = w.last.Memory
		broken := map[string]bool{}
		for _, step := range w.last.Steps {
			tried := slices.ContainsFunc(round.Refusals, func(r jobs.Refusal) bool { return r.Object == step.Object && r.Action == step.Action })
			if broken[step.Chain] = broken[step.Chain] || tried; broken[step.Chain] {
				continue
			}
			if err := w.refuse[step.Action]; err != nil {
				round.Refusals, broken[step.Chain], again = append(round.Refusals, jobs.Refusal{Step: step, Err: err}), true, true
				continue
			}
			// Of two first annotations on one object, the second finds it changed.
			if err := w.apply(step); err != nil {
				broken[step.Chain], again = true, true
				continue
			}
			if step.Cost == nil {
				round.Allowance--
			}
			again = again || step.Continues
			if made = append(made, strings.TrimSpace(step.Action+" "+step.Object.Name+" "+step.To)); len(made) == w.killAt {
				return strings.Join(made, ", ")
			}
		}
	}
	w.memory = round.Memory
	return strings.Join(made, ", ")
}

// apply leaves an evicted pod terminating.
func (w *world) apply(step jobs.Step) error {
	if step.Object.Kind != "Pod" {
		return w.patch(step.Patch.Resource.Resource, step.Patch.Name, string(step.Patch.Body))
	}
	if w.objects["pods"][step.Object.Name].GetUID() != step.Object.UID {
		return errors.New("not that pod")
	}
	w.merge("pods", step.Object.Name, "{metadata: {deletionTimestamp: %q}}", w.now.Add(30*time.Second).Format(time.RFC3339))
	return nil
}

func (w *world) finishPods() {
	maps.DeleteFunc(w.objects["pods"], func(_ string, pod *unstructured.Unstructured) bool { return pod.GetDeletionTimestamp() != nil })
}

// idle runs once to start the timers, and lets them end.
func (w *world) idle() *world {
	w.t.Helper()
	w.expect("writes before the timers end", w.run(), "")
	w.pass(10 * time.Minute)
	return w
}

func (w *world) expect(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("%s: got %q, want %q\n%s", what, got, want, w.said())
	}
}

// said is all that the last plan tells people.
func (w *world) said() string {
	text := fmt.Sprintf("%s: %s\n%v\n", w.last.Result, w.last.Summary, w.last.Tables)
	for _, f := range w.last.Findings {
		text += fmt.Sprintf("%s %s: %s\n", f.Reason, f.Object.Name, f.Message)
	}
	for _, step := range w.last.Steps {
		text += step.Reason + "\n"
	}
	return text
}

func (w *world) expectSaid(want ...string) {
	w.t.Helper()
	for _, text := range want {
		if !strings.Contains(w.said(), text) {
			w.t.Fatalf("%q is not in:\n%s", text, w.said())
		}
	}
}

func (w *world) setPool(index int, field string, value any) {
	w.t.Helper()
	w.must(w.patch("clusters", "prod", fmt.Sprintf(`[{"op": "add", "path": "/spec/rkeConfig/machinePools/%d/%s", "value": %s}]`, index, field, jobs.Encode(value))))
}

func (w *world) annotatePool(index int, key, value string) {
	w.t.Helper()
	w.setPool(index, "machineDeploymentAnnotations/"+strings.ReplaceAll(key, "/", "~1"), value)
}
