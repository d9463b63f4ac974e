package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

const parallelWrites = 8

// errNotTried marks a step that was not tried, since one before it in its chain failed.
var errNotTried = errors.New("an earlier write failed")

// write returns each step's error, and adds to the chains that are broken.
func (r *run) write(ctx context.Context, steps []Step, broken map[string]bool) []error {
	errs := make([]error, len(steps))
	if r.dryRun {
		return errs
	}
	var writers errgroup.Group
	writers.SetLimit(parallelWrites)
	// together takes any writers that are free, and is one itself.
	together := func(stage []int) (failed bool) {
		var pending sync.WaitGroup
		pending.Add(len(stage))
		for n, i := range stage {
			apply := func() error {
				defer pending.Done()
				errs[i] = r.apply(ctx, steps[i])
				return nil
			}
			if n == len(stage)-1 || !writers.TryGo(apply) {
				_ = apply()
			}
		}
		pending.Wait()
		return slices.ContainsFunc(stage, func(i int) bool { return errs[i] != nil })
	}
	for i := range errs {
		errs[i] = errNotTried
	}
	for _, stages := range chains(steps) {
		writers.Go(func() error {
			failed := broken[steps[stages[0][0]].Chain]
			for i := 0; i < len(stages) && !failed; i++ {
				failed = together(stages[i])
			}
			return nil
		})
	}
	_ = writers.Wait() // errs has them, since one bad object must not stop the others
	for i, err := range errs {
		if err != nil && steps[i].Chain != "" {
			broken[steps[i].Chain] = true
		}
	}
	return errs
}

func (r *run) apply(ctx context.Context, step Step) error {
	for _, later := range step.DryRuns {
		if err := cmp.Or(later.Via, &r.live).Try(ctx, later.Patch); err != nil {
			return err
		}
	}
	if err := r.lease.check(); err != nil {
		return err
	}
	step.Patch.TrySuccessor = step.Patch.TrySuccessor && !step.Parallel
	if r.watched != nil && step.Via == nil {
		return r.watched.view.Apply(ctx, step.Patch)
	}
	return cmp.Or(step.Via, &r.live).Apply(ctx, step.Patch)
}

// A chain has the indexes of its steps, in stages that follow each other. Only parallel steps share a stage.
type chain [][]int

// chains makes a step with no chain a chain of its own.
func chains(steps []Step) (all []chain) {
	at := map[string]int{}
	for i, step := range steps {
		if _, known := at[step.Chain]; !known || step.Chain == "" {
			at[step.Chain], all = len(all), append(all, nil)
		}
		c := &all[at[step.Chain]]
		if last := len(*c) - 1; last >= 0 && step.Parallel && steps[(*c)[last][0]].Parallel {
			(*c)[last] = append((*c)[last], i)
		} else {
			*c = append(*c, []int{i})
		}
	}
	return all
}
