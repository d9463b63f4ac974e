package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/net"
)

// FieldManager is the name under which the API server records our writes.
const FieldManager = "evenkeel"

var errChanged = errors.New("it changed after it was read")

// A Patch is one write: a JSON Patch whose test operations are what the decision rested on.
type Patch struct {
	Resource                     schema.GroupVersionResource
	Namespace, Name, Subresource string
	Body                         []byte
}

// Apply makes the write.
func (l Live) Apply(ctx context.Context, p Patch) error {
	request := locate(l.client.Patch(types.JSONPatchType), p.Resource, p.Namespace).Name(p.Name).Param("fieldManager", FieldManager).Body(p.Body)
	if p.Subresource != "" {
		request.SubResource(p.Subresource)
	}
	err := request.Do(ctx).Error()
	if failedTest(err) || apierrors.IsNotFound(err) {
		err = errChanged
	}
	if err != nil {
		return fmt.Errorf("patch %s %s: %w", p.Resource.GroupResource(), p.Name, err)
	}
	return nil
}

// failedTest tells a patch that did not apply from an object that is invalid, which has causes.
func failedTest(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Code != http.StatusUnprocessableEntity {
		return false
	}
	return status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0
}

// Passing reports an error that reading and planning again may well get past.
func Passing(err error) bool {
	return errors.Is(err, errChanged) || apierrors.IsConflict(err) || apierrors.IsResourceExpired(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) ||
		net.IsConnectionReset(err) || net.IsProbableEOF(err) || net.IsHTTP2ConnectionLost(err)
}
