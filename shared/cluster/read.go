package cluster

import (
	"context"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

// A Query selects objects to read.
type Query struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for all.
	Namespace string
	// MetadataOnly says that nothing else is needed, which makes nodes several times smaller.
	MetadataOnly bool
}

// A Reader is where a job's snapshot comes from.
type Reader interface {
	// Page returns a list in JSON. Its metadata.continue is the token for the next page, if any.
	Page(ctx context.Context, query Query, token string) ([]byte, error)
}

// Each calls visit for every object, and holds only one page at a time. T needs only the fields that visit reads.
func Each[T any](ctx context.Context, reader Reader, query Query, visit func(*T)) error {
	for token := ""; ; {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}
		text, err := reader.Page(ctx, query, token)
		if err == nil {
			err = json.Unmarshal(text, &page)
		}
		if err != nil {
			return fmt.Errorf("list %s: %w", query.Resource.GroupResource(), err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if token = page.Metadata.Continue; token == "" {
			return nil
		}
	}
}

// Live is a running cluster.
type Live struct{ client rest.Interface }

// NewLive takes any of a clientset's REST clients, since it gives whole paths.
func NewLive(client rest.Interface) Live { return Live{client} }

// Page implements Reader.
func (l Live) Page(ctx context.Context, query Query, token string) ([]byte, error) {
	accept := runtime.ContentTypeJSON
	if query.MetadataOnly {
		accept += ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	}
	request := locate(l.client.Get(), query.Resource, query.Namespace).SetHeader("Accept", accept).Param("limit", "500")
	if token != "" {
		request.Param("continue", token)
	}
	result := request.Do(ctx)
	text, _ := result.Raw()
	// Only Error has the API server's own message, which names a missing verb and resource.
	return text, result.Error()
}

func locate(request *rest.Request, resource schema.GroupVersionResource, namespace string) *rest.Request {
	prefix := "/apis"
	if resource.Group == "" {
		prefix = "/api"
	}
	return request.AbsPath(path.Join(prefix, resource.Group, resource.Version)).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}
