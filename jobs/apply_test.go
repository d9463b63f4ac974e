package jobs

import (
	"context"
	"log/slog"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

func TestAPanicFailsOnlyItsRun(t *testing.T) {
	r := (&Runner{log: slog.New(slog.DiscardHandler)}).newRun(Job{
		Read: func(context.Context, cluster.Reader) (Snapshot, error) { panic("a bug") },
	}, false)
	if result := r.report(r.converge(t.Context())); result.Summary != "the job panicked: a bug" {
		t.Errorf("the result is %+v", result)
	}
}
