package scheduling

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// An estate is a cluster for the placement job: controllers that replace pods through admission, and a scheduler.
type estate struct {
	t      reporter
	policy *unstructured.Unstructured
	// room is how many pods each node takes. A node's name is its capacity label.
	room     map[string]int
	pods     []*corev1.Pod
	replicas map[string]int
	budgets  []*policyv1.PodDisruptionBudget
	claims   []*corev1.PersistentVolumeClaim
	volumes  []*corev1.PersistentVolume
	// landOn overrides preferred affinity.
	landOn   string
	settings MendSettings
	memory   MendMemory
	last     MendPlan
	serial   int
}

func newEstate(t reporter, spec string) *estate {
	return &estate{
		t: t, policy: splitObject(spec, ""), room: map[string]int{"on-demand": 100, "spot": 100}, replicas: map[string]int{},
		settings: MendSettings{Now: time.Unix(1e9, 0), AllowEvictions: true, RetryAfter: 5 * time.Minute},
	}
}

func (e *estate) pass(d time.Duration) { e.settings.Now = e.settings.Now.Add(d) }

func (e *estate) nodes() (all []*corev1.Node) {
	for _, name := range slices.Sorted(maps.Keys(e.room)) {
		all = append(all, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"capacity": name}},
			Status: corev1.NodeStatus{
				Allocatable: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(e.room[name]), resource.DecimalSI)},
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		})
	}
	return all
}

func (e *estate) survey() *Survey {
	s := NewSurvey()
	if e.policy.GetKind() == "PodSplit" {
		s.Set(PodSplitFact(e.policy))
	} else {
		s.Set(PlacementPolicyFact(e.policy))
	}
	if s.Disrupts() {
		s.Fleet = NewFleet()
		for _, node := range e.nodes() {
			s.Fleet.AddNode(node)
		}
		for _, b := range e.budgets {
			s.Fleet.AddBudget(b)
		}
		for i := range e.claims {
			s.Fleet.AddClaim(e.claims[i])
			s.Fleet.AddVolume(e.volumes[i])
		}
	}
	for _, node := range e.nodes() {
		s.Set(Balancer{}.NodeFact(node))
	}
	for name, replicas := range e.replicas {
		s.Set(revisionOf(name, 1, replicas, false))
	}
	for _, pod := range e.pods {
		s.AddPod(pod)
	}
	return s
}

// put adds pods that admission did not see. On "" they go through it.
func (e *estate) put(n int, node string, options ...podOption) {
	for range n {
		e.serial++
		pod := webPod(options...)
		if node == "" {
			w := world{Ledger: e.survey().Ledger, t: e.t, now: e.settings.Now}
			pod = w.dryRun(pod).Pod
		}
		if pod.Name == "" {
			pod.Name = fmt.Sprintf("pod-%03d", e.serial)
		}
		pod.UID, pod.Spec.NodeName, pod.CreationTimestamp = types.UID(fmt.Sprint("uid-", e.serial)), node, metav1.NewTime(e.settings.Now)
		e.pods = append(e.pods, pod)
		e.schedule()
	}
}

func (e *estate) deploy(name string, n int, node string) {
	e.replicas[name] += n
	e.put(n, node, of(name, 1))
}

func (e *estate) on(node string) (n int) {
	for _, pod := range e.pods {
		if pod.Spec.NodeName == node {
			n++
		}
	}
	return n
}

func (e *estate) schedule() {
	for _, pod := range e.pods {
		nodes := e.nodes()
		slices.SortStableFunc(nodes, func(a, b *corev1.Node) int {
			wish := map[string]string{"matching": "spot", "other": "on-demand"}[pod.Annotations[api.GroupAnnotation]]
			liked := func(n *corev1.Node) bool {
				return n.Name == e.landOn || e.landOn == "" && (n.Name == pod.Annotations[api.GroupAnnotation] || n.Name == wish)
			}
			return trueFirst(liked(a), liked(b))
		})
		for _, node := range nodes {
			if fits, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); pod.Spec.NodeName == "" && fits && e.on(node.Name) < e.room[node.Name] {
				pod.Spec.NodeName = node.Name
			}
		}
		if pod.Spec.NodeName == "" {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		} else if len(pod.Status.Conditions) == 0 || pod.Status.Conditions[0].Type != corev1.PodReady {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
	}
}

// replace has each pod that matches made again by its controller.
func (e *estate) replace(matches func(*corev1.Pod) bool) {
	gone := slices.DeleteFunc(slices.Clone(e.pods), func(pod *corev1.Pod) bool { return !matches(pod) })
	e.pods = slices.DeleteFunc(e.pods, matches)
	for _, old := range gone {
		e.put(1, "", func(pod *corev1.Pod) {
			pod.Labels, pod.OwnerReferences, pod.Spec.Volumes = old.Labels, old.OwnerReferences, old.Spec.Volumes
			if ownerOf(old).kind == statefulSetOwner {
				pod.Name = old.Name
			}
		})
	}
}

func (e *estate) loseSpot() {
	const node = "spot"
	delete(e.room, node)
	e.replace(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

// mend is one run. It counts the writes to pods, as in "2 evict, 5 renumber".
func (e *estate) mend() string {
	e.t.Helper()
	counts, gone, before := map[string]int{}, map[types.UID]bool{}, e.memory
	for again := true; again; {
		survey := e.survey()
		e.last, again = survey.Mend(e.settings, before), false
		expect(e.t, "a second plan from the same survey", string(mustEncode(survey.Mend(e.settings, before))), string(mustEncode(e.last)))
		for _, w := range e.last.Writes {
			counts[w.Action]++
			again = again || w.Continues && counts[EvictPod] == 0
			e.apply(w, gone)
		}
	}
	e.memory = e.last.Memory
	e.replace(func(pod *corev1.Pod) bool { return gone[pod.UID] })
	var parts []string
	for _, action := range []string{DeletePod, EvictPod, RenumberPod} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprint(counts[action], " ", action))
		}
	}
	return strings.Join(parts, ", ")
}

func (e *estate) apply(w MendWrite, gone map[types.UID]bool) {
	e.t.Helper()
	var err error
	switch i := slices.IndexFunc(e.pods, func(pod *corev1.Pod) bool { return pod.UID == w.Object.UID }); w.Action {
	case WriteStatus:
		err = e.policy.UnmarshalJSON(applyPatch(e.t, mustEncode(e.policy), w.Patch))
	case RenumberPod:
		var patched corev1.Pod
		err = json.Unmarshal(applyPatch(e.t, mustEncode(e.pods[i]), w.Patch), &patched)
		e.pods[i] = &patched
	default:
		expect(e.t, w.Action+" of a pod that has a node", e.pods[i].Spec.NodeName != "", w.Action == EvictPod)
		gone[w.Object.UID] = true
	}
	if err != nil {
		e.t.Fatalf("%v", err)
	}
}

// evictions runs every minute for that long, and returns at which minutes how many pods were evicted.
func (e *estate) evictions(minutes int) (at []string) {
	e.t.Helper()
	for minute := range minutes {
		e.mend()
		if n := len(slices.DeleteFunc(slices.Clone(e.last.Writes), func(w MendWrite) bool { return w.Action != EvictPod })); n > 0 {
			at = append(at, fmt.Sprint(minute, ":", n))
		}
		e.pass(time.Minute)
	}
	return at
}

// shrink removes pods as a ReplicaSet does, by their cost.
func (e *estate) shrink(name string, to int) {
	cost := func(pod *corev1.Pod) (n int) {
		_, _ = fmt.Sscan(ptr.Deref(annotationOf(pod.Annotations, corev1.PodDeletionCost), "0"), &n)
		return n
	}
	slices.SortStableFunc(e.pods, func(a, b *corev1.Pod) int { return cost(a) - cost(b) })
	e.pods = slices.DeleteFunc(e.pods, func(pod *corev1.Pod) bool {
		goes := ownerOf(pod).name == name+"-1" && e.replicas[name] > to
		if goes {
			e.replicas[name]--
		}
		return goes
	})
}

func (e *estate) said() []string {
	said := []string{string(mustEncode(e.last.Policies))}
	for _, n := range e.last.Notices {
		said = append(said, n.Reason+": "+n.Message)
	}
	return said
}

func (e *estate) expectSettled() {
	e.t.Helper()
	e.mend()
	e.pass(time.Minute)
	e.mend()
	expect(e.t, "writes when settled", fmt.Sprint(e.last.Writes), "[]")
}
