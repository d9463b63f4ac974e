package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// maxBody is above the API server's own limit of 3 MiB for an object.
	maxBody = 4 << 20
	// usualTimeout is for a caller that does not say how long it waits, as the API server does.
	usualTimeout = 2 * time.Second
	maxTimeout   = 10 * time.Second
	// Bodies over smallBody share bodyBudget, so that a crowd of them cannot exhaust memory.
	smallBody  = 64 << 10
	bodyBudget = 2 * maxBody
	// maxTokens is a hundred times what a usual pod has.
	maxTokens = 100_000

	jsonType = "application/json"
)

// A refusal is an HTTP error for a call that is no AdmissionReview. The API server takes it for a
// failed call, which its failure policy ignores; an answer of "not allowed" would reject the object.
type refusal struct {
	status int
	text   string
}

var tooLarge = refusal{http.StatusRequestEntityTooLarge, "the body is over the limit of 4 MiB"}

// timeoutOf is how long the caller waits for us, so that no later answer is of use.
func timeoutOf(r *http.Request) time.Duration {
	if timeout, err := time.ParseDuration(strings.TrimPrefix(r.URL.RawQuery, "timeout=")); err == nil && timeout > 0 {
		return min(timeout, maxTimeout)
	}
	return usualTimeout
}

// readBody takes a large body's bytes out of the budget until release is called, which it must be.
func readBody(w http.ResponseWriter, r *http.Request, budget *semaphore.Weighted) (body []byte, release func(), refused *refusal) {
	// Set first, since the server drains the body of a refused call too. Recorders have no deadlines.
	deadline := time.Now().Add(timeoutOf(r))
	_ = http.NewResponseController(w).SetReadDeadline(deadline)

	release = func() {}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != jsonType {
		return nil, release, &refusal{http.StatusUnsupportedMediaType, "the Content-Type must be " + jsonType}
	}
	size := r.ContentLength
	if size > maxBody {
		return nil, release, &tooLarge
	}
	if size < 0 {
		size = maxBody
	}
	// A follower has charged its own budget, and a wait here would hold up the other calls on its connection.
	if size > smallBody && !fromPeer(r) {
		ctx, cancel := context.WithDeadline(r.Context(), deadline)
		defer cancel()
		if budget.Acquire(ctx, size) != nil {
			return nil, release, &refusal{http.StatusServiceUnavailable, "too many large calls at once"}
		}
		release = func() { budget.Release(size) }
	}

	var buffer bytes.Buffer
	buffer.Grow(int(r.ContentLength) + bytes.MinRead)
	_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		refused = &tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		refused = &refusal{http.StatusRequestTimeout, fmt.Sprintf("the body did not arrive within %s", timeoutOf(r))}
	case err != nil:
		refused = &refusal{http.StatusBadRequest, "the body is not an AdmissionReview: " + err.Error()}
	}
	return buffer.Bytes(), release, refused
}

// lenient takes what the API server's own decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// decode is most of what a call costs. This library reads the text once, where encoding/json reads it twice and more slowly.
func decode[T any](text []byte, into *T) error { return json.Unmarshal(text, into, lenient) }

func parseReview(body []byte) (*admissionv1.AdmissionRequest, *refusal) {
	var review struct {
		metav1.TypeMeta
		Request *struct {
			UID         types.UID                   `json:"uid"`
			Operation   admissionv1.Operation       `json:"operation"`
			Resource    metav1.GroupVersionResource `json:"resource"`
			SubResource string                      `json:"subResource"`
			Namespace   string                      `json:"namespace"`
			DryRun      *bool                       `json:"dryRun"`
			Object      runtime.RawExtension        `json:"object"`
		} `json:"request"`
	}
	err := decode(body, &review)
	switch {
	case err != nil:
		return nil, &refusal{http.StatusBadRequest, "the body is not an AdmissionReview: " + err.Error()}
	case review.GroupVersionKind() != reviewKind:
		return nil, &refusal{http.StatusBadRequest, "the body is not an AdmissionReview of " + reviewKind.GroupVersion().String()}
	case review.Request == nil || review.Request.UID == "":
		return nil, &refusal{http.StatusBadRequest, "the AdmissionReview has no request with a uid"}
	}
	r := review.Request
	return &admissionv1.AdmissionRequest{
		UID: r.UID, Operation: r.Operation, Resource: r.Resource, SubResource: r.SubResource, Namespace: r.Namespace, DryRun: r.DryRun, Object: r.Object,
	}, nil
}

// checkTokens comes before decoding an object, since a list of empty items takes some thirty times its size in memory.
func checkTokens(object []byte) error {
	if len(object) <= maxTokens {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewReader(object), lenient)
	for range maxTokens + 1 {
		if _, err := tokens.ReadToken(); err != nil {
			return nil //nolint:nilerr // It is the end, or the decoder will say what is wrong.
		}
	}
	return fmt.Errorf("the object is over the limit of %d JSON tokens", maxTokens)
}

var reviewKind = admissionv1.SchemeGroupVersion.WithKind("AdmissionReview")

// writeAllowed is the only way to answer a review, which is how no bug of ours can reject an object.
func writeAllowed(w http.ResponseWriter, req *admissionv1.AdmissionRequest, patch []byte, warnings []string) error {
	review := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{UID: req.UID, Allowed: true, Warnings: warnings}}
	review.SetGroupVersionKind(reviewKind)
	if patch != nil {
		review.Response.Patch, review.Response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", jsonType)
	return json.MarshalWrite(w, &review, lenient)
}
