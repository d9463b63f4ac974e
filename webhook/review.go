package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"os"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxBody is above the API server's own limit of 3 MiB for an object.
	maxBody = 4 << 20
	// callTimeout is how long the API server waits for us, so no later answer is of use.
	callTimeout = 2 * time.Second
	// maxPrealloc keeps a claimed Content-Length from costing memory before the bytes come.
	maxPrealloc = 64 << 10
)

// A refusal is an HTTP error for a call that is no AdmissionReview. The API server takes it for a
// failed call, which its failure policy ignores; an answer of "not allowed" would reject the object.
type refusal struct {
	status int
	text   string
}

func readReview(w http.ResponseWriter, r *http.Request) (*admissionv1.AdmissionRequest, *refusal) {
	// Set first, since the server drains the body of a refused call too. Recorders have no deadlines.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(callTimeout))

	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		return nil, &refusal{http.StatusUnsupportedMediaType, "the Content-Type must be application/json"}
	}
	tooLarge := &refusal{http.StatusRequestEntityTooLarge, "the body is over the limit of 4 MiB"}
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}

	var body bytes.Buffer
	body.Grow(int(min(r.ContentLength, maxPrealloc)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &refusal{http.StatusRequestTimeout, fmt.Sprintf("the body did not arrive within %s", callTimeout)}
	}

	var review admissionv1.AdmissionReview
	if err == nil {
		err = kubejson.Unmarshal(body.Bytes(), &review)
	}
	switch {
	case err != nil:
		return nil, &refusal{http.StatusBadRequest, "the body is not an AdmissionReview: " + err.Error()}
	case review.GroupVersionKind() != reviewKind:
		return nil, &refusal{http.StatusBadRequest, "the body is not an AdmissionReview of " + reviewKind.GroupVersion().String()}
	case review.Request == nil || review.Request.UID == "":
		return nil, &refusal{http.StatusBadRequest, "the AdmissionReview has no request with a uid"}
	}
	return review.Request, nil
}

var reviewKind = admissionv1.SchemeGroupVersion.WithKind("AdmissionReview")

// writeAllowed is the only way to answer a review, which is how no bug of ours can reject an object.
func writeAllowed(w http.ResponseWriter, req *admissionv1.AdmissionRequest, patch []byte, warnings []string) error {
	review := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{UID: req.UID, Allowed: true, Warnings: warnings}}
	review.SetGroupVersionKind(reviewKind)
	if patch != nil {
		review.Response.Patch, review.Response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(review)
}
