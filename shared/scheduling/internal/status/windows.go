package status

import "time"

// checkWindows works out whether rebalancing must wait for one, and until when.
func (s *Summary) checkWindows() {
	hasWindows := len(s.Policy.Windows) > 0 || s.Policy.WindowProblem != ""
	if s.Closed = s.Policy.Rebalance && hasWindows; !s.Closed {
		return
	}
	for _, w := range s.Policy.Windows {
		change := w.NextChange(s.Now)
		if w.Covers(s.Now) {
			s.Closed, s.NextWindow = false, time.Time{}
			s.Before(change)
			return
		}
		if !change.IsZero() && (s.NextWindow.IsZero() || change.Before(s.NextWindow)) {
			s.NextWindow = change
		}
	}
	s.Before(s.NextWindow)
}
