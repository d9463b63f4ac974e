package webhook

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A leader is gone after missedBeats. They are counted on the follower's own ticks, so that
	// one that was itself held up blames nobody.
	beatEvery   = 50 * time.Millisecond
	missedBeats = 8
	// handoverPatience is how long a successor waits for the reservations. It is below changePatience.
	handoverPatience = 200 * time.Millisecond
	// usurpEvery keeps replicas that cannot reach each other from fighting over the Lease.
	usurpEvery = 10 * time.Second
	retryAfter = 500 * time.Millisecond
)

var (
	errSilent = errors.New("it has gone silent")
	errLeft   = errors.New("it has left")
)

// An election keeps this replica leading, or following the one that does.
type election struct {
	*terms
	self     string
	register register
	trust    *peerTrust
	books    *books
	feeds    feeds
	// ready says why this replica could not decide well yet.
	ready   func() error
	leaving func() bool
	log     *slog.Logger

	// joined is the first term after the replica became able to decide.
	joined   atomic.Pointer[term]
	usurped  time.Time
	logLimit rate.Sometimes
}

func (e *election) run(ctx context.Context) {
	// In the end a leader's followers get their handover, and its last calls are decided alone.
	defer e.unsettle()
	for e.ready() != nil {
		if !pause(ctx, nil, beatEvery) {
			return
		}
	}
	e.joined.Store(e.begin(term{}))
	for ctx.Err() == nil {
		switch held := e.register.view(); {
		case held == nil:
			pause(ctx, nil, beatEvery)
		case held.address == e.self:
			e.lead(ctx, held)
		case held.address == "":
			e.usurp(ctx, held, errors.New("there is none"))
		default:
			e.follow(ctx, held)
		}
		e.unsettle()
	}
}

// placed fails until a replica that has just started knows where calls go, or has given up on that.
func (e *election) placed() error {
	joined := e.joined.Load()
	if joined == nil || (joined == e.current.Load() && time.Since(joined.began) < changePatience) {
		return errors.New("looking for the leader")
	}
	return nil
}

// unfit reports that another replica should lead, if there is one.
func (e *election) unfit() bool { return e.leaving() || e.feeds.behind() }

func (e *election) lead(ctx context.Context, held *holding) {
	e.log.Info("leading")
	e.begin(term{leading: true})
	select {
	case <-held.ended:
	case <-ctx.Done():
	}
}

func (e *election) follow(ctx context.Context, held *holding) {
	leader, err := dialLeader(ctx, held, e.trust)
	if err != nil {
		e.usurp(ctx, held, err)
		return
	}
	defer leader.close()
	e.log.Info("following", "leader", held.address)
	e.begin(term{leader: leader})

	handover, err := e.listen(ctx, held, leader)
	e.unsettle()
	if errors.Is(err, errSilent) {
		leader.abandonCalls()
	}
	if err != nil {
		e.usurp(ctx, held, err)
	}
	// Its own watch of the Lease may be late, or be why it yielded.
	if e.register.view().address == e.self && handover == nil {
		go leader.depose(ctx, e.self)
	}

	// Even a silent leader may only have been slow, and then sends its reservations once it sees the Lease.
	waiting, cancel := context.WithTimeout(ctx, handoverPatience)
	defer cancel()
	if handover == nil {
		handover = leader.awaitHandover(waiting)
	}
	if handover == nil {
		leader.abandonCalls()
		return
	}
	handover.apply(waiting, e.books, e.feeds)
}

// listen returns when the leader's time is up, with an error if the Lease has yet to say so.
func (e *election) listen(ctx context.Context, held *holding, leader *link) (*handover, error) {
	ticks := time.NewTicker(beatEvery)
	defer ticks.Stop()
	relieve := rate.Sometimes{Interval: retryAfter}
	for missed := 0; missed < missedBeats; {
		select {
		case <-ctx.Done():
			return nil, nil
		case <-held.ended:
			return nil, nil
		case <-ticks.C:
			missed++
		case b, open := <-leader.beats:
			if !open || b.Handover != nil {
				return b.Handover, errLeft
			}
			missed = 0
			if b.Yield && !e.unfit() {
				relieve.Do(func() { go e.claim(ctx, held) })
			}
		}
	}
	return nil, errSilent
}

// usurp tries for the place of a leader that cannot be reached, and pauses if that changes nothing.
func (e *election) usurp(ctx context.Context, held *holding, cause error) {
	if ctx.Err() != nil || e.register.view() != held {
		return
	}
	if !e.leaving() && time.Since(e.usurped) >= usurpEvery && e.claim(ctx, held) {
		if held.address != "" {
			e.usurped = time.Now()
			e.log.Info("taking over from the leader", "leader", held.address, "cause", cause)
		}
		return
	}
	e.register.doubt()
	if pause(ctx, held.ended, retryAfter) && e.register.view() == held {
		e.logLimit.Do(func() { e.log.Warn("deciding alone, without the leader", "leader", held.address, "cause", cause) })
	}
}

func (e *election) claim(ctx context.Context, held *holding) (won bool) {
	if err := e.register.claim(ctx, held, e.self); err != nil && ctx.Err() == nil {
		e.logLimit.Do(func() { e.log.Error("cannot take the lead", "error", err) })
	}
	return e.register.view().address == e.self
}
