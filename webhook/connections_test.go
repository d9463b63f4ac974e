package webhook

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// callOn makes a call over a connection of the test's own, and reports whether it was answered.
func callOn(connection net.Conn, body string) bool {
	start := strings.Replace(requestStart, "pods", "pods?timeout=10s", 1)
	fmt.Fprintf(connection, "%sContent-Length: %d\r\n\r\n%s", start, len(body), body)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

// startPair is startReplicas for a test that is too busy to run beside others, whose pings it would delay.
func startPair(t *testing.T) []replica {
	api := newAPIServer(t)
	first := api.startReplica()
	eventually(t, "a leader", first.leads)
	return []replica{first, api.startReplica().awaitFollowing(first.address())}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short is how the race detector runs, under which hundreds of TLS handshakes take too long")
	}
}

func TestIdleConnectionsLockNobodyOut(t *testing.T) {
	skipIfShort(t)
	all := startPair(t)
	first, call := all[0], reviewOf(plainPod)
	idle, busy := first.dial(), first.dial()
	for i := range maxConnections + 10 {
		if first.dial(); i%100 == 0 && !callOn(busy, call) {
			t.Fatalf("a connection in use was closed after %d others", i)
		}
	}
	first.expectMetric(errorsOf("connections") + " 12")
	if callOn(idle, call) {
		t.Error("the oldest connection is still open")
	}
	if !callOn(first.dial(), call) {
		t.Error("a new connection was not served")
	}
	all[1].admitOne()
	all[1].expectMetric("evenkeel_forwarded_total 1")
	if n := first.peer.accepted.Load(); n != 1 {
		t.Errorf("the follower had to connect %d times", n)
	}
}

func TestConnectionsThatHaveClosedDoNotCount(t *testing.T) {
	skipIfShort(t)
	s := startServer(t)
	idle := s.dial()
	for range maxConnections + 10 {
		_ = s.dial().Close()
	}
	if !callOn(idle, reviewOf(plainPod)) {
		t.Error("the one open connection was closed")
	}
}

func TestIdleConnectionsDoNotLockProbesOut(t *testing.T) {
	s := startServer(t)
	s.client.CloseIdleConnections()
	var idle []net.Conn
	for range maxHealthConnections + 10 {
		connection := must(new(net.Dialer).DialContext(t.Context(), "tcp", string(s.settings.HealthAddr)))
		defer connection.Close()
		idle = append(idle, connection)
	}
	if r := s.get("/healthz"); r.status != http.StatusOK {
		t.Errorf("the probe got %+v", r)
	}
	s.expectMetric(errorsOf("connections") + " 11")
	if _, err := idle[0].Read(make([]byte, 1)); err == nil {
		t.Error("the oldest connection is still open")
	}
}

// One HTTP/2 connection carries 250 calls at once, and a ReplicaSet's batch may have 500.
func TestAFollowerForwardsALargeBatchOverAFewConnections(t *testing.T) {
	skipIfShort(t)
	all := startPair(t)
	const calls = 600
	// The leader holds these calls while it waits to see the ReplicaSet.
	call := reviewOf(`{"spec": {}, "metadata": {"ownerReferences": [
		{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true}]}}`)
	// A leader that gets no processor for a moment counts as frozen, so a busy machine may need several batches.
	var opened int
	eventually(t, "a whole batch to be forwarded", func() bool {
		forwarded, accepted := all[1].metric("evenkeel_forwarded_total"), all[0].peer.accepted.Load()
		connections := make([]net.Conn, calls)
		for i := range connections {
			connections[i] = all[1].dial()
			defer connections[i].Close()
		}
		var running sync.WaitGroup
		for _, connection := range connections {
			running.Go(func() {
				if !callOn(connection, call) {
					t.Error("a call was not answered")
				}
			})
		}
		running.Wait()
		opened = int(all[0].peer.accepted.Load() - accepted)
		return all[1].metric("evenkeel_forwarded_total") == forwarded+calls
	})
	if opened > 10 {
		t.Errorf("the follower opened %d connections", opened)
	}
}

func TestAPooledConnectionOutlastsTheAPIServersPool(t *testing.T) {
	for name, c := range map[string]struct {
		pooled bool
		// callAt is when a call begins, if one does. The server sets its deadline then.
		callAt, deadline, want time.Duration
	}{
		"with no call":          {true, 0, 32 * time.Second, idleTimeout},
		"after a call":          {true, time.Minute, 90 * time.Second, time.Minute + idleTimeout},
		"with a slow body":      {true, 20 * time.Second, maxTimeout, 20*time.Second + maxTimeout},
		"one that is not in it": {false, 0, 32 * time.Second, 32 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, other := net.Pipe()
			defer other.Close()
			start, all := time.Now(), new(server).newConnections(1)
			if all.add(conn, c.pooled); c.callAt > 0 {
				time.Sleep(c.callAt)
				all.use(conn.RemoteAddr().String())
			}
			err := conn.SetReadDeadline(time.Now().Add(c.deadline))
			if err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != c.want {
				t.Errorf("%s: %v after %s, want %s", name, err, time.Since(start), c.want)
			}
		})
	}
}
