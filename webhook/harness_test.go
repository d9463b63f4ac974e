package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	certutil "k8s.io/client-go/util/cert"

	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type fixedCertificate struct {
	tls.Certificate
	roots []*x509.Certificate
}

func (*fixedCertificate) Run(context.Context)          {}
func (f *fixedCertificate) Roots() []*x509.Certificate { return f.roots }
func (*fixedCertificate) Ready() error                 { return nil }

func (f *fixedCertificate) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return &f.Certificate, nil
}

// A testServer is the real server on loopback, with a ledger that the test fills in place of watches.
type testServer struct {
	*server
	t               *testing.T
	books           *books
	pods            *feed
	address, health string
	trust           *tls.Config
	client          *http.Client
	stop            context.CancelFunc
	stopped         chan error
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCertificate() *fixedCertificate {
	certificate, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		panic(err)
	}
	return &fixedCertificate{Certificate: must(tls.X509KeyPair(certificate, key))}
}

const halfOnSpot = `{"podSelector": {}, "nodeSelector": {"matchLabels": {"capacity": "spot"}}, "enforcementMode": "Strict", "policy": {"targetSize": "50%"}}`

// startServer serves a policy that sends every second pod of namespace shop to spot.
func startServer(t *testing.T, adjust ...func(*testServer)) *testServer {
	return startReplica(t, newCertificate(), nil, adjust...)
}

func startReplica(t *testing.T, certificate *fixedCertificate, leader register, adjust ...func(*testServer)) *testServer {
	log := slog.New(slog.DiscardHandler)
	s := &testServer{
		t:       t,
		books:   &books{ledger: scheduling.NewLedger(), events: &record.FakeRecorder{}, log: log},
		trust:   &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12},
		stopped: make(chan error, 1),
	}
	s.trust.RootCAs.AddCert(certificate.Leaf)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: s.trust, MaxIdleConnsPerHost: 100}}
	s.setPolicy("split", halfOnSpot)

	admission := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	health := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	s.address, s.health = admission.Addr().String(), health.Addr().String()
	s.pods = &feed{kind: scheduling.Pods}
	s.setSynced(true)
	s.server = newServer(config.Webhook{PeerAddr: config.PeerAddress(s.address)}, s.books, feeds{s.pods}, leader, certificate, log)
	for _, change := range adjust {
		change(s)
	}

	var ctx context.Context
	ctx, s.stop = context.WithCancel(t.Context())
	go func() { s.stopped <- s.serve(ctx, admission, health) }()
	t.Cleanup(s.client.CloseIdleConnections)
	return s
}

func (s *testServer) setSynced(synced bool) {
	s.pods.started.Store(synced)
	s.pods.synced.Store(synced)
}

func (s *testServer) setPolicy(name, spec string) {
	var policy unstructured.Unstructured
	if err := policy.UnmarshalJSON([]byte(`{"kind": "PlacementPolicy", "metadata": {"namespace": "shop", "name": "` + name + `"}, "spec": ` + spec + `}`)); err != nil {
		s.t.Fatal(err)
	}
	s.books.with(func(l *scheduling.Ledger) { l.Set(scheduling.PlacementPolicyFact(&policy)) })
}

const plainPod = `{"metadata": {"generateName": "web-"}, "spec": {}}`

func reviewOf(pod string, changes ...func(*admissionv1.AdmissionRequest)) string {
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "call", Operation: admissionv1.Create, Resource: podResource, Namespace: "shop",
	}}
	review.SetGroupVersionKind(reviewKind)
	review.Request.Object.Raw = []byte(pod)
	for _, change := range changes {
		change(review.Request)
	}
	return string(must(json.Marshal(review)))
}

type reply struct {
	status int
	body   string
	closed bool
}

func (s *testServer) send(method, url, contentType string, body io.Reader) (reply, error) {
	request := must(http.NewRequestWithContext(s.t.Context(), method, url, body))
	request.Header.Set("Content-Type", contentType)
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(text), response.Close}, err
}

func (s *testServer) post(body string) (reply, error) {
	return s.send(http.MethodPost, "https://"+s.address+"/mutate-pods", "application/json", strings.NewReader(body))
}

func (s *testServer) get(path string) reply {
	return must(s.send(http.MethodGet, "http://"+s.health+path, "", nil))
}

// allowed checks what the API server checks of an answer, and that it admits.
func (s *testServer) allowed(r reply, err error) *admissionv1.AdmissionResponse {
	s.t.Helper()
	var review admissionv1.AdmissionReview
	if err == nil {
		err = json.Unmarshal([]byte(r.body), &review)
	}
	answer := review.Response
	if err != nil || r.status != http.StatusOK || review.GroupVersionKind() != reviewKind ||
		answer.UID != "call" || !answer.Allowed || (answer.Patch == nil) != (answer.PatchType == nil) {
		s.t.Errorf("not an admitting answer: %+v, %v", r, err)
		return &admissionv1.AdmissionResponse{}
	}
	return answer
}

func (s *testServer) expectMetric(line string) {
	s.t.Helper()
	if text := s.get("/metrics").body; !strings.Contains(text, "\n"+line+"\n") {
		s.t.Errorf("no %q in:\n%s", line, text)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}
