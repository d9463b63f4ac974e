package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// Offline reports a reader that stands for no running cluster, so that nothing else may be called either.
func Offline(reader Reader) bool {
	switch r := reader.(type) {
	case *overlay:
		return Offline(r.base)
	case *outage:
		return Offline(r.base)
	}
	_, files := reader.(*Files)
	return files
}

// Rebase returns a reader with the what-ifs of the first laid over another cluster.
func Rebase(reader, base Reader) Reader {
	switch r := reader.(type) {
	case *overlay:
		return With(Rebase(r.base, base), r.files, r.now)
	case *outage:
		return Rebase(r.base, base)
	}
	return base
}

// rewrite passes each item of a page through change, which returns nil to drop it.
func rewrite(page []byte, change func(item []byte) ([]byte, error)) (items [][]byte, next string, err error) {
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(page, &list); err != nil {
		return nil, "", err
	}
	for _, item := range list.Items {
		if item, err = change(item); err != nil {
			return nil, "", err
		} else if item != nil {
			items = append(items, item)
		}
	}
	return items, list.Metadata.Continue, nil
}

type overlay struct {
	base  Reader
	files *Files
	now   time.Time
	// replaced has the objects of the files that the base has too.
	replaced map[schema.GroupResource]map[objectKey]bool
}

// With returns the cluster as it would be with the files applied at that time.
func With(base Reader, files *Files, now time.Time) Reader {
	return &overlay{base, files, now, map[schema.GroupResource]map[objectKey]bool{}}
}

// kept is what an object keeps when a manifest is applied to it.
type kept struct {
	Metadata struct {
		UID     string      `json:"uid,omitempty"`
		Created metav1.Time `json:"creationTimestamp"`
	} `json:"metadata"`
	Status json.RawMessage `json:"status,omitempty"`
}

// leftToOthers is what manifests leave out since something else writes it: an autoscaler the
// replicas, and a job the data of its ConfigMap.
type leftToOthers struct {
	Data json.RawMessage `json:"data,omitempty"`
	Spec struct {
		Replicas json.RawMessage `json:"replicas,omitempty"`
	} `json:"spec,omitzero"`
}

func applied(manifest, existing []byte) ([]byte, error) {
	var old kept
	var left leftToOthers
	// The manifest is decoded last, so that it wins where it has a value.
	if err := cmp.Or(kubejson.Unmarshal(existing, &old), kubejson.Unmarshal(existing, &left), kubejson.Unmarshal(manifest, &left)); err != nil {
		return nil, err
	}
	return merged(merged(manifest, left), old), nil
}

func (o *overlay) Page(ctx context.Context, query Query, token string) ([]byte, error) {
	resource := query.Resource.GroupResource()
	proposed := slices.DeleteFunc(slices.Clone(o.files.list(resource, query.Namespace)), func(f fileObject) bool { return query.Name != "" && f.name != query.Name })
	if len(proposed) == 0 {
		return o.base.Page(ctx, query, token)
	}
	query.MetadataOnly = false
	page, err := o.base.Page(ctx, query, token)
	if apierrors.IsNotFound(err) { // as before our CRDs are installed
		page, err = pageOf(nil, ""), nil
	}
	if err != nil {
		return nil, err
	}
	if o.replaced[resource] == nil {
		o.replaced[resource] = map[objectKey]bool{}
	}
	items, next, err := rewrite(page, func(item []byte) ([]byte, error) {
		var h header
		err := kubejson.Unmarshal(item, &h)
		if object, found := o.files.objects[resource][h.key()]; found && err == nil {
			o.replaced[resource][h.key()] = true
			return applied(object.text, item)
		}
		return item, err
	})
	if err != nil || next != "" {
		return pageOf(items, next), err
	}
	fresh, err := selected(slices.DeleteFunc(proposed, func(f fileObject) bool { return o.replaced[resource][f.objectKey] }), query.Labels)
	for _, text := range fresh {
		var created kept
		created.Metadata.Created.Time = o.now
		items = append(items, merged(text, created))
	}
	return pageOf(items, ""), err
}

type outage struct {
	base Reader
	gone map[string]bool
	now  time.Time
}

// Without returns the cluster just after it lost the named nodes and those that the selectors match.
// Their pods wait for a node, if a controller would replace them.
func Without(ctx context.Context, base Reader, names []string, selectors []labels.Selector, now time.Time) (Reader, error) {
	gone, matched := map[string]bool{}, make([]bool, len(selectors))
	err := Each(ctx, base, Query{Resource: corev1.SchemeGroupVersion.WithResource("nodes"), MetadataOnly: true}, func(node *metav1.PartialObjectMetadata) {
		gone[node.Name] = slices.Contains(names, node.Name)
		for i, selector := range selectors {
			if selector.Matches(labels.Set(node.Labels)) {
				gone[node.Name], matched[i] = true, true
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(names, func(name string) bool { return !gone[name] }); i >= 0 {
		return nil, fmt.Errorf("there is no node %q", names[i])
	}
	if i := slices.Index(matched, false); i >= 0 {
		return nil, fmt.Errorf("no node matches %q", selectors[i])
	}
	return &outage{base, gone, now}, nil
}

func (o *outage) Page(ctx context.Context, query Query, token string) ([]byte, error) {
	page, err := o.base.Page(ctx, query, token)
	change := map[string]func([]byte) ([]byte, error){"nodes": o.node, "pods": o.pod}[query.Resource.GroupResource().String()]
	if err != nil || change == nil {
		return page, err
	}
	items, next, err := rewrite(page, change)
	if err == nil && query.Name != "" && len(items) == 0 {
		return nil, apierrors.NewNotFound(query.Resource.GroupResource(), query.Name)
	}
	return pageOf(items, next), err
}

func (o *outage) node(item []byte) ([]byte, error) {
	var h header
	if err := kubejson.Unmarshal(item, &h); err != nil || o.gone[h.Metadata.Name] {
		return nil, err
	}
	return item, nil
}

func (o *outage) pod(item []byte) ([]byte, error) {
	var pod corev1.Pod
	if err := kubejson.Unmarshal(item, &pod); err != nil || !o.gone[pod.Spec.NodeName] {
		return item, err
	}
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if owner := metav1.GetControllerOf(&pod); owner == nil || owner.Kind == "DaemonSet" || owner.Kind == "Node" || finished || pod.DeletionTimestamp != nil {
		return nil, nil
	}
	pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(o.now)},
	}}
	return json.Marshal(&pod)
}
