package testcluster

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// A backend is where a connection goes. Closing cut ends it.
type backend struct {
	address string
	cut     chan struct{}
}

// startProxy forwards TCP connections until the context ends, and returns the address it listens on.
// Replies are held back by lag, in nanoseconds, unless that is nil.
func startProxy(ctx context.Context, address string, lag *atomic.Int64, pick func() (backend, error)) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(ctx, client, lag, pick)
		}
	}()
	return listener.Addr().String(), nil
}

func forward(ctx context.Context, client net.Conn, lag *atomic.Int64, pick func() (backend, error)) {
	defer client.Close()
	to, err := pick()
	if err != nil {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", to.address)
	if err != nil {
		return
	}
	defer server.Close()

	ended := make(chan struct{}, 2)
	go relay(server, client, nil, ended)
	go relay(client, server, lag, ended)
	select {
	case <-ended:
	case <-to.cut:
	case <-ctx.Done():
	}
}

// relay delays each chunk from when it came, so that the lag does not add up or slow the stream.
func relay(to, from net.Conn, lag *atomic.Int64, ended chan<- struct{}) {
	defer func() { ended <- struct{}{} }()
	if lag == nil {
		_, _ = io.Copy(to, from)
		return
	}
	type chunk struct {
		data []byte
		came time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now()}
			if err != nil {
				return
			}
		}
	}()
	for c := range chunks {
		// In steps, so that lowering the lag frees what is being held.
		for left := time.Duration(1); left > 0; {
			left = time.Until(c.came.Add(time.Duration(lag.Load())))
			time.Sleep(min(left, 10*time.Millisecond))
		}
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close() // ends the reader, and with it this loop
		}
	}
}
