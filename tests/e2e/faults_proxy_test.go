package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// The writes that the runner makes for every job.
const (
	takeLease    = "take the Lease"
	renewLease   = "renew the Lease"
	releaseLease = "release the Lease"
	storeResult  = "patch configmaps"
	createEvent  = "create events"
)

// A faultPoint is a job's nth call of one kind, counted over all the runs that its work takes.
// Counting by kind keeps it in place when calls of other kinds overtake it.
type faultPoint struct {
	kind string
	n    int
}

func (p faultPoint) String() string {
	return fmt.Sprint(strings.ReplaceAll(p.kind, "/", " "), " ", p.n)
}

// reads takes in the dry run of a patch, which changes nothing either.
func (p faultPoint) reads() bool {
	verb, _, _ := strings.Cut(p.kind, " ")
	return verb == "get" || verb == "list" || verb == "try"
}

// changes reports a write that is a step of the job's plan.
func (p faultPoint) changes() bool {
	return !p.reads() && !slices.Contains([]string{takeLease, releaseLease, storeResult, createEvent}, p.kind)
}

// A passedCall is one that the API server accepted. Items is the length of a list.
type passedCall struct {
	faultPoint
	items int
}

// A heldCall has reached the proxy, and has gone no further.
type heldCall struct {
	faultPoint
	w         http.ResponseWriter
	r         *http.Request
	body      []byte
	apiServer http.Handler
}

// send makes the call whether or not the caller still waits. The caller does not get the answer.
func (c heldCall) send(e env) *httptest.ResponseRecorder {
	r := c.r.Clone(e.ctx())
	r.Body = io.NopCloser(bytes.NewReader(c.body))
	r.Header.Del("Accept-Encoding")
	return record(c.apiServer, r)
}

// A faultProxy takes one job's calls one at a time, and hands the chosen one to a fault.
type faultProxy struct {
	env
	job   string
	stage jobStage
	// fault is nil for the undisturbed runs.
	fault *jobFault
	at    faultPoint

	mu     sync.Mutex
	counts map[string]int
	passed []passedCall
	fired  bool
	// instead handles the calls that follow the fault, and afterRun is called when that run has ended.
	// Either may be nil.
	instead  func(heldCall)
	afterRun func()
}

func (p *faultProxy) intercept(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	if !p.isOfTheJob(r) {
		apiServer.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil { // the caller is gone
		return
	}
	call := heldCall{faultPoint{kind: kindOfCall(r, body)}, w, r, body, apiServer}
	// Renewals come with time, and must get past a call that is being held.
	if call.kind == renewLease || call.kind == "get leases" {
		replay(w, call.send(p.env))
		return
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Context().Err() != nil {
		return
	}
	if p.stage.beforeCall != nil {
		p.report(p.stage.beforeCall(p.env, call.kind))
	}
	p.counts[call.kind]++
	switch call.n = p.counts[call.kind]; {
	case p.instead != nil:
		p.instead(call)
	case p.fault != nil && call.faultPoint == p.at:
		p.fired = true
		p.fault.inject(p, call)
	default:
		p.pass(call)
	}
}

func (p *faultProxy) isOfTheJob(r *http.Request) bool {
	return sentAs(r, "evenkeel-"+p.job) || hasRancherToken(r)
}

func (p *faultProxy) pass(call heldCall) {
	answer := call.send(p.env)
	if answer.Code < http.StatusMultipleChoices {
		var list metav1.PartialObjectMetadataList
		if strings.HasPrefix(call.kind, "list ") {
			p.report(decodeList(answer.Body.Bytes(), &list))
		}
		p.passed = append(p.passed, passedCall{call.faultPoint, len(list.Items)})
	} else {
		// So that a call which the cluster refused by chance does not shift the others.
		p.counts[call.kind]--
	}
	replay(call.w, answer)
}

// decodeList takes a list of any kind, since in protobuf too they all have their items and metadata in the same fields.
func decodeList(text []byte, list *metav1.PartialObjectMetadataList) error {
	wrapped, isProtobuf := bytes.CutPrefix(text, []byte("k8s\x00"))
	if !isProtobuf {
		return json.Unmarshal(text, list)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(wrapped); err != nil {
		return err
	}
	return list.Unmarshal(envelope.Raw)
}

// report fails the test on an error. Unlike must, it may be called from any goroutine.
func (p *faultProxy) report(err error) {
	if err != nil {
		p.t.Error(err)
	}
}

// endRun reports whether the fault has fired, in this run or before.
func (p *faultProxy) endRun() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.afterRun != nil {
		p.afterRun()
	}
	p.instead, p.afterRun = nil, nil
	return p.fired
}

func (p *faultProxy) passedSoFar() []passedCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.passed)
}

// sentAs tells a job's calls from the webhook's, by the ServiceAccount in their token.
func sentAs(r *http.Request, account string) bool {
	_, rest, _ := strings.Cut(r.Header.Get("Authorization"), ".")
	encoded, _, _ := strings.Cut(rest, ".")
	claims, err := base64.RawURLEncoding.DecodeString(encoded)
	return err == nil && bytes.Contains(claims, []byte(":"+account+`"`))
}

// kindOfCall reads like "patch deployments/scale".
func kindOfCall(r *http.Request, body []byte) string {
	// With a group for the core too, the resource or its namespace comes after three parts.
	parts := strings.Split(strings.Replace(r.URL.Path, "/api/", "/apis/core/", 1), "/")
	if len(parts) <= 4 {
		return "get versions"
	}
	if parts = parts[4:]; parts[0] == "namespaces" && len(parts) > 2 {
		parts = parts[2:]
	}
	resource := parts[0]
	if len(parts) > 2 {
		resource += "/" + parts[2]
	}
	switch {
	case r.Method == http.MethodPut && resource == "leases":
		return kindOfLeaseUpdate(body)
	case triesAPatch(r):
		return "try " + resource
	case r.Method == http.MethodPost:
		return "create " + resource
	case r.Method == http.MethodGet && r.URL.Query().Has("labelSelector"):
		return "list labelled " + resource
	case r.Method == http.MethodGet && len(parts) == 1:
		return "list " + resource
	}
	return strings.ToLower(r.Method) + " " + resource
}

func triesAPatch(r *http.Request) bool {
	return r.Method == http.MethodPatch && r.URL.Query().Has("dryRun")
}

func kindOfLeaseUpdate(body []byte) string {
	var lease coordinationv1.Lease
	switch _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &lease); {
	case err != nil:
		return err.Error()
	case lease.Spec.HolderIdentity == nil:
		return releaseLease
	case lease.Spec.RenewTime.Equal(lease.Spec.AcquireTime):
		return takeLease
	}
	return renewLease
}
