package webhook

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

func TestWhatAFailingWatchMeans(t *testing.T) {
	down, refused := errors.New("connection refused"), apierrors.NewForbidden(schema.GroupResource{}, "", nil)
	for name, c := range map[string]struct {
		// calls are a minute apart, and the last is just now.
		calls                  []error
		decides, behind, blind bool
	}{
		"all is well":                       {[]error{nil}, true, false, false},
		"one call fails":                    {[]error{nil, down}, true, false, true},
		"the API server stays down":         {[]error{down, down}, true, true, true},
		"it refuses while it starts":        {[]error{down, refused}, true, false, true},
		"it is back":                        {[]error{down, refused, nil}, true, false, false},
		"the right is gone":                 {[]error{refused, refused}, false, false, false},
		"the right is back, but not a list": {[]error{refused, refused, nil}, false, false, false},
	} {
		f := &feed{kind: scheduling.Pods}
		f.synced.Store(true)
		for i, err := range c.calls {
			f.note(err, time.Now().Add(time.Duration(i+1-len(c.calls))*time.Minute))
		}
		all := feeds{f}
		if decides := all.current("shop") == nil; decides != c.decides || all.behind() != c.behind || all.blind() != c.blind {
			t.Errorf("%s: decides %t, behind %t, blind %t", name, decides, all.behind(), all.blind())
		}
	}
}

// slowPods ends a list only when it is told to.
type slowPods struct {
	streams bool
	listed  chan struct{}
	events  chan watch.Event
}

func (p slowPods) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	<-p.listed
	return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, nil
}

func (p slowPods) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil && !p.streams {
		return nil, apierrors.NewBadRequest("this API server cannot stream a list")
	}
	return watch.NewProxyWatcher(p.events), nil
}

func (p slowPods) endList() {
	if p.streams {
		end := metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
		p.events <- watch.Event{Type: watch.Bookmark, Object: &corev1.Pod{ObjectMeta: end}}
	} else {
		p.listed <- struct{}{}
	}
	synctest.Wait()
}

func TestAFeedThatListsAgainIsBehind(t *testing.T) {
	for _, streams := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			pods := slowPods{streams, make(chan struct{}), make(chan watch.Event)}
			all := feeds{newFeed(&books{ledger: scheduling.NewLedger()}, scheduling.Pods, "", pods, scheduling.PodFact)}
			expect := func(when string, stalled bool) {
				t.Helper()
				if all.blind() != stalled || all.behind() != stalled || all.current("shop") != nil {
					t.Errorf("streams %t, %s: blind %t, behind %t, %v", streams, when, all.blind(), all.behind(), all.current("shop"))
				}
			}
			go all[0].run(t.Context())
			pods.endList()
			time.Sleep(time.Minute)
			expect("while it watches", false)
			pods.events <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
			time.Sleep(time.Minute)
			expect("while it lists again", true)
			pods.endList()
			expect("afterwards", false)
		})
	}
}
