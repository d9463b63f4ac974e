package webhook

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

const leaseTimeout = 2 * time.Second

// A register holds the leader's address.
type register interface {
	// view is nil until the register has been read.
	view() *holding
	// claim puts an address in place of the holder, unless that has changed. Either way the view is then current.
	claim(ctx context.Context, from *holding, address string) error
	// cede takes another replica's word that it has claimed the place of that holder.
	cede(from *holding, address string)
	// doubt asks for the register to be read again.
	doubt()
}

// A holding is one holder's time in the register.
type holding struct {
	address string
	ended   chan struct{}
}

type holdings struct {
	changing sync.Mutex
	current  atomic.Pointer[holding]
}

func (h *holdings) view() *holding { return h.current.Load() }

func (h *holdings) cede(from *holding, address string) {
	h.changing.Lock()
	defer h.changing.Unlock()
	if h.view() == from {
		h.replace(address)
	}
}

func (h *holdings) set(address string) {
	h.changing.Lock()
	defer h.changing.Unlock()
	h.replace(address)
}

func (h *holdings) replace(address string) {
	old := h.current.Load()
	if old != nil && old.address == address {
		return
	}
	h.current.Store(&holding{address, make(chan struct{})})
	if old != nil {
		close(old.ended)
	}
}

// A lease is the register in a Lease. It is never renewed: followers hear from the leader itself
// whether it lives, far sooner than an expiry could tell, and a settled cluster sees no write.
type lease struct {
	holdings
	client          typedcoordinationv1.CoordinationV1Interface
	namespace, name string
	log             *slog.Logger
	stale           chan struct{}

	// calls takes reads and writes in turn, so that an older answer never replaces a newer one.
	calls  sync.Mutex
	object *coordinationv1.Lease
}

func (l *lease) doubt() {
	select {
	case l.stale <- struct{}{}:
	default:
	}
}

func (l *lease) run(ctx context.Context) {
	go cluster.Notify(ctx, l.stale, l.client.RESTClient(), "leases", l.namespace, l.name, &coordinationv1.Lease{})
	for failing := false; ; {
		l.calls.Lock()
		err := l.read(ctx)
		l.calls.Unlock()
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(time.Second)
			if !failing && ctx.Err() == nil {
				l.log.Error("cannot tell which replica leads; retrying", "error", err)
			}
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-l.stale:
		case <-retry:
		}
	}
}

func (l *lease) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	object, err := l.client.Leases(l.namespace).Get(ctx, l.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// An update creates a Lease that is missing, and unlike a create it can be granted by name.
		object, err = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: l.name}}, nil
	}
	if err != nil {
		return fmt.Errorf("reading the Lease %s: %w", l.name, err)
	}
	l.object = object
	// A Lease that was deleted or emptied is no reason to leave a leader that works.
	if holder := ptr.Deref(object.Spec.HolderIdentity, ""); holder != "" || l.view() == nil {
		l.set(holder)
	}
	return nil
}

func (l *lease) claim(ctx context.Context, from *holding, address string) error {
	l.calls.Lock()
	defer l.calls.Unlock()
	if l.view() != from {
		return nil
	}
	wanted := l.object.DeepCopy()
	wanted.Spec.HolderIdentity, wanted.Spec.AcquireTime = &address, new(metav1.NowMicro())
	wanted.Spec.LeaseTransitions = new(ptr.Deref(wanted.Spec.LeaseTransitions, 0) + 1)

	write, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	object, err := l.client.Leases(l.namespace).Update(write, wanted, metav1.UpdateOptions{FieldManager: cluster.FieldManager})
	switch {
	case err == nil:
		l.object = object
		l.set(address)
		return nil
	case apierrors.IsConflict(err) || apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err):
		// Another replica came first. It is called invalid if we took the Lease for missing.
		return l.read(ctx)
	}
	l.doubt()
	return fmt.Errorf("writing the Lease %s: %w", l.name, err)
}
