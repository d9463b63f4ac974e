package status

import (
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/marks"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

// keepActiveMarks comes before any part, since a workload whose pods have just been deleted has none for a moment.
func (s *Summary) keepActiveMarks() {
	if s.Policy.FallbackAfter == nil || s.Policy.Audit {
		return
	}
	for _, f := range s.Policy.Status.Fallbacks {
		if s.Before(f.Until.Time) && f.Workload != podsplit.AllWorkloads &&
			s.Policy.GroupNamed(f.Group) != policy.NoGroup {
			s.Marks[marks.KeyOf(f)] = f
		}
	}
}

// fallbacks lists the marks for the status.
func (s *Summary) fallbacks() []podsplit.Fallback {
	list := s.Marks.List(s.Policy.ClusterWide(), s.Now)
	kept := map[marks.Key]bool{}
	for _, f := range list {
		if s.Before(f.Until.Time) {
			kept[marks.KeyOf(f)] = true
		}
	}
	for _, f := range s.Policy.Status.Fallbacks {
		if s.Now.Before(f.Until.Time) && !kept[marks.KeyOf(f)] && !s.Policy.Audit {
			s.Before(s.Now.Add(time.Second)) // pods can move there once admission has seen that this has ended early
		}
	}
	return list
}
