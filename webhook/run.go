package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// Certificates supplies the serving certificate and keeps it fresh.
type Certificates interface {
	// Run works until the context ends.
	Run(ctx context.Context)
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Roots returns the CAs from which other replicas may have their certificates.
	Roots() []*x509.Certificate
	// Ready says why the API server cannot be expected to trust us yet.
	Ready() error
}

// Run serves admission calls until the context ends, and then finishes those in flight.
func Run(ctx context.Context, settings config.Webhook, cluster *rest.Config, certificates Certificates, log *slog.Logger) error {
	clients, err := newClients(cluster)
	if err != nil {
		return err
	}
	var network net.ListenConfig
	admission, err := network.Listen(ctx, "tcp", string(settings.Addr))
	if err != nil {
		return fmt.Errorf("the webhook address: %w", err)
	}
	defer admission.Close()
	health, err := network.Listen(ctx, "tcp", string(settings.HealthAddr))
	if err != nil {
		return fmt.Errorf("the health address: %w", err)
	}
	defer health.Close()

	// The watches outlive the signal, so that calls during shutdown are decided as well as any.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	broadcaster := record.NewBroadcaster(record.WithContext(background))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: clients.typed.CoreV1().Events("")})
	books := &books{
		ledger: scheduling.NewLedger(),
		events: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "evenkeel"}),
		log:    log,
	}
	feeds := newFeeds(clients, settings, books)
	for _, f := range feeds {
		// Not waited for: a reflector may sleep out its back-off, and has nothing to finish.
		go f.run(background)
	}
	results := newResultWatches()
	for _, w := range results {
		go w.run(background, clients.typed.CoreV1().ConfigMaps(string(settings.Namespace)))
	}
	running.Go(func() { books.expireUntil(background, feeds.blind) })
	running.Go(func() { certificates.Run(background) })

	var leader register
	if settings.PeerAddr != "" {
		lease := &lease{
			client: clients.typed.CoordinationV1(), namespace: string(settings.Namespace), name: string(settings.Service),
			log: log, stale: make(chan struct{}, 1),
		}
		running.Go(func() { lease.run(background) })
		leader = lease
	}

	server := newServer(settings, books, feeds, leader, certificates, log)
	if err := server.callers.load(); err != nil {
		return err
	}
	log.Info("listening", "webhook", admission.Addr().String(), "health", health.Addr().String())
	server.metrics.registry.MustRegister(jobCollector(results))
	return server.serve(ctx, admission, health)
}

// newServer takes no register for a replica that knows of no others.
func newServer(settings config.Webhook, books *books, feeds feeds, leader register, certificates Certificates, log *slog.Logger) *server {
	terms := &terms{}
	terms.begin(term{leading: leader == nil})
	metrics := newMetrics(books, feeds, terms, certificates)
	budget := semaphore.NewWeighted(bodyBudget)
	routes := http.NewServeMux()
	for resource, decide := range map[metav1.GroupVersionResource]decider{
		podResource:  podHandler{books, settings.ReplaceAzureScheduler}.decide,
		nodeResource: nodeHandler{books, settings.Balancer(), settings.CapacityRules}.decide,
	} {
		metrics.declare(resource.Resource)
		routes.Handle("POST /mutate-"+resource.Resource, &dispatcher{terms: terms, budget: budget, guard: &guard{
			resource: resource,
			ready:    feeds.current,
			decide:   decide,
			metrics:  metrics,
			log:      log,
			logLimit: rate.Sometimes{First: 10, Interval: time.Second},
		}})
	}
	s := &server{
		routes:        routes,
		synced:        feeds.started,
		certificates:  certificates,
		callers:       &callers{caFile: settings.ClientCAFile, names: settings.ClientNames},
		metrics:       metrics,
		shutdownDelay: settings.ShutdownDelay,
		log:           log,
	}
	if leader != nil {
		s.election = &election{
			terms: terms, self: string(settings.PeerAddr), register: leader, trust: &peerTrust{certificates},
			books: books, feeds: feeds, ready: s.able, leaving: s.draining.Load,
			log: log, logLimit: rate.Sometimes{First: 3, Interval: time.Minute},
		}
		routes.HandleFunc("GET "+beatsRoute, s.election.serveBeats)
		routes.HandleFunc("POST "+successorRoute, s.election.serveSuccessor)
	}
	metrics.declareReady(s.ready)
	return s
}
