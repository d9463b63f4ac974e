package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
)

const (
	// maxRounds is more than any job needs, so a run that reaches it is in a loop.
	maxRounds       = 10
	terminationTime = 30 * time.Second
)

// ErrConflict says that a write's precondition no longer holds.
var ErrConflict = errors.New("it changed after it was read")

// A Run is what one run of a job did.
type Run struct {
	// Writes are those that were tried, in all rounds, and Plan is the last round's.
	Writes []Write
	Plan   jobs.Plan
	// Removed are the pods that it evicted or deleted.
	Removed []*corev1.Pod
	// Notes are printed after the plan. [Cluster.AfterRun] may add some.
	Notes []string

	// overLimit counts the steps that the change limit left.
	overLimit int
	killed    bool
}

// A Write is a step, with the error for which it was not made.
type Write struct {
	jobs.Step
	Err error
}

// Count returns how many writes with that action were made.
func (r *Run) Count(action string) (n int) {
	for _, w := range r.Writes {
		if w.Action == action && w.Err == nil {
			n++
		}
	}
	return n
}

// Set sets one of the job's variables. An unknown name or a bad value ends the test.
func (c *Cluster) Set(name, value string) {
	if _, known := c.settings[name]; !known {
		c.Fatalf("the job has no setting %s; there are %v", name, slices.Sorted(maps.Keys(c.settings)))
	}
	c.settings[name] = value
	c.newJob()
}

// Setup has the variables that have been set.
func (c *Cluster) Setup() (setup jobs.Setup) {
	for name, value := range c.settings {
		setup.Environ = append(setup.Environ, name+"="+value)
	}
	return setup
}

func (c *Cluster) newJob() jobs.Job {
	common, err := config.Load[config.Runner](c.Setup().Environ)
	c.Must(err)
	job, _, err := c.job.Load(c.Setup(), common)
	c.Must(err)
	return job
}

// Run runs the job once, with the settings as they are.
func (c *Cluster) Run() *Run { return c.RunJob(c.newJob(), 0) }

// RunJob reads, plans and applies in rounds, by the rules of [jobs.Runner]. Unless killAfter is 0, the process
// dies after that many writes, and so stores no memory.
func (c *Cluster) RunJob(job jobs.Job, killAfter int) *Run {
	r, round := &Run{}, c.firstRound(job)
	for n, again := 0, true; again; n++ {
		if n == maxRounds {
			c.Fatalf("the run does not end:\n%s", r)
		}
		r.Plan = c.plan(job, round)
		if again = c.applyPlan(r, &round, killAfter); r.Plan.Reviser != nil {
			r.Plan.Memory = r.Plan.Reviser.Revise(round.Made, round.Unsure)
		}
		if slices.ContainsFunc(r.Plan.Steps, func(s jobs.Step) bool { return s.Chain != "" }) {
			round.Memory = r.Plan.Memory
		}
	}
	switch {
	case r.killed:
	case len(round.Refusals) > 0 && r.Plan.MemoryOnFailure != nil:
		c.memory = r.Plan.MemoryOnFailure
	default:
		c.memory = r.Plan.Memory
	}
	if c.AfterRun != nil {
		c.AfterRun(r)
	}
	return r
}

// Preview plans as `evenkeel plan` does, and changes nothing.
func (c *Cluster) Preview() *Run {
	job := c.newJob()
	round := c.firstRound(job)
	round.Preview = true
	r := &Run{Plan: c.plan(job, round)}
	for _, step := range r.Plan.Steps {
		r.Writes = append(r.Writes, Write{Step: step})
	}
	return r
}

func (c *Cluster) firstRound(job jobs.Job) jobs.Round {
	return jobs.Round{Memory: c.memory, Now: c.Now, Allowance: job.MaxChanges}
}

// plan also checks that planning is pure.
func (c *Cluster) plan(job jobs.Job, round jobs.Round) jobs.Plan {
	snapshot, err := job.Read(context.Background(), c)
	if apierrors.IsForbidden(err) {
		return jobs.Plan{Result: report.Failed, Summary: err.Error(), Memory: round.Memory}
	}
	c.Must(err)
	plan := snapshot.Plan(round)
	if second := snapshot.Plan(round); !reflect.DeepEqual(plan, second) {
		c.Fatalf("one snapshot gives two plans:\n%+v\n%+v", plan, second)
	}
	return plan
}

// applyPlan makes the steps of one round, and reports whether the run needs another.
func (c *Cluster) applyPlan(r *Run, round *jobs.Round, killAfter int) (again bool) {
	// amongParallel marks the chains whose last step was tried and parallel. Its failure does not stop those beside it.
	broken, amongParallel := map[string]bool{}, map[string]bool{}
	r.overLimit = 0
	for _, step := range r.Plan.Steps {
		same := func(f jobs.Refusal) bool { return f.Object == step.Object && f.Action == step.Action }
		beside := step.Parallel && amongParallel[step.Chain]
		if broken[step.Chain] && !beside || slices.ContainsFunc(round.Refusals, same) {
			broken[step.Chain], amongParallel[step.Chain] = step.Chain != "", false
			continue
		}
		cost := ptr.Deref(step.Cost, 1)
		if cost > round.Allowance || r.overLimit > 0 {
			r.overLimit++
			continue
		}
		err := c.refusal(step)
		if err == nil {
			err = c.apply(r, step)
		}
		r.Writes = append(r.Writes, Write{step, err})
		broken[step.Chain] = broken[step.Chain] || err != nil && step.Chain != ""
		amongParallel[step.Chain] = step.Parallel
		again = record(round, step, err) || again
		if err == nil && len(round.Made) == killAfter {
			r.killed = true
			return false
		}
	}
	return again
}

// refusal is nil unless the test has the step, or one of its dry runs, refused.
func (c *Cluster) refusal(step jobs.Step) error {
	err := c.refused[step.Action]
	for _, later := range step.DryRuns {
		if refused := c.refused[later.Action]; refused != nil {
			err = fmt.Errorf("%w: %w", cluster.ErrDryRunFailed, refused)
		}
	}
	tries := step.Patch.TrySuccessor && !step.Parallel
	if err == nil && tries && c.RefusesSuccessor != nil && c.RefusesSuccessor(step.Object.Name) {
		err = fmt.Errorf("%w: exceeded quota", cluster.ErrSuccessorRefused)
	}
	return err
}

// record tells later rounds how a write went, and reports whether that calls for one.
func record(round *jobs.Round, step jobs.Step, err error) bool {
	cost := ptr.Deref(step.Cost, 1)
	switch {
	case err == nil:
		round.Made, round.Allowance = append(round.Made, step), round.Allowance-cost
		return step.Continues
	case errors.Is(err, ErrConflict):
		return true
	case cluster.Unsure(err) && !errors.Is(err, cluster.ErrSuccessorRefused):
		round.Unsure, round.Allowance = append(round.Unsure, step), round.Allowance-cost
	}
	round.Refusals = append(round.Refusals, jobs.Refusal{Step: step, Err: err})
	return step.Chain != ""
}

// Apply makes one write outside any run, as when it arrives late.
func (c *Cluster) Apply(step jobs.Step) error { return c.apply(&Run{}, step) }

func (c *Cluster) apply(r *Run, step jobs.Step) error {
	o := c.find(step.Patch.Resource.Resource, step.Patch.Namespace, step.Patch.Name)
	if o == nil {
		return ErrConflict
	}
	step.Patch.TrySuccessor = false
	evicts := reflect.DeepEqual(step.Patch, cluster.Eviction(step.Object))
	if evicts || reflect.DeepEqual(step.Patch, cluster.Deletion(step.Object)) {
		return c.removePod(r, o, step.Object, evicts)
	}
	patch, err := jsonpatch.DecodePatch(step.Patch.Body)
	c.Must(err)
	text, err := patch.Apply(o.text)
	if errors.Is(err, jsonpatch.ErrTestFailed) || errors.Is(err, jsonpatch.ErrMissing) {
		return ErrConflict
	}
	c.Must(err)
	c.store(o, text)
	return nil
}

// removePod leaves an evicted pod terminating. No job may delete a pod that has a node, or evict one that has none.
// The exception is a Job's pod that has none: it must be evicted, and only while it is as it was read.
func (c *Cluster) removePod(r *Run, o *object, meant corev1.ObjectReference, evicts bool) error {
	if o.GetUID() != meant.UID || meant.ResourceVersion != "" && o.GetResourceVersion() != meant.ResourceVersion {
		return ErrConflict
	}
	var pod corev1.Pod
	c.Must(json.Unmarshal(o.text, &pod))
	bound, owner := pod.Spec.NodeName != "", metav1.GetControllerOf(&pod)
	if evicts != (bound || owner != nil && owner.Kind == "Job") || !bound && meant.ResourceVersion == "" {
		c.Fatalf("pod %s on node %q must not go this way (eviction: %t)", pod.Name, pod.Spec.NodeName, evicts)
	}
	if r.Removed = append(r.Removed, &pod); evicts {
		c.merge(o, fmt.Sprintf("{metadata: {deletionTimestamp: %q}}", c.Now.Add(terminationTime).Format(time.RFC3339)))
	} else {
		c.remove(o)
	}
	return nil
}
