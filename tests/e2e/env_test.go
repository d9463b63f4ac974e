package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// An env is one test's handle on a cluster. Its methods fail the test on any error.
type env struct {
	*testcluster.Cluster
	t *testing.T
}

// ctx does not end with the test, so that clean-ups can use it.
func (e env) ctx() context.Context { return context.WithoutCancel(e.t.Context()) }

func (e env) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e env) eventually(what string, check func() error) {
	e.t.Helper()
	e.must(testcluster.Eventually(e.ctx(), what, check))
}

func (e env) kubectl(args ...string) string {
	e.t.Helper()
	out, err := e.Kubectl(e.ctx(), "", args...)
	e.must(err)
	return out
}

func (e env) helm(args ...string) string {
	e.t.Helper()
	out, err := e.Helm(e.ctx(), args...)
	e.must(err)
	return out
}

// install installs or upgrades the release, with testValues and then these arguments for helm.
func (e env) install(args ...string) {
	e.t.Helper()
	e.t.Log("installing the chart")
	e.must(e.Install(e.ctx(), slices.Concat(testValues, args)...))
}

// mergeInto patches the object at a path, for a fraction of what starting kubectl costs.
func (e env) mergeInto(path, patch string) {
	e.t.Helper()
	request := e.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).Body([]byte(patch))
	e.must(request.Do(e.ctx()).Error())
}

// applyTo is mergeInto for one operation of a JSON Patch.
func (e env) applyTo(path, operation string) {
	e.t.Helper()
	request := e.Client.Discovery().RESTClient().Patch(types.JSONPatchType).AbsPath(path)
	e.must(request.Body([]byte("[" + operation + "]")).Do(e.ctx()).Error())
}

func (e env) metadataAt(path string) metav1.ObjectMeta {
	e.t.Helper()
	body, err := e.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(e.ctx())
	e.must(err)
	return decoded[metav1.PartialObjectMetadata](e, string(body)).ObjectMeta
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// contains is strings.Contains, but it fails the test on an empty part, which every text contains.
func contains(t *testing.T, text, part string) bool {
	t.Helper()
	if part == "" {
		t.Error("the test looks for an empty string, so its check cannot fail")
	}
	return strings.Contains(text, part)
}
