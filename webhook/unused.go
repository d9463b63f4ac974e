package webhook

import (
	"net"
	"net/http"
	"sync"
)

// unused tracks the connections that have carried no call yet. The API server dials such ones in
// a burst and pools them. Shutdown would leave them open for seconds, and drop any call that came.
type unused struct{ connections sync.Map }

func (u *unused) track(connection net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		u.connections.Store(connection, nil)
	case http.StateActive, http.StateClosed, http.StateHijacked:
		u.connections.Delete(connection)
	case http.StateIdle:
	}
}

func (u *unused) close() {
	for key := range u.connections.Range {
		if connection, ok := key.(net.Conn); ok {
			_ = connection.Close()
		}
	}
}
