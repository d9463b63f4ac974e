package webhook

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
	"github.com/evenkeel-k8s/evenkeel/webhook/internal/leader"
	"github.com/evenkeel-k8s/evenkeel/webhook/internal/watch"
)

// The operations whose errors are reported, besides those of package leader.
const (
	operationClientCA    = "client_ca"
	operationConnections = "connections"
	operationRespond     = "respond"
	operationJobResult   = "job_result"
)

type handlerMetrics struct {
	admissions, failOpens *prometheus.CounterVec
	weakened              prometheus.Counter
}

func newHandlerMetrics(registry prometheus.Registerer, ledger *watch.Ledger) handlerMetrics {
	f := factory{promauto.With(registry)}
	f.gauge("reservations", "Admitted pods and nodes that the watches have yet to show.", func() (n float64) {
		ledger.With(func(l *scheduling.Ledger) { n = float64(l.Reservations()) })
		return n
	})
	f.gauge("watches_failing", "Watches whose latest call to the API server failed.",
		func() float64 { return float64(ledger.FailingWatches()) })
	m := handlerMetrics{
		f.counter("admissions_total", "Admission calls decided here, by outcome.", "resource", "outcome"),
		f.counter("fail_open_total", "Objects admitted without their placement, by reason.", "resource", "reason"),
		f.counter("affinity_weakened_total",
			"Pods that got preferred node affinity although their policy asks for required.").WithLabelValues(),
	}
	// Every counter starts at zero, or a rate over it would miss the first failure.
	outcomes := []scheduling.Outcome{scheduling.Placed, scheduling.Unmatched, scheduling.Exempt, outcomeFailedOpen}
	for _, resource := range []string{podResource.Resource, nodeResource.Resource, namespaceResource.Resource} {
		for _, outcome := range outcomes {
			m.admissions.WithLabelValues(resource, string(outcome))
		}
		for _, reason := range []string{reasonNotReady, reasonError, reasonPanic, reasonUnplaceable} {
			m.failOpens.WithLabelValues(resource, reason)
		}
	}
	return m
}

type serverMetrics struct {
	badRequests, forwarded, alone prometheus.Counter
	duration                      *prometheus.HistogramVec
	// report counts every error of an operation, and logs the first few and then one a minute.
	report func(operation string, err error)
}

func newServerMetrics(registry prometheus.Registerer, s *server, log *slog.Logger) *serverMetrics {
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	f := factory{promauto.With(registry)}
	f.gauge("ready", "1 while /readyz passes.", func() float64 { return oneIf[s.ready() == nil] })
	f.gauge("leader", "1 while this replica decides for all.", func() float64 { return oneIf[s.election.Leading()] })
	f.gauge("certificate_expiry_timestamp_seconds",
		"When the certificate being served expires, or 0 if there is none yet.", func() float64 {
			if certificate, err := s.certificates.GetCertificate(nil); err == nil && certificate.Leaf != nil {
				return float64(certificate.Leaf.NotAfter.Unix())
			}
			return 0
		})
	if source, ok := s.certificates.(interface{ ErrorCount() uint64 }); ok {
		f.NewCounterFunc(prometheus.CounterOpts{
			Name: "evenkeel_certificate_errors_total", Help: "Failed attempts to read, renew or publish certificates.",
		}, func() float64 { return float64(source.ErrorCount()) })
	}

	failures := f.counter("errors_total", "Errors that the webhook carried on after, by operation.", "operation")
	logLimits := map[string]*rate.Sometimes{}
	for _, operation := range []string{
		leader.OperationLease, leader.OperationFollow, leader.OperationForward,
		operationClientCA, operationConnections, operationRespond, operationJobResult,
	} {
		failures.WithLabelValues(operation)
		logLimits[operation] = &rate.Sometimes{First: 3, Interval: time.Minute}
	}
	duration := f.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "evenkeel_admission_duration_seconds",
		Help:    "Time from a call's headers to its answer, waits for the watch included.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .3, .8, 1, 2},
	}, []string{"resource"})
	duration.WithLabelValues(podResource.Resource)
	duration.WithLabelValues(nodeResource.Resource)
	return &serverMetrics{
		badRequests: f.counter("bad_requests_total",
			"Calls refused because they were not an AdmissionReview, or too large or slow.").WithLabelValues(),
		forwarded: f.counter("forwarded_total",
			"Admission calls that the leader answered for this replica.").WithLabelValues(),
		alone: f.counter("decided_alone_total",
			"Admission calls that this replica decided because it had no leader to ask.").WithLabelValues(),
		duration: duration,
		report: func(operation string, err error) {
			failures.WithLabelValues(operation).Inc()
			logLimits[operation].Do(func() { log.Warn("an operation failed", "operation", operation, "error", err) })
		},
	}
}

var oneIf = map[bool]float64{true: 1}

// A factory registers metrics whose names start with evenkeel_.
type factory struct{ promauto.Factory }

func (f factory) gauge(name, help string, value func() float64) {
	f.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "evenkeel", Name: name, Help: help}, value)
}

func (f factory) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return f.NewCounterVec(prometheus.CounterOpts{Namespace: "evenkeel", Name: name, Help: help}, labels)
}
