package webhook

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

const (
	expireEvery = 100 * time.Millisecond
	// catchUp is how long a watch that has come back has to show what it missed.
	catchUp = 5 * time.Second
	// askAgainEvery paces a request that waits for the watch. Waking it on each event instead
	// would make every event in the cluster cost one decision for each waiter.
	askAgainEvery = 5 * time.Millisecond
)

// books is the ledger, shared between the watches and the handlers and given a clock.
type books struct {
	mu     sync.Mutex
	ledger *scheduling.Ledger

	events record.EventRecorder
	log    *slog.Logger
}

// with runs one operation on the ledger, then passes on the notices that it raised.
func (b *books) with(operation func(*scheduling.Ledger)) {
	notices := func() []scheduling.Notice {
		b.mu.Lock()
		defer b.mu.Unlock()
		operation(b.ledger)
		return b.ledger.TakeNotices()
	}()
	for _, n := range notices {
		b.log.Warn(n.Message, "reason", n.Reason, "kind", n.Object.Kind, "namespace", n.Object.Namespace, "name", n.Object.Name)
		b.events.Event(&n.Object, corev1.EventTypeWarning, n.Reason, n.Message)
	}
}

// admit is the one path to a decision. It asks again for as long as the ledger is behind.
func (b *books) admit(ctx context.Context, t turn, ask func(l *scheduling.Ledger, now time.Time) scheduling.Answer) (answer scheduling.Answer, err error) {
	for {
		b.with(func(l *scheduling.Ledger) {
			// A caller that has left would only leave a reservation behind.
			if err = cmp.Or(t.check(), ctx.Err()); err == nil {
				answer = ask(l, time.Now())
			}
		})
		if err != nil || answer.Outcome != scheduling.Wait {
			return answer, err
		}
		if !pause(ctx, nil, askAgainEvery) {
			return scheduling.Answer{}, ctx.Err()
		}
	}
}

func (b *books) reservations() (n int) {
	b.with(func(l *scheduling.Ledger) { n = l.Reservations() })
	return n
}

func (b *books) expireUntil(ctx context.Context, blind func() bool) {
	var resume time.Time
	wait.UntilWithContext(ctx, func(context.Context) {
		if blind() {
			resume = time.Now().Add(catchUp)
		}
		if time.Now().After(resume) {
			b.with(func(l *scheduling.Ledger) { l.Expire(time.Now()) })
		}
	}, expireEvery)
}
