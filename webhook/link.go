package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	dialTimeout = time.Second
	// waitedHeader says how long the follower has had the call, so that waits do not add up.
	waitedHeader = "Evenkeel-Waited"
)

// A link is a follower's one connection to the leader. Beats and calls share it, and so its fate.
type link struct {
	connection *http.ClientConn
	base       string
	// beats is closed when the stream ends.
	beats chan beat
	// calls and stream end the two kinds of request.
	calls, stream           context.Context //nolint:containedctx // They last as long as the link.
	abandonCalls, endStream context.CancelFunc
}

// dialLeader returns once the replica has said that it leads.
func dialLeader(ctx context.Context, held *holding, trust *peerTrust) (*link, error) {
	l := &link{base: "https://" + held.address, beats: make(chan beat)}
	l.calls, l.abandonCalls = context.WithCancel(context.WithoutCancel(ctx))
	l.stream, l.endStream = context.WithCancel(ctx)

	// The stream outlives the dial, so its context cannot carry the deadline.
	dialling, dialled := context.WithCancel(ctx)
	gaveUp := make(chan bool)
	go func() {
		late := pause(dialling, held.ended, dialTimeout)
		if late {
			l.endStream()
		}
		gaveUp <- late
	}()
	body, err := l.open(held.address, trust)
	dialled()
	if <-gaveUp {
		err = fmt.Errorf("no answer within %s", dialTimeout)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	go l.readBeats(body)
	return l, nil
}

func (l *link) open(address string, trust *peerTrust) (io.ReadCloser, error) {
	config, err := trust.client()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP2(true)
	if l.connection, err = transport.NewClientConn(l.stream, "https", address); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(l.stream, http.MethodGet, l.base+beatsRoute, nil)
	if err != nil {
		return nil, err
	}
	response, err := l.connection.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("it answers %s", response.Status), response.Body.Close())
	}
	return response.Body, nil
}

func (l *link) readBeats(body io.ReadCloser) {
	defer close(l.beats)
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var b beat
		if lines.Decode(&b) != nil {
			return
		}
		select {
		case l.beats <- b:
		case <-l.stream.Done():
			return
		}
	}
}

// awaitHandover returns nil if none comes.
func (l *link) awaitHandover(ctx context.Context) *handover {
	for {
		select {
		case b, open := <-l.beats:
			if !open || b.Handover != nil {
				return b.Handover
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// depose tells the leader who has its place. If that fails, it learns from the Lease.
func (l *link) depose(ctx context.Context, successor string) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.base+successorRoute, nil)
	if err != nil {
		return
	}
	request.Header.Set(successorHeader, successor)
	if response, err := l.connection.RoundTrip(request); err == nil {
		_ = response.Body.Close()
	}
}

// close lets the calls on their way finish.
func (l *link) close() {
	l.endStream()
	time.AfterFunc(maxTimeout, func() {
		l.abandonCalls()
		if l.connection != nil {
			_ = l.connection.Close()
		}
	})
}

// forwardUntil is for a leader that beats but does not answer. It leaves time to decide alone.
func forwardUntil(r *http.Request, arrived time.Time) time.Time {
	return arrived.Add(timeoutOf(r) * 7 / 8)
}

// forward has the leader answer a call. On an error, nothing has been written.
func (l *link) forward(w http.ResponseWriter, r *http.Request, body []byte, arrived time.Time) error {
	ctx, cancel := context.WithDeadline(r.Context(), forwardUntil(r, arrived))
	defer cancel()
	defer context.AfterFunc(l.calls, cancel)()

	// The transport may still be reading when a call is given up, and the body is then reused.
	body = bytes.Clone(body)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.base+r.URL.RequestURI(), bytes.NewReader(body)) //nolint:gosec // The connection fixes the host.
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", jsonType)
	request.Header.Set(waitedHeader, time.Since(arrived).String())
	response, err := l.connection.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusBadRequest {
		return fmt.Errorf("the leader answers %s", response.Status)
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(answer)
	return nil
}
