package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

var oneInFourOnDemand = groups(byCapacity("on-demand", "weight: 1"), byCapacity("spot", "weight: 3"))

// defaultPolicy returns the arguments for helm. It selects the namespaces that this test has joined to it.
func (e env) defaultPolicy(spec string) []string {
	return []string{"--values", e.file(fmt.Sprintf(
		"defaultPolicy: {namespaceSelector: {matchLabels: {test: %.63s}}, podSelector: {}, %s}", e.t.Name(), spec))}
}

func (a *app) join() *app {
	a.writesExpected = true
	a.mergeInto("/api/v1/namespaces/"+a.name, fmt.Sprintf(`{"metadata": {"labels": {"test": "%.63s"}}}`, a.t.Name()))
	return a
}

// clusterSplit returns the default policy, or nil.
func (e env) clusterSplit() *podsplit.ClusterPodSplit {
	e.t.Helper()
	object, err := e.Dynamic.Resource(podsplit.ClusterResource).Get(e.ctx(), "default", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	e.must(err)
	return decoded[*podsplit.ClusterPodSplit](e, asJSON(object))
}

func weighted(weights string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) { t.Annotations = map[string]string{api.WeightsAnnotation: weights} }
}

func pinnedTo(capacity string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.NodeSelector = map[string]string{testcluster.CapacityLabel: capacity}
	}
}

func TestOneInstallAuditsAClusterAndAnUpgradeSplitsIt(t *testing.T) {
	e := withoutCRDs(t)
	e.install(e.defaultPolicy("audit: true, allowOverride: true, " + oneInFourOnDemand)...)
	a := e.app().join()
	a.deploy("pinned", 4, pinnedTo("on-demand"))
	a.settle("pinned")
	before := asJSON(a.pods())
	expect(t, "what the audit changes", len(e.run("placement", 0).Changes), 1)
	expect(t, "the pods", asJSON(a.pods()), before)
	expect(t, "their place", placeOf(&a.pods()[0]), "/")
	audited := e.clusterSplit().Status
	expect(t, "the pods that would move, though all are pinned", audited.Audit.WouldMove, 0)
	expect(t, "the workloads that would not suit", audited.Audit.UnsuitedWorkloads, 1)
	expect(t, "the furthest off", asJSON(audited.FurthestOff), asJSON([]podsplit.WorkloadStatus{
		{Namespace: a.name, Workload: "Deployment/pinned", Missing: 3, Summary: "on-demand 4/1, spot 0/3"},
	}))

	e.install(e.defaultPolicy("allowOverride: true, " + oneInFourOnDemand)...)
	a.awaitPolicy(web, "default")
	expect(t, "pods that are taken in", tally(e.run("placement", 0), "renumber"), 4)
	acting := e.clusterSplit()
	expect(t, "its groups", asJSON(acting.Status.Groups), asJSON(audited.Groups))
	expect(t, "its audit", acting.Status.Audit, nil)

	// The webhook hears of this namespace only after its first pod has come.
	e.SetLag(400 * time.Millisecond)
	b := e.app().join()
	expect(t, "the first pod of a new namespace", placeOf(b.create(barePod("first"))), "spot/0")
	e.SetLag(0)
	b.deploy("web", 4)
	b.deploy("careful", 3, weighted("on-demand=1,spot=0"))
	b.deploy("mistaken", 4, weighted("spto=1"))
	own := e.app().join().podSplit("priority: -1, " + groups(byCapacity("spot", "weight: 1")))
	outside := e.app()
	expect(t, "a pod of another namespace", placeOf(outside.create(barePod("other"))), "/")
	expect(t, "a pod with a PodSplit", placeOf(own.create(barePod("own"))), "spot/0")
	b.settle("web", "careful", "mistaken")
	b.expectOn("name=web", onSpot, 4, 3)
	b.expectOn("name=careful", onSpot, 3, 0)
	b.expectOn("name=mistaken", onSpot, 4, 3)
	findings := e.run("placement", 0).Findings
	expect(t, "whether the bad weights are reported", slices.ContainsFunc(findings, func(f report.Finding) bool {
		return f.Reason == "WeightsIgnored" && contains(t, f.Message, "Deployment/mistaken in "+b.name)
	}), true)
	status := e.clusterSplit().Status
	expect(t, "the sums", fmt.Sprint(status.Namespaces, ": ", status.Summary), "2: on-demand 9/6, spot 7/10")

	// This namespace has a pod already, and the next has no controller whose change would show that the watch is late.
	e.SetLag(400 * time.Millisecond)
	next := outside.join().create(barePod("next"))
	expect(t, "the policy of a pod just after its namespace's label", next.Annotations[api.PolicyAnnotation], "default")
	e.SetLag(0)

	a.expectEditorsRights(outside.name)
	e.uninstall()
	expect(t, "the policy after the uninstall", e.clusterSplit(), nil)
}

func (a *app) expectEditorsRights(elsewhere string) {
	a.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor")
	a.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	try := func(user, namespace, stdin string, args ...string) error {
		_, err := a.Kubectl(a.ctx(), stdin, append(args, "--as", user, "--namespace", namespace)...)
		return err
	}
	split := splitYAML(oneInFourOnDemand)
	a.eventually("an editor to make a PodSplit", func() error {
		return try("editor", a.name, split, "apply", "-f", "-")
	})
	a.must(try("editor", a.name, "", "get", "clusterpodsplit", "default"))
	a.must(try("viewer", a.name, "", "get", "podsplit", "split"))
	for what, err := range map[string]error{
		"an editor elsewhere":      try("editor", elsewhere, split, "create", "-f", "-"),
		"an editor of the cluster": try("editor", a.name, "", "label", "clusterpodsplit", "default", "a=b"),
		"a viewer":                 try("viewer", a.name, "", "delete", "podsplit", "split"),
	} {
		expect(a.t, fmt.Sprint(what, " is refused: ", err), strings.Contains(fmt.Sprint(err), "Forbidden"), true)
	}
	a.must(try("editor", a.name, "", "delete", "podsplit", "split"))
}

// The release that brings the CRD makes the policy with a hook, which Helm would not remove by itself.
func TestTheDefaultPolicyComesAndGoesWithItsValue(t *testing.T) {
	slow(t)
	e := withoutCRDs(t)
	with := e.defaultPolicy(oneInFourOnDemand)
	step := func(what string, exists bool, err error) {
		t.Helper()
		e.must(err)
		expect(t, "whether there is a policy after "+what, e.clusterSplit() != nil, exists)
	}
	helm := func(args ...string) error {
		_, err := e.Helm(e.ctx(), args...)
		return err
	}
	step("the first install", true, e.Deploy(e.ctx(), append(with, "--wait")...))
	step("its uninstall", false, helm("uninstall", testcluster.Release))
	step("an install with the CRD there", true, e.Deploy(e.ctx(), with...))
	step("an upgrade without the value", false, e.Deploy(e.ctx()))

	e.uninstall()
	e.deleteCRDs("")
	step("an install with no CRD", false, e.Deploy(e.ctx(), "--set", "crds.podSplit=false"))
	step("the upgrade that brings it", true, e.Deploy(e.ctx(), with...))
	step("the next, without the value", false, e.Deploy(e.ctx()))
	step("a rollback", true, helm("rollback", testcluster.Release))
	step("an upgrade with another value", true,
		e.Deploy(e.ctx(), e.defaultPolicy("audit: true, "+oneInFourOnDemand)...))
	taken := e.clusterSplit()
	expect(t, "audit in the upgrade that takes it over", taken.Spec.Audit, true)
	step("one with the first value", true, e.Deploy(e.ctx(), with...))
	expect(t, "audit after that", e.clusterSplit().Spec.Audit, false)
	expect(t, "its UID", e.clusterSplit().UID, taken.UID)
	step("one without", false, e.Deploy(e.ctx()))

	e.uninstall()
	e.deleteCRDs("")
	rendered := e.helm(append([]string{"template", testcluster.Release, e.Chart(),
		"--show-only=templates/crds.yaml", "--show-only=templates/default-policy.yaml"}, with...)...)
	expect(t, "hooks in what helm template gives", strings.Count(rendered, "helm.sh/hook"), 0)
	e.eventually("it to apply, as a GitOps tool would try again", func() error {
		_, err := e.Kubectl(e.ctx(), rendered, "apply", "--server-side", "-f", "-")
		return err
	})
	step("that", true, nil)
	e.deleteCRDs("")
}

func TestAClusterPodSplitFallsBackInWatchModeInOnlyTheChartsNamespaces(t *testing.T) {
	slow(t)
	e := spare(t)
	a, late, unlisted := e.app().join(), e.app(), e.app().join()
	late.writesExpected, unlisted.writesExpected = true, false
	e.install(append(e.defaultPolicy("fallbackAfter: 1s, rebalance: true, "+
		groups(byCapacity("gpu", "weight: 1, fallbackTo: [spot]"), byCapacity("spot", "weight: 0"),
			byCapacity("on-demand", "weight: 1"))),
		"--set", fmt.Sprintf("namespaces={%s,%s}", a.name, late.name), "--set", evicting,
		"--set", "userRoles.enabled=false,cron.watch=true,jobs.placement.schedule=@every 24h")...)
	e.scaleCron(1)
	a.awaitPolicy(web, "default")
	for _, each := range []*app{a, late, unlisted} {
		each.deploy("web", 4)
		each.settle("web")
	}
	a.expectSplit(4, 2)
	mark := e.clusterSplit().Status.Fallbacks[0]
	expect(t, "the mark", mark.Namespace+" "+mark.Workload+" "+mark.Group, a.name+" Deployment/web gpu")
	expect(t, "a pod before its namespace is selected", placeOf(&late.pods()[0]), "/")

	late.join()
	e.eventually("its pods to be taken in", func() error {
		if placeOf(&late.pods()[0]) == "/" || e.clusterSplit().Status.Namespaces != 2 {
			return errors.New(asJSON(e.clusterSplit().Status))
		}
		return nil
	})
	expect(t, "a pod outside the chart's namespaces", placeOf(&unlisted.pods()[0]), "/")
	events := e.events(metav1.NamespaceDefault, "involvedObject.kind=ClusterPodSplit")
	expect(t, "whether it has Events", len(events) > 0, true)
	e.scaleCron(0)
}

func TestPodSplitsWorkWithoutTheClusterKindOrTheRightToIt(t *testing.T) {
	slow(t)
	e := spare(t)
	e.install("--set", "userRoles.enabled=false") // or every account could read the kind
	works := func(wantFindings string) {
		e.kubectl("delete", "pods", "--namespace", testcluster.Namespace, "-l", api.ComponentLabel+"=webhook")
		e.must(e.AwaitWebhook(e.ctx()))
		a := e.app().podSplit(oneInFourOnDemand)
		a.writesExpected = true
		a.deploy("web", 4)
		a.settle("web")
		a.expectSplit(4, 3)
		var reasons []string
		for _, f := range e.run("placement", 0).Findings {
			reasons = append(reasons, f.Reason)
		}
		expect(t, "the findings", strings.Join(reasons, ","), wantFindings)
		expect(t, "the status", a.splitStatus().Summary, "on-demand 1/1, spot 3/3")
	}
	e.kubectl("delete", "crd", podsplit.ClusterResource.GroupResource().String())
	works("")
	for name, resources := range map[string][]string{
		testcluster.Webhook: {"namespaces", "clusterpodsplits"}, "evenkeel-placement": {"clusterpodsplits"},
	} {
		roles := e.Client.RbacV1().ClusterRoles()
		role, err := roles.Get(e.ctx(), name, metav1.GetOptions{})
		e.must(err)
		for _, rule := range role.Rules {
			for i, resource := range rule.Resources {
				if slices.Contains(resources, resource) {
					rule.Resources[i] = "nodes"
				}
			}
		}
		_, err = roles.Update(e.ctx(), role, metav1.UpdateOptions{})
		e.must(err)
	}
	works("NoRights")
}
