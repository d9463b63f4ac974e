package testcluster

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

// InstallCRDs returns once they are served.
func (c *Cluster) InstallCRDs(ctx context.Context, text string) error {
	// Not apply, since the largest do not fit in its annotation.
	names, err := c.Kubectl(ctx, text, "create", "-f", "-", "-o", "name")
	if err != nil {
		return err
	}
	return Eventually(ctx, "the CRDs to be served", func() error {
		var kinds []string
		for name := range strings.FieldsSeq(names) {
			if crd, ok := strings.CutPrefix(name, "customresourcedefinition.apiextensions.k8s.io/"); ok {
				kinds = append(kinds, crd)
			}
		}
		_, err := c.Kubectl(ctx, "", "get", strings.Join(kinds, ","))
		return err
	})
}

// Create makes one object from its YAML, much faster than kubectl.
func (c *Cluster) Create(ctx context.Context, resource schema.GroupVersionResource, text string) error {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		return err
	}
	_, err := c.Dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, &object, metav1.CreateOptions{})
	return err
}

// Live reads as the administrator.
func (c *Cluster) Live() cluster.Live { return cluster.NewLive(c.Client.Discovery().RESTClient()) }
