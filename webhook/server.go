package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
	"github.com/evenkeel-k8s/evenkeel/webhook/internal/leader"
)

var errShutdown = errors.New("shutting down")

// A server is what the routes of the admission port share.
type server struct {
	handlers     *Handlers
	policies     *policyLinter
	election     *leader.Election
	certificates Certificates
	callers      *callers
	bodyBudget   *semaphore.Weighted
	metrics      *serverMetrics
	connections  *connections

	draining atomic.Bool
}

func (s *server) newWebhookServer(host string, port int) crwebhook.Server {
	ourTLS := func(c *tls.Config) {
		c.GetCertificate, c.GetConfigForClient = s.certificates.GetCertificate, s.handshake
	}
	routes := crwebhook.NewServer(crwebhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){ourTLS}})
	routes.Register("POST /mutate-pods", s.graceful(s.dispatcher(podResource.Resource, s.handlers.Pods)))
	routes.Register("POST /mutate-nodes", s.graceful(s.dispatcher(nodeResource.Resource, s.handlers.Nodes)))
	routes.Register("POST /mutate-namespaces",
		s.graceful(s.dispatcher(namespaceResource.Resource, s.handlers.Namespaces)))
	routes.Register("POST /lint-policies", s.graceful(s.answerHere(s.policies.handler(scheduling.EvictionsAllowed))))
	routes.Register("POST /lint-policies-without-evictions",
		s.graceful(s.answerHere(s.policies.handler(scheduling.EvictionsRefused))))
	routes.Register("GET "+leader.StatusRoute, s.graceful(peersOnly(s.election.ServeStatus)))
	routes.Register("POST "+leader.SuccessorRoute, s.graceful(peersOnly(s.election.ServeSuccessor)))
	return routes
}

// handshake is the first that we see of a connection, since controller-runtime keeps its listener to itself.
func (s *server) handshake(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	peer := leader.IsPeerHello(hello)
	if s.connections.add(hello.Conn, !peer); peer {
		return leader.PeerTLSConfig(s.certificates)
	}
	// The API server speaks HTTP/1.1 to Services, so HTTP/2 would only be attack surface.
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: s.certificates.GetCertificate,
	}
	if err := s.callers.require(config); err != nil {
		s.metrics.report(operationClientCA, err)
	}
	return config, nil
}

// graceful lets a call finish at shutdown, when controller-runtime cancels the context of every call in flight.
func (s *server) graceful(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if leader.FromPeer(r) {
			s.connections.exempt(r.RemoteAddr) // only now is it known to be a replica's
		} else {
			s.connections.use(r.RemoteAddr)
		}
		if s.draining.Load() {
			// Pooled connections would otherwise keep coming here after the Service has moved on.
			closeAfterCall(w, r)
		}
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		defer context.AfterFunc(r.Context(), func() {
			if !errors.Is(context.Cause(r.Context()), errShutdown) {
				cancel()
			}
		})()
		next.ServeHTTP(w, r.WithContext(ctx))
	}
}

// closeAfterCall spares a follower's connection, which carries all its other calls too.
func closeAfterCall(w http.ResponseWriter, r *http.Request) {
	if !leader.FromPeer(r) {
		w.Header().Set("Connection", "close")
	}
}

func peersOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if leader.FromPeer(r) {
			next(w, r)
		} else {
			http.NotFound(w, r)
		}
	}
}
