package scheduling

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/arbitrary"
)

func TestMain(m *testing.M) {
	arbitrary.Seed()
	os.Exit(m.Run())
}

// reporter is what testing.T and rapid.T have in common.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is a ledger with a clock, and one spot and one on-demand node.
type world struct {
	*Ledger
	t      reporter
	now    time.Time
	serial uint64
}

func newWorld(t reporter, facts ...Fact) *world {
	w := &world{Ledger: NewLedger(), t: t, now: time.Unix(1e9, 0)}
	w.Set(node("spot", "capacity=spot", "zone=a"))
	w.Set(node("on-demand", "capacity=on-demand", "zone=b"))
	for _, fact := range facts {
		w.Set(fact)
	}
	return w
}

func parse[T any](text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func node(name string, pairs ...string) Fact {
	labels := map[string]string{corev1.LabelHostname: name + ".local"}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	return Balancer{}.NodeFact(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
}

func policyWith(name, spec string) Fact {
	return PlacementPolicyFact(parse[*unstructured.Unstructured](
		fmt.Sprintf("{apiVersion: v1alpha1, kind: PlacementPolicy, metadata: {namespace: shop, name: %s}, spec: {%s}}", name, spec)))
}

const webOnSpot = "podSelector: {matchLabels: {app: web}}, nodeSelector: {matchLabels: {capacity: spot}}"

// strict keeps target of the web pods on spot.
func strict(target string) Fact {
	return policyWith("split", fmt.Sprintf("%s, enforcementMode: Strict, policy: {targetSize: %s}", webOnSpot, target))
}

type podOption func(*corev1.Pod)

func webPod(options ...podOption) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web"}}}
	return change(pod, options...)
}

func change(pod *corev1.Pod, options ...podOption) *corev1.Pod {
	pod = pod.DeepCopy()
	for _, option := range options {
		option(pod)
	}
	return pod
}

func named(name string) podOption { return func(p *corev1.Pod) { p.Name = name } }
func on(node string) podOption    { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func labelled(key, value string) podOption {
	return func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, key, value) }
}

func annotated(key, value string) podOption {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

func sentTo(group string, slot int) podOption {
	return func(p *corev1.Pod) {
		annotated(api.PolicyAnnotation, "split")(p)
		annotated(api.GroupAnnotation, group)(p)
		annotated(api.SlotAnnotation, strconv.Itoa(slot))(p)
	}
}

func withSpec(spec string) podOption {
	return func(p *corev1.Pod) { p.Spec = parse[corev1.PodSpec]("{" + spec + "}") }
}

func requiring(terms string) podOption {
	return withSpec("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}")
}

func controller(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

func ownedBy(kind, name string) podOption {
	return func(p *corev1.Pod) { p.OwnerReferences = controller(kind, name) }
}

// of makes a pod of a Deployment's revision.
func of(deployment string, revision int) podOption {
	return func(p *corev1.Pod) {
		ownedBy("ReplicaSet", fmt.Sprintf("%s-%d", deployment, revision))(p)
		labelled(appsv1.DefaultDeploymentUniqueLabelKey, strconv.Itoa(revision))(p)
	}
}

func revisionOf(deployment string, revision, replicas int, failing bool) Fact {
	name := fmt.Sprintf("%s-%d", deployment, revision)
	rs := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(name), OwnerReferences: controller("Deployment", deployment),
			Annotations: map[string]string{api.DeploymentRevisionAnnotation: strconv.Itoa(revision)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(replicas))},
	}
	if failing {
		rs.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue}}
	}
	return ReplicaSetFact(rs)
}

func (w *world) request(pod *corev1.Pod) Request {
	w.serial++
	return Request{Pod: pod, Token: w.serial, Arrived: w.now, Now: w.now}
}

// An admitted pod is the patched pod, with the answer and how long it took.
type admitted struct {
	*corev1.Pod
	Answer
	waited time.Duration
}

// place reads like "matching/2", or is the outcome if the pod was not placed.
func (a admitted) place() string {
	if a.Outcome != Placed {
		return string(a.Outcome)
	}
	return a.Annotations[api.GroupAnnotation] + "/" + a.Annotations[api.SlotAnnotation]
}

// ask repeats the request for as long as it is told to wait.
func (w *world) ask(req Request) admitted {
	w.t.Helper()
	answer := w.Admit(req)
	for ; answer.Outcome == Wait; answer = w.Admit(req) {
		if w.now = w.now.Add(10 * time.Millisecond); w.now.Sub(req.Arrived) >= time.Second {
			w.t.Fatalf("still told to wait after a second")
		}
		req.Now = w.now
	}
	return admitted{w.patched(req.Pod, answer), answer, w.now.Sub(req.Arrived)}
}

func (w *world) admit(options ...podOption) admitted { return w.ask(w.request(webPod(options...))) }

func (w *world) dryRun(pod *corev1.Pod) admitted {
	req := w.request(pod)
	req.DryRun = true
	return w.ask(req)
}

// show has the watch deliver a pod, under a new name if it has none.
func (w *world) show(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	if w.serial++; pod.Name == "" {
		pod.Name = fmt.Sprint("pod-", w.serial)
	}
	w.Set(PodFact(pod))
	return pod
}

func (w *world) patched(pod *corev1.Pod, answer Answer) *corev1.Pod {
	w.t.Helper()
	var result corev1.Pod
	if err := json.Unmarshal(applyPatch(w.t, mustEncode(pod), answer.Patch), &result); err != nil {
		w.t.Fatalf("the patched pod does not decode: %v", err)
	}
	return &result
}

func applyPatch(t reporter, document, text []byte) []byte {
	t.Helper()
	if text == nil {
		return document
	}
	decoded, err := jsonpatch.DecodePatch(text)
	if err == nil {
		document, err = decoded.Apply(document)
	}
	if err != nil {
		t.Fatalf("patch %s does not apply: %v", text, err)
	}
	return document
}

func expect[T comparable](t reporter, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func expectText(t reporter, got []string, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(got, "\n"), want) {
		t.Fatalf("got %q, want it to contain %q", got, want)
	}
}
