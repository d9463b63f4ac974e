package webhook

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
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

// lenient takes what the API server's own decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// decode is most of what a call costs. This library reads the text once, where encoding/json reads it twice and more slowly.
func decode[T any](text []byte, into *T) error { return json.Unmarshal(text, into, lenient) }

// A span is where a value lies in the text, which saves copying it.
type span struct{ start, end int64 }

func (s *span) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	s.end = decoder.InputOffset()
	s.start = s.end - int64(len(value))
	return err
}

// parseReview returns a request whose object is part of the body.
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
			Object      span                        `json:"object"`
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
		UID: r.UID, Operation: r.Operation, Resource: r.Resource, SubResource: r.SubResource, Namespace: r.Namespace, DryRun: r.DryRun,
		Object: runtime.RawExtension{Raw: body[r.Object.start:r.Object.end]},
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
