package jobs

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

const (
	// maxTries is for retryable errors. maxRounds bounds a run whatever the cause.
	maxTries  = 5
	maxRounds = 20
	// batchSize is how often a long run logs its progress and looks at its failures.
	batchSize = 100
	// maxFailures ends a round in which something is plainly wrong, such as a missing right.
	maxFailures = 100
)

// converge reads, plans and applies. It starts over when the cluster changed under it or was busy,
// when a chain broke, and when a step asks for it.
func (r *run) converge(ctx context.Context) (err error) {
	// The run must still give up its Lease, and other jobs in this process go on.
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("the job panicked", "cause", cause, "stack", string(debug.Stack()))
			r.plan, err = Plan{}, fmt.Errorf("the job panicked: %v", cause)
		}
	}()
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: maxTries}
	for round, tries := 1, 1; ; round++ {
		outcome, err := r.round(ctx, round == 1, tries >= maxTries)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("stopped early: %w", context.Cause(ctx))
		}
		if !outcome.retry && !outcome.replan || round == maxRounds {
			return err
		}
		r.log.Info("reading and planning again", "cause", err)
		if outcome.retry {
			tries++
			select {
			case <-ctx.Done():
			case <-time.After(backoff.Step()):
			}
		}
	}
}

// An outcome says whether a round calls for another: to try a write again, or for a new plan.
type outcome struct{ retry, replan bool }

func (r *run) read(ctx context.Context, firstRound bool) (Snapshot, error) {
	if r.watched != nil {
		return r.watched.read(ctx, firstRound)
	}
	return r.job.Read(ctx, r.reader)
}

func (r *run) round(ctx context.Context, first, lastTry bool) (o outcome, err error) {
	snapshot, err := r.read(ctx, first)
	if err != nil {
		return outcome{retry: cluster.IsRetryable(err) && !lastTry}, err
	}
	round := Round{
		Memory: r.memory, Now: time.Now().UTC(), Allowance: r.job.MaxChanges - r.spent,
		Made: r.made, Unsure: r.unsure, Refusals: r.refusals,
	}
	if p := r.preview; p != nil {
		round.Now, round.Preview, round.WhatIf = p.Now.UTC(), true, p.WhatIf || p.Supposed
		round.Supposed = round.WhatIf
	}
	r.plan = snapshot.Plan(round)

	steps, broken := r.untried(), map[string]bool{}
	r.retryable, r.postponed, r.deferred = nil, nil, r.plan.Deferred
	// A write that is refused does not count against the limit, so that it cannot starve the others.
	for len(r.refusals)+len(r.retryable) < maxFailures {
		batch := r.affordable(steps)
		if len(batch) == 0 {
			break
		}
		for i, err := range r.write(ctx, batch, broken) {
			r.record(batch[i], err, lastTry, &o)
		}
		if steps = steps[len(batch):]; len(steps) > 0 && !r.dryRun {
			r.log.Info("applying", "made", len(r.made), "left", len(steps))
		}
	}
	r.remember()
	r.deferred += len(steps)
	r.limited = len(steps) > 0 && len(r.affordable(steps)) == 0
	if failures := r.failures(); len(failures) > 0 {
		o.replan = o.replan && len(r.refusals) < maxFailures
		return o, fmt.Errorf("%d of the writes failed; the first: %s", len(failures), failures[0].Message)
	}
	return o, nil
}

// remember follows a round's writes.
func (r *run) remember() {
	if r.plan.Reviser != nil {
		r.plan.Memory = r.plan.Reviser.Revise(r.made, r.unsure)
	}
	// A chain may break and be planned again, and that plan must know what this one began.
	if slices.ContainsFunc(r.plan.Steps, func(s Step) bool { return s.Chain != "" }) {
		r.memory = r.plan.Memory
	}
}

// untried leaves out the steps that this run has given up on, and what follows them in their chain.
func (r *run) untried() []Step {
	broken := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(r.plan.Steps), func(s Step) bool {
		left := broken[s.Chain] || slices.ContainsFunc(r.refusals, func(f Refusal) bool { return f.same(s) })
		broken[s.Chain] = left && s.Chain != ""
		return left
	})
}

// affordable returns the next batch of steps within the change limit.
func (r *run) affordable(steps []Step) []Step {
	left := r.job.MaxChanges - r.spent
	for i, step := range steps {
		if left -= r.price(step); left < 0 || i == batchSize {
			return steps[:i]
		}
	}
	return steps
}

// price is a step's cost, less what an unanswered try of it has paid.
func (r *run) price(step Step) int {
	if i := slices.IndexFunc(r.unsure, step.same); i >= 0 {
		return max(0, step.cost()-r.unsure[i].cost())
	}
	return step.cost()
}

// record sorts a step by how its write went.
func (r *run) record(step Step, err error, lastTry bool, o *outcome) {
	switch {
	case err == nil:
		r.made, r.spent = append(r.made, step), r.spent+r.price(step)
		o.replan = o.replan || step.Continues && !r.dryRun
		return
	case errors.Is(err, errNotTried):
		r.deferred++
		return
	case errors.Is(err, cluster.ErrNotNow):
		r.deferred++
		r.postponed = append(r.postponed, Finding{Object: step.Object, Reason: "Postponed", Message: err.Error()})
		return
	case errors.Is(err, cluster.ErrSuccessorRefused):
		r.refusals, o.replan = append(r.refusals, Refusal{step, err}), true
		return
	case cluster.IsRetryable(err) && !lastTry:
		r.retryable, o.retry = append(r.retryable, Refusal{step, err}), true
	default:
		r.refusals = append(r.refusals, Refusal{step, err})
		o.replan = o.replan || step.Chain != "" && !errors.Is(err, errLeaseLost)
	}
	// It may have taken effect, and then no later plan shows it.
	if cluster.Unsure(err) {
		r.spent += r.price(step)
		r.unsure = append(r.unsure, step)
	}
}

func (r *run) failures() []Finding {
	var findings []Finding
	for _, f := range slices.Concat(r.refusals, r.retryable) {
		if !errors.Is(f.Err, cluster.ErrSuccessorRefused) { // the plan reports those
			findings = append(findings, Finding{Object: f.Object, Reason: "WriteFailed", Message: f.Err.Error()})
		}
	}
	return findings
}
