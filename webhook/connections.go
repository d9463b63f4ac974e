package webhook

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

const (
	// maxConnections is more than the calls that an API server has in flight by default, which is 600.
	maxConnections = 1000
	// maxHealthConnections is for the kubelet and a few scrapers.
	maxHealthConnections = 100

	// idleTimeout leaves it to the API server to close a connection, which it does after 90 s. It would not retry a
	// call that crossed our close. controller-runtime allows only 32 s for a first call, and 90 s for the next.
	idleTimeout = 2 * time.Minute
	// idleAfter is longer than any call, whose own deadlines must stand.
	idleAfter = 25 * time.Second
)

// connections bounds those of one port. At the limit it closes the one that has gone longest without a new call. A
// listener that stopped accepting, as netutil.LimitListener does, would let idle connections lock the API server out.
type connections struct {
	limit  int
	report func(error)

	mu sync.Mutex
	// byAddress may hold some that have closed, since controller-runtime's server does not tell us.
	byAddress map[string]*connection
	// events counts connections and calls, and so orders them.
	events uint64
}

type connection struct {
	net.Conn
	lastEvent uint64
	used      bool
	// idle, if it is not nil, fires once no call has begun for idleAfter.
	idle *time.Timer
}

func (s *server) newConnections(limit int) *connections {
	report := func(err error) { s.metrics.report(operationConnections, err) }
	return &connections{limit: limit, report: report, byAddress: map[string]*connection{}}
}

// add keeps a pooled connection open for idleTimeout, whatever deadline the server sets.
func (c *connections) add(conn net.Conn, pooled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byAddress) >= c.limit {
		c.makeRoom()
	}
	c.events++
	added := &connection{Conn: conn, lastEvent: c.events}
	if c.byAddress[conn.RemoteAddr().String()] = added; pooled {
		added.idle = time.AfterFunc(idleAfter, func() {
			_ = conn.SetReadDeadline(time.Now().Add(idleTimeout - idleAfter)) // it may be closed
		})
	}
}

func (c *connections) makeRoom() {
	var oldest *connection
	for address, conn := range c.byAddress {
		if closed(conn.Conn) {
			delete(c.byAddress, address)
		} else if oldest == nil || conn.lastEvent < oldest.lastEvent {
			oldest = conn
		}
	}
	if len(c.byAddress) >= c.limit {
		delete(c.byAddress, oldest.RemoteAddr().String())
		_ = oldest.Close() // it may have closed just now
		c.report(fmt.Errorf("closed the connection from %s, since %d were open", oldest.RemoteAddr(), c.limit))
	}
}

func closed(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// use notes the start of a call from that remote address.
func (c *connections) use(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.byAddress[address]; conn != nil {
		c.events++
		if conn.lastEvent, conn.used = c.events, true; conn.idle != nil {
			conn.idle.Reset(idleAfter)
		}
	}
}

// exempt takes a connection out of the count, so that it is never closed.
func (c *connections) exempt(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byAddress, address)
}

// track is an http.Server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		c.add(conn, false)
	} else {
		c.use(conn.RemoteAddr().String())
	}
}

// closeUnused closes those that have carried no call yet. The API server opens such ones in a burst and pools them.
// Shutdown would leave them open for seconds, and drop any call that came.
func (c *connections) closeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.byAddress {
		if !conn.used {
			_ = conn.Close() // it may be closed already
		}
	}
}
