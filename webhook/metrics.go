package webhook

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

type metrics struct {
	registry    *prometheus.Registry
	admissions  *prometheus.CounterVec
	failOpens   *prometheus.CounterVec
	badRequests prometheus.Counter
	forwarded   prometheus.Counter
	alone       prometheus.Counter
	duration    *prometheus.HistogramVec
}

func newMetrics(b *books, feeds feeds, terms *terms, certificates Certificates) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)

	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "evenkeel_reservations",
		Help: "Admitted pods and nodes that the watches have yet to show.",
	}, func() float64 { return float64(b.reservations()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "evenkeel_leader",
		Help: "1 while this replica decides for all.",
	}, func() float64 { return oneIf(terms.current.Load().leading) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "evenkeel_watches_failing",
		Help: "Watches whose latest call to the API server failed.",
	}, func() float64 { return float64(feeds.failing()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "evenkeel_certificate_expiry_timestamp_seconds",
		Help: "When the certificate being served expires, or 0 if there is none yet.",
	}, func() float64 {
		if certificate, err := certificates.GetCertificate(nil); err == nil && certificate.Leaf != nil {
			return float64(certificate.Leaf.NotAfter.Unix())
		}
		return 0
	})

	return &metrics{
		registry: registry,
		admissions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_admissions_total",
			Help: "Admission calls decided here, by outcome.",
		}, []string{"resource", "outcome"}),
		failOpens: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_fail_open_total",
			Help: "Objects admitted without their placement, by reason.",
		}, []string{"resource", "reason"}),
		badRequests: factory.NewCounter(prometheus.CounterOpts{
			Name: "evenkeel_bad_requests_total",
			Help: "Calls refused because they were not an AdmissionReview, or too large or slow.",
		}),
		forwarded: factory.NewCounter(prometheus.CounterOpts{
			Name: "evenkeel_forwarded_total",
			Help: "Admission calls that the leader answered for this replica.",
		}),
		alone: factory.NewCounter(prometheus.CounterOpts{
			Name: "evenkeel_decided_alone_total",
			Help: "Admission calls that this replica decided because it had no leader to ask.",
		}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "evenkeel_admission_duration_seconds",
			Help:    "Time from a call's headers to its answer, waits for the watch included.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .3, .8, 1, 2},
		}, []string{"resource"}),
	}
}

// declare starts a resource's counters at zero, or a rate over them would miss the first failure.
func (m *metrics) declare(resource string) {
	m.duration.WithLabelValues(resource)
	for _, outcome := range []scheduling.Outcome{scheduling.Placed, scheduling.Unmatched, scheduling.Exempt, outcomeFailedOpen} {
		m.admissions.WithLabelValues(resource, string(outcome))
	}
	for _, reason := range []string{reasonNotReady, reasonError, reasonPanic, reasonUnplaceable} {
		m.failOpens.WithLabelValues(resource, reason)
	}
}

// declareReady is for alerts: Prometheus also scrapes a pod that the Service keeps admission calls from.
func (m *metrics) declareReady(ready func() error) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "evenkeel_ready",
		Help: "1 while /readyz passes.",
	}, func() float64 { return oneIf(ready() == nil) })
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
