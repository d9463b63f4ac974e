package cluster

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestANewResourceVersionAloneIsNoChange(t *testing.T) {
	const uid = "a-123"
	for kind, reduce := range map[string]func(version, label string) (item, string, error){
		"a node": func(version, label string) (item, string, error) {
			text, err := (&corev1.Node{ObjectMeta: metav1.ObjectMeta{
				UID: uid, ResourceVersion: version, Labels: map[string]string{"a": label},
			}}).Marshal()
			if err != nil {
				t.Fatal(err)
			}
			return newStore[corev1.Node]().reduce(text)
		},
		"a custom resource": func(version, label string) (item, string, error) {
			const object = `{"metadata": {"uid": %q, "resourceVersion": %q, "labels": {"a": %q}}}`
			return newStore[unstructured.Unstructured]().reduce(fmt.Appendf(nil, object, uid, version, label))
		},
	} {
		at := func(version, label string) item {
			object, read, err := reduce(version, label)
			if err != nil || read != version {
				t.Fatalf("%s at version %s: %s, %v", kind, version, read, err)
			}
			return object
		}
		// A version may gain a digit, or be part of the object's other text.
		for _, version := range []string{"999", "1000", "123"} {
			if old := at("100", "123"); !at(version, "123").same(old) || at(version, "b").same(old) {
				t.Errorf("%s at version %s is compared wrongly", kind, version)
			}
		}
	}
}
