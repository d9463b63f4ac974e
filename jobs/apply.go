package jobs

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

const (
	maxRounds      = 5
	parallelWrites = 8
	// batchSize is how often a long run logs its progress and looks at its failures.
	batchSize = 100
	// maxFailures ends a round in which something is plainly wrong, such as a missing right.
	maxFailures = 100
)

// converge reads, plans and applies, and starts over when the cluster changed under it or was busy.
func (r *run) converge(ctx context.Context) error {
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: maxRounds}
	for round := 1; ; round++ {
		again, err := r.round(ctx)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("stopped early: %w", context.Cause(ctx))
		}
		if !again || round == maxRounds {
			return err
		}
		r.log.Info("reading and planning again", "cause", err.Error())
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

// round reports whether its error is worth another.
func (r *run) round(ctx context.Context) (again bool, err error) {
	snapshot, err := r.job.Read(ctx, r.live)
	if err != nil {
		return cluster.Passing(err), err
	}
	r.plan, r.failures = snapshot.Plan(r.previous.memory, time.Now().UTC()), nil

	// A write that fails does not count against the limit, so that it cannot starve the others.
	steps := r.plan.Steps
	for len(steps) > 0 && len(r.made) < r.job.MaxChanges && len(r.failures) < maxFailures {
		batch := steps[:min(len(steps), batchSize, r.job.MaxChanges-len(r.made))]
		for i, err := range r.write(ctx, batch) {
			if err == nil {
				r.made = append(r.made, batch[i])
				continue
			}
			again = again || cluster.Passing(err)
			r.failures = append(r.failures, Finding{Object: batch[i].Object, Reason: "WriteFailed", Message: err.Error()})
		}
		if steps = steps[len(batch):]; len(steps) > 0 && !r.dryRun {
			r.log.Info("applying", "made", len(r.made), "left", len(steps))
		}
	}
	if r.deferred = len(steps); len(r.failures) > 0 {
		return again, fmt.Errorf("%d of the writes failed; the first: %s", len(r.failures), r.failures[0].Message)
	}
	return false, nil
}

// write returns each step's error.
func (r *run) write(ctx context.Context, steps []Step) []error {
	errs := make([]error, len(steps))
	if r.dryRun {
		return errs
	}
	var writers errgroup.Group
	writers.SetLimit(parallelWrites)
	for i, step := range steps {
		writers.Go(func() error {
			if errs[i] = r.lease.check(); errs[i] == nil {
				errs[i] = r.live.Apply(ctx, step.Patch)
			}
			return nil
		})
	}
	_ = writers.Wait() // errs has them, since one bad object must not stop the others
	return errs
}
