package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-k8s/evenkeel/shared/config"
)

// The clock here is synctest's, so no test takes any time.
func TestCron(t *testing.T) {
	for name, c := range map[string]struct {
		takes, stopAt time.Duration
		panics        bool
		want          string
	}{
		"on its schedule":           {time.Second, 35 * time.Second, false, "10s-11s 20s-21s 30s-31s stopped at 35s"},
		"never two at once":         {15 * time.Second, 48 * time.Second, false, "10s-25s 30s-45s stopped at 48s"},
		"a run may finish":          {8 * time.Second, 11 * time.Second, false, "10s-18s stopped at 18s"},
		"but not take for ever":     {time.Hour, 11 * time.Second, false, "10s-26s stopped at 26s"},
		"a panic ends one run only": {time.Second, 25 * time.Second, true, "10s-11s 20s-21s stopped at 25s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var schedule config.Schedule
				if err := schedule.UnmarshalText([]byte("@every 10s")); err != nil {
					t.Fatal(err)
				}
				start, runs := time.Now(), make(chan string, 10)
				ctx, cancel := context.WithTimeout(t.Context(), c.stopAt)
				defer cancel()
				Cron(ctx, []Task{{Name: "test", Schedule: schedule, Do: func(ctx context.Context) {
					began := time.Since(start)
					select {
					case <-time.After(c.takes):
					case <-ctx.Done():
					}
					runs <- fmt.Sprintf("%s-%s ", began, time.Since(start))
					if c.panics {
						panic("in a job")
					}
				}}}, slog.New(slog.DiscardHandler))

				got := ""
				for len(runs) > 0 {
					got += <-runs
				}
				if got += fmt.Sprint("stopped at ", time.Since(start)); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}
