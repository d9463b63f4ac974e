package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
)

const (
	// peerProtocol is offered by a replica that calls another. It is never chosen: it only asks
	// for the peers' kind of handshake, which ends in HTTP/2.
	peerProtocol = "evenkeel-peer"
	http2        = "h2"
)

// fromPeer holds because HTTP/2 is agreed with verified replicas alone.
func fromPeer(r *http.Request) bool { return r.TLS != nil && r.TLS.NegotiatedProtocol == http2 }

// peerTrust has replicas know each other, both ways, by their serving certificates: the same as
// one's own, or one for the same name from a CA that we trust.
type peerTrust struct{ certificates Certificates }

func (p *peerTrust) identity() (*tls.Certificate, x509.VerifyOptions, error) {
	own, err := p.certificates.GetCertificate(nil)
	if err != nil {
		return nil, x509.VerifyOptions{}, err
	}
	want := x509.VerifyOptions{Roots: x509.NewCertPool()}
	want.Roots.AddCert(own.Leaf)
	for _, ca := range p.certificates.Roots() {
		want.Roots.AddCert(ca)
	}
	switch {
	case len(own.Leaf.DNSNames) > 0:
		want.DNSName = own.Leaf.DNSNames[0]
	case len(own.Leaf.IPAddresses) > 0:
		want.DNSName = own.Leaf.IPAddresses[0].String()
	default:
		return nil, want, errors.New("the serving certificate names no host")
	}
	return own, want, nil
}

func (p *peerTrust) client() (*tls.Config, error) {
	own, want, err := p.identity()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{http2, peerProtocol},
		Certificates: []tls.Certificate{*own},
		RootCAs:      want.Roots,
		ServerName:   want.DNSName,
	}, nil
}

func (p *peerTrust) server() (*tls.Config, error) {
	own, want, err := p.identity()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{http2},
		Certificates:           []tls.Certificate{*own},
		SessionTicketsDisabled: true,
		// The standard check would ask for a client's certificate, and would not look at the name.
		ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			want.Intermediates = x509.NewCertPool()
			for _, c := range state.PeerCertificates[1:] {
				want.Intermediates.AddCert(c)
			}
			if _, err := state.PeerCertificates[0].Verify(want); err != nil {
				return fmt.Errorf("the caller is not a replica: %w", err)
			}
			return nil
		},
	}, nil
}
