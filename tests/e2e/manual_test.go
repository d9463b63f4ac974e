package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
)

func (e env) example(name string) string { return filepath.Join(e.Root, "docs", "examples", name) }

func TestEveryExampleApplies(t *testing.T) {
	e := withAntrea(t, "v1beta1", 0)
	e.install()
	e.must(e.CreateNamespace(e.ctx(), "shop", nil))
	paths, err := filepath.Glob(e.example("*"))
	e.must(err)
	expect(t, "there are examples", len(paths) > 3, true)
	for _, path := range paths {
		e.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", path)
	}
}

func TestEveryRecipeSplitsOverItsCloudsNodes(t *testing.T) {
	e := shared(t)
	const cluster = `{apiVersion: v1, kind: Node, metadata: {name: regular, labels: {%s}}}
--- {apiVersion: v1, kind: Node, metadata: {name: spot, labels: {%s}}, spec: {taints: [%s]}}
--- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 12, template: {metadata: {labels: {capacity: mixed}}}}}`
	clouds := map[string]struct{ regular, spot, taint string }{
		"aks.yaml":       {"", "kubernetes.azure.com/scalesetpriority: spot", "{key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}"},
		"eks.yaml":       {"eks.amazonaws.com/capacityType: ON_DEMAND", "eks.amazonaws.com/capacityType: SPOT", ""},
		"karpenter.yaml": {"karpenter.sh/capacity-type: on-demand", "karpenter.sh/capacity-type: spot", ""},
		"gke.yaml":       {"", `cloud.google.com/gke-spot: "true"`, `{key: cloud.google.com/gke-spot, value: "true", effect: NoSchedule}`},
	}
	recipes := regexp.MustCompile(`\(examples/(.+?)\)`).FindAllStringSubmatch(string(e.read(e.Root, "docs", "recipes.md")), -1)
	expect(t, "recipes", len(recipes), len(clouds))
	for _, recipe := range recipes {
		cloud := clouds[recipe[1]]
		nodes := e.file(fmt.Sprintf(cluster, cloud.regular, cloud.spot, cloud.taint))
		web := decoded[report.Report](e, e.evenkeel("/none", "plan", "-f", nodes, "--with", e.example(recipe[1]), "-o", "json")).Workloads[0]
		expect(t, recipe[1], fmt.Sprint(web.Groups, web.Warnings), "[{regular 5} {spot 7}] []")
	}
}

// The manual's blocks of YAML are values of the chart, or annotations of a machine pool.
func TestEveryBlockOfYAMLInTheManualWorks(t *testing.T) {
	e := shared(t)
	pages, err := filepath.Glob(filepath.Join(e.Root, "docs", "*.md"))
	e.must(err)
	var values []string
	annotations := map[string]string{}
	for _, page := range append(pages, filepath.Join(e.Root, "README.md")) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(e.read(page)), -1) {
			if key, _, _ := strings.Cut(block[1], ":"); strings.Contains(key, "/") {
				e.must(yaml.Unmarshal([]byte(block[1]), &annotations))
			} else {
				values = append(values, block[1])
			}
		}
	}
	pool := e.file(`{apiVersion: provisioning.cattle.io/v1, kind: Cluster, metadata: {name: prod, namespace: fleet-default},
  spec: {rkeConfig: {machinePools: [{name: a, quantity: 0, machineDeploymentAnnotations: ` + asJSON(annotations) + `}]}}}`)

	var changes []string
	for _, block := range values {
		chart, err := e.render(block)
		e.must(err)
		// On a Monday morning. A setting that its job refuses fails the command.
		plan := e.evenkeel("/none", "plan", "-f", e.file(chart), "-f", e.example("cluster.yaml"), "-f", pool, "--at", "2026-03-02T09:30:00+01:00", "-o", "json")
		for _, job := range decoded[report.Report](e, plan).Jobs {
			changes = append(changes, changesOf(job))
		}
	}
	expect(t, "the manual's window grows its pool", slices.Contains(changes, "grow machinepool/fleet-default/a 0>10"), true)
}
