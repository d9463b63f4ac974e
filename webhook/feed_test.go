package webhook

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
