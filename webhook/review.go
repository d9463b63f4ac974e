package webhook

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const (
	// maxTokens is a hundred times what a usual pod has.
	maxTokens = 100_000

	jsonType = "application/json"
)

// lenient accepts what the API server's own decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// decode is most of what a call costs. This library reads the text once, and encoding/json twice.
func decode[T any](text []byte, into *T) error { return json.Unmarshal(text, into, lenient) }

// A span is where a value lies in the text, which saves copying it.
type span struct{ start, end int64 }

func (s *span) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	s.end = decoder.InputOffset()
	s.start = s.end - int64(len(value))
	return err
}

// parseReview fills in only the fields that the handlers read. The request's object is a slice of the body.
func parseReview(body []byte) (req admission.Request, err error) {
	var review struct {
		metav1.TypeMeta
		Request struct {
			UID         types.UID                   `json:"uid"`
			Operation   admissionv1.Operation       `json:"operation"`
			Resource    metav1.GroupVersionResource `json:"resource"`
			SubResource string                      `json:"subResource"`
			Namespace   string                      `json:"namespace"`
			DryRun      *bool                       `json:"dryRun"`
			Object      span                        `json:"object"`
			OldObject   span                        `json:"oldObject"`
		} `json:"request"`
	}
	switch err := decode(body, &review); {
	case err != nil:
		return req, fmt.Errorf("the body is not an AdmissionReview: %w", err)
	case review.GroupVersionKind() != reviewKind:
		return req, fmt.Errorf("the body is not an AdmissionReview of %s", reviewKind.GroupVersion())
	case review.Request.UID == "":
		return req, errors.New("the AdmissionReview has no request with a uid")
	}
	r := review.Request
	req.AdmissionRequest = admissionv1.AdmissionRequest{
		UID: r.UID, Operation: r.Operation, Resource: r.Resource, SubResource: r.SubResource, Namespace: r.Namespace,
		DryRun: r.DryRun, Object: runtime.RawExtension{Raw: body[r.Object.start:r.Object.end]},
		OldObject: runtime.RawExtension{Raw: body[r.OldObject.start:r.OldObject.end]},
	}
	return req, nil
}

func decodeMetadata(raw []byte) (*metav1.ObjectMeta, error) {
	var object struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
	}
	if err := decode(raw, &object); err != nil {
		return nil, err
	}
	if object.Metadata == nil {
		return nil, errors.New("it has no metadata")
	}
	return object.Metadata, nil
}

// checkTokens comes before decoding, since a list of empty items takes some thirty times its size in memory.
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

func writeReview(w http.ResponseWriter, uid types.UID, response admissionv1.AdmissionResponse) error {
	response.UID = uid
	review := admissionv1.AdmissionReview{Response: &response}
	review.SetGroupVersionKind(reviewKind)
	w.Header().Set("Content-Type", jsonType)
	return json.MarshalWrite(w, &review, lenient)
}
