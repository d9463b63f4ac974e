package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	// finishWithin is how long shutdown waits for calls in flight. None lasts that long.
	finishWithin = maxTimeout
	// maxForwarded is how many calls one follower may have open: more than an API server lets through.
	maxForwarded = 2000
)

// A server is the two listeners and their life cycle.
type server struct {
	routes       http.Handler
	synced       func() error
	certificates Certificates
	callers      *callers
	// election is nil for a replica that knows of no others.
	election      *election
	metrics       *metrics
	shutdownDelay time.Duration
	log           *slog.Logger

	draining atomic.Bool
}

func (s *server) serve(ctx context.Context, admissionListener, healthListener net.Listener) error {
	admission := s.httpServer(http.HandlerFunc(s.serveAdmission))
	admission.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: s.handshake}
	admission.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: maxForwarded}
	var unused unused
	admission.ConnState = unused.track
	defer admission.Close()
	health := s.httpServer(s.healthRoutes())
	defer health.Close()

	// The election outlives the signal, so that another replica has time to take over.
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	if s.election != nil {
		go s.election.run(electing)
	}

	failed := make(chan error, 2)
	go func() { failed <- admission.ServeTLS(admissionListener, "", "") }()
	go func() { failed <- health.Serve(healthListener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving: %w", err)
	case <-ctx.Done():
	}

	s.log.Info("shutting down", "delay", s.shutdownDelay.String())
	s.draining.Store(true)
	time.Sleep(s.shutdownDelay)
	resign()
	unused.close()
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishWithin)
	defer cancel()
	if err := admission.Shutdown(finishing); err != nil {
		return fmt.Errorf("finishing calls in flight: %w", err)
	}
	return nil
}

func (s *server) handshake(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if s.election != nil && slices.Contains(hello.SupportedProtos, peerProtocol) {
		return s.election.trust.server()
	}
	// The API server speaks HTTP/1.1 to Services, so HTTP/2 would only be attack surface.
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: s.certificates.GetCertificate}
	s.callers.require(config)
	return config, nil
}

func (s *server) httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler,
		// Bodies have their own deadline. This one also ends connections dialled ahead of need.
		ReadTimeout:  maxTimeout,
		WriteTimeout: maxTimeout,
		// Longer than the API server's 90 s, so that it is never us who close under its call.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
}

func (s *server) serveAdmission(w http.ResponseWriter, r *http.Request) {
	if s.draining.Load() {
		// Pooled connections would otherwise keep coming here after the Service has moved on.
		hangUp(w, r)
	}
	s.routes.ServeHTTP(w, r)
}

// hangUp ends the connection after this call. It spares a follower's, which carries all its other calls too.
func hangUp(w http.ResponseWriter, r *http.Request) {
	if !fromPeer(r) {
		w.Header().Set("Connection", "close")
	}
}

func (s *server) healthRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", probe(func() error { return nil }))
	routes.Handle("GET /readyz", probe(s.ready))
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	return routes
}

func (s *server) ready() error {
	if s.draining.Load() {
		return errors.New("shutting down")
	}
	if err := s.able(); err != nil || s.election == nil {
		return err
	}
	return s.election.placed()
}

func (s *server) able() error { return errors.Join(s.synced(), s.certificates.Ready()) }

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}
