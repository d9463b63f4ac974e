package lbip

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// An address is down when it fails this many connections in a row.
const (
	probeAttempts = 3
	probeTimeout  = 2 * time.Second
	probePause    = time.Second
)

// findDown probes all addresses at once, and returns those that are down, in order.
func findDown(ctx context.Context, addresses []scheduling.Address, port uint16) []string {
	down := make([]string, len(addresses))
	var probing sync.WaitGroup
	for i, address := range addresses {
		probing.Go(func() {
			if !answers(ctx, netip.AddrPortFrom(address.IP, port)) {
				down[i] = address.Text
			}
		})
	}
	probing.Wait()
	return slices.DeleteFunc(down, func(text string) bool { return text == "" })
}

func answers(ctx context.Context, address netip.AddrPort) bool {
	dialer := net.Dialer{Timeout: probeTimeout}
	for attempt := 1; ; attempt++ {
		connection, err := dialer.DialContext(ctx, "tcp", address.String())
		if err == nil {
			_ = connection.Close()
			return true
		}
		if attempt == probeAttempts {
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(probePause):
		}
	}
}
