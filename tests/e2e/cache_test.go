package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// cacheBehind returns a cache whose calls to the real API server go through the handler that is current.
func (e env) cacheBehind(current *atomic.Pointer[testcluster.Interceptor]) *cluster.Cache {
	connection, err := cluster.Connect(e.Kubeconfig, "")
	e.must(err)
	target, err := url.Parse(connection.Host)
	e.must(err)
	apiServer := httputil.NewSingleHostReverseProxy(target)
	apiServer.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	apiServer.Transport, err = rest.TransportFor(connection)
	e.must(err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := current.Load(); intercept != nil {
			(*intercept)(w, r, apiServer)
		} else {
			apiServer.ServeHTTP(w, r)
		}
	}))
	e.t.Cleanup(proxy.Close)
	cache, err := cluster.NewCache(e.t.Context(), &rest.Config{Host: proxy.URL, QPS: -1}, slog.New(slog.DiscardHandler))
	e.must(err)
	return cache
}

type podNames []string

func (n *podNames) AddPod(pod *corev1.Pod) { *n = append(*n, pod.Name+"="+pod.Labels["round"]) }

func (n *podNames) AddPodInfo(pod *scheduling.PodInfo) {
	*n = append(*n, pod.Name+"="+pod.Labels().Get("round"))
}

// readRounds reads objects of each form that a cache keeps, and returns their names, a label and most versions.
func (a *app) readRounds(ctx context.Context, reader cluster.Reader) (string, error) {
	var all podNames
	add := func(o metav1.Object) {
		if o.GetName() != "kube-root-ca.crt" { // which comes whenever its controller gets to it
			all = append(all, o.GetName()+"="+o.GetLabels()["round"]+"@"+o.GetResourceVersion())
		}
	}
	maps := cluster.Query{Resource: corev1.SchemeGroupVersion.WithResource("configmaps"), Namespace: a.name}
	labelled, metadata := maps, maps
	labelled.Labels, metadata.MetadataOnly = "round", true
	for _, err := range []error{
		cluster.ReadPods(ctx, reader, a.name, &all),
		cluster.Each(ctx, reader, labelled, func(o *corev1.ConfigMap) { add(o) }),
		cluster.Each(ctx, reader, metadata, func(o *metav1.PartialObjectMetadata) { add(o) }),
		cluster.Each(ctx, reader, cluster.Query{Resource: podsplit.Resource, Namespace: a.name},
			func(o *unstructured.Unstructured) { add(o) }),
	} {
		if err != nil {
			return "", err
		}
	}
	return strings.Join(all, " "), nil
}

// changeRound creates an object of each kind, edits that of the last round, and deletes the one before.
func (a *app) changeRound(round int) {
	for resource, body := range map[schema.GroupVersionResource]string{
		corev1.SchemeGroupVersion.WithResource("configmaps"): "apiVersion: v1, kind: ConfigMap",
		corev1.SchemeGroupVersion.WithResource("pods"): "apiVersion: v1, kind: Pod, " +
			"spec: {schedulerName: none, containers: [{name: c, image: i}]}",
		podsplit.Resource: "apiVersion: evenkeel.io/v1alpha1, kind: PodSplit, " +
			"spec: {podSelector: {matchLabels: {a: b}}, groups: [{name: a, weight: 1, nodeSelector: {}}]}",
	} {
		objects := a.Dynamic.Resource(resource).Namespace(a.name)
		object := fmt.Sprintf("{metadata: {namespace: %s, name: o%d}, %s}", a.name, round, body)
		a.must(a.Create(a.ctx(), resource, object))
		_, err := objects.Patch(a.ctx(), fmt.Sprint("o", max(0, round-1)), types.MergePatchType,
			fmt.Appendf(nil, `{"metadata": {"labels": {"round": "%d"}}}`, round), metav1.PatchOptions{})
		if a.must(err); round > 2 {
			a.must(objects.Delete(a.ctx(), fmt.Sprint("o", round-3), metav1.DeleteOptions{}))
		}
	}
}

func TestACacheShowsWhatAListWouldWhateverItsWatchesDo(t *testing.T) {
	a := shared(t).app()
	a.writesExpected = true
	var intercept atomic.Pointer[testcluster.Interceptor]
	cache := a.cacheBehind(&intercept)
	view, live, round := cache.NewView(), cluster.NewLive(a.Client.Discovery().RESTClient()), 0
	answerWatches := func(which func(*http.Request) bool, answer http.HandlerFunc) {
		intercept.Store(new(testcluster.Interceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if which(r) {
				next = answer
			}
			next.ServeHTTP(w, r)
		})))
	}
	expectCurrent := func(what string) {
		t.Helper()
		a.changeRound(round)
		round++
		view.Refresh(true)
		got, err := a.readRounds(a.ctx(), view)
		a.must(err)
		want, err := a.readRounds(a.ctx(), live)
		a.must(err)
		expect(t, what, got, want)
	}

	// Each fault takes hold of the watches that follow the next read.
	stuck, cut, expired := watchFaults[0], watchFaults[1], watchFaults[2]
	expectCurrent("at first")
	answerWatches(isLongWatch, cut.answer)
	expectCurrent("with sound watches")
	answerWatches(isLongWatch, stuck.answer)
	expectCurrent("after watches were cut")
	expectCurrent("after watches were stuck")
	expect(t, "lists of pods so far", cache.Stats()["pods"].Lists, 1)

	intercept.Store(new(testcluster.Interceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); query.Has("resourceVersionMatch") {
			heldCall{w: w}.refuse(serverTimedOut)
			return
		} else if query.Get("limit") == "1" {
			time.Sleep(3 * time.Second) // the fault itself
		}
		next.ServeHTTP(w, r)
	})))
	expectCurrent("while the API server's cache is behind")
	expect(t, "lists of pods by then", cache.Stats()["pods"].Lists, 2)

	anyWatch := func(r *http.Request) bool { return r.URL.Query().Has("watch") }
	answerWatches(anyWatch, func(http.ResponseWriter, *http.Request) {})
	a.mergeInto("/api/v1/namespaces/"+a.name, `{"metadata": {"labels": {"a": "b"}}}`) // a new version
	view.Refresh(true)
	if got, err := a.readRounds(a.ctx(), view); !cluster.IsRetryable(err) {
		t.Errorf("with watches that end at once, it read %s, %v", got, err)
	}

	answerWatches(anyWatch, stuck.answer)
	view.Refresh(true)
	ctx, cancel := context.WithCancel(a.ctx())
	a.changeRound(round)
	round++
	view.Refresh(true)
	time.AfterFunc(2*cluster.CatchUpTime, cancel) // the fault itself
	if got, err := a.readRounds(ctx, view); err == nil {
		t.Errorf("with no watch getting through, it read %s", got)
	}

	view = a.cacheBehind(&intercept).NewView()
	answerWatches(anyWatch, expired.answer)
	expectCurrent("in a new cache")
	expectCurrent("after watches expired")
}

func TestACacheTellsUrgentChangesFromOthers(t *testing.T) {
	a := shared(t).app()
	a.writesExpected = true
	view := a.cacheBehind(&atomic.Pointer[testcluster.Interceptor]{}).NewView()
	nodes := cluster.Query{Resource: corev1.SchemeGroupVersion.WithResource("nodes")}
	read := func() (labels string) {
		a.must(cluster.ReadPods(a.ctx(), view, a.name, &podNames{}))
		a.must(cluster.Each(a.ctx(), view, nodes, func(n *corev1.Node) { labels += n.Labels["example.com/rack"] }))
		return labels
	}
	awaitChanges := func(what string, wantUrgent bool, following ...string) {
		t.Helper()
		a.eventually(what, func() error {
			if some, urgent := view.Changes(following); !some || urgent != wantUrgent {
				return fmt.Errorf("some: %t, urgent: %t", some, urgent)
			}
			return nil
		})
	}
	view.Refresh(true)
	read()

	a.mergeInto("/api/v1/nodes/spot-0/status", `{"status": {"images": [{"names": ["web"]}]}}`)
	a.must(a.Create(a.ctx(), corev1.SchemeGroupVersion.WithResource("pods"), "{apiVersion: v1, kind: Pod, metadata: "+
		"{name: p, namespace: "+a.name+"}, spec: {schedulerName: none, containers: [{name: c, image: i}]}}"))
	awaitChanges("a new pod, and a node's images", false)
	awaitChanges("the same in a namespace that is followed", true, a.name)
	a.mergeInto("/api/v1/namespaces/"+a.name+"/pods/p/status",
		`{"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}`)
	awaitChanges("an unschedulable pod", true)
	read()

	a.must(view.Apply(a.ctx(), cluster.Patch{
		Resource: nodes.Resource, Name: "spot-0",
		Body: []byte(`[{"op": "add", "path": "/metadata/labels/example.com~1rack", "value": "r1"}]`),
	}))
	defer a.mergeInto("/api/v1/nodes/spot-0", `{"metadata": {"labels": {"example.com/rack": null}}}`)
	awaitChanges("a node's label", true)
	view.Refresh(false)
	expect(t, "the View's own write", read(), "r1")
	some, _ := view.Changes(nil)
	expect(t, "changes that are yet to be read", some, false)
}
