// Package jobs runs any job the same way: read, plan, limit, apply, report. A job supplies the
// first two; the runner adds the Lease, the change limit, retries, Events and the stored result.
// No state stays in the process, so a run may be killed after any write.
package jobs

import (
	"context"
	"encoding/json"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// A Job keeps one thing true of the cluster.
type Job struct {
	Name string
	// MaxChanges is the most changes that one run makes.
	MaxChanges int
	// Read does all of the job's I/O, and writes nothing.
	Read func(context.Context, cluster.Reader) (Snapshot, error)
	// Restore stands in for Read, to undo what the job holds in place. It is nil if that is nothing.
	Restore func(context.Context, cluster.Reader) (Snapshot, error)

	// LeaseTimeout is how long a run waits for another's Lease before it is skipped.
	LeaseTimeout time.Duration
	// Deprecated: Use LeaseTimeout.
	Patience time.Duration

	// mustRun makes a run fail, and not skip, if another holds the Lease. No later run would do its work.
	mustRun bool
}

// Restoring returns the job that undoes what this one holds in place, all in one run.
func (j Job) Restoring() Job {
	j.Read, j.MaxChanges, j.mustRun = j.Restore, math.MaxInt, true
	if j.Read == nil {
		j.Read = func(context.Context, cluster.Reader) (Snapshot, error) {
			return Plan{Result: report.Skipped, Summary: "this job holds nothing in place"}, nil
		}
	}
	return j
}

// A Snapshot is what a job read.
type Snapshot interface {
	// Plan is a pure function.
	Plan(Round) Plan
}

// A Round is what a plan knows besides the snapshot. A run has one round, or more if it plans again.
type Round struct {
	// Memory is the last run's, or that of the last round with a chain. It may be empty or damaged.
	Memory json.RawMessage
	Now    time.Time
	// Allowance is what is left of the change limit.
	Allowance int
	// Preview says that this is `evenkeel plan`, perhaps from files or before anything is installed.
	// WhatIf adds that the snapshot has changes which other controllers have yet to see.
	Preview, WhatIf bool
	// Deprecated: Use WhatIf.
	Supposed bool
	// Made are the writes of earlier rounds, and Unsure those that got no answer and may have been made too.
	Made, Unsure []Step
	// Refusals are the writes of this run that failed, and will not be tried again.
	Refusals []Refusal
}

// A Refusal is a step that could not be made.
type Refusal struct {
	Step
	Err error
}

// A Plan is what a job would do.
type Plan struct {
	Result  report.Result
	Summary string
	// Steps are the most urgent first.
	Steps []Step
	// Deferred counts the steps that the job itself left for later runs.
	Deferred int
	Findings []Finding
	// Details and Memory are JSON objects, or nil. Brief is stored in place of details that are too large.
	Details, Brief, Memory json.RawMessage
	// MemoryOnFailure, unless it is nil, is stored in place of Memory if a write fails.
	MemoryOnFailure json.RawMessage
	// Reviser is nil unless Memory rests on which of the steps are made.
	Reviser Reviser
	// Metrics is nil for a job that has none beyond its result.
	Metrics Metrics
	// Unfinished says that another run is needed to do what was asked.
	Unfinished bool
	// Tables show the details to people.
	Tables []report.Grid
	// Due is when the first of its timers ends, or zero. Following names the namespaces whose workloads it waits for.
	// In watch mode, either starts the next run.
	Due       time.Time
	Following []string
}

// A Reviser corrects a plan's memory once its steps have been tried.
type Reviser interface {
	// Revise returns it, given this run's steps that were made, and those that got no answer.
	Revise(made, unsure []Step) json.RawMessage
}

// Metrics are stored for the webhook to serve.
type Metrics interface {
	// After returns them as JSON, given what the last run stored, and this run's steps that were made and that failed.
	After(stored json.RawMessage, made []Step, failed []Refusal) json.RawMessage
}

// NewPlan starts a job's plan from what its planner decided. Patches go to that resource.
func NewPlan(decided scheduling.Plan, resource schema.GroupVersionResource) Plan {
	plan := Plan{
		Result: report.Done, Findings: decided.Findings, Deferred: decided.Deferred,
		Due: decided.Due, Following: decided.Following,
	}
	plan.Steps = stepsOf(decided.Writes, resource)
	return plan
}

func stepsOf(writes []scheduling.Write, resource schema.GroupVersionResource) (steps []Step) {
	for _, w := range writes {
		patch := cluster.Patch{Resource: resource, Namespace: w.Object.Namespace, Name: w.Object.Name, Body: w.Patch}
		switch w.Action {
		case scheduling.EvictPod:
			patch = cluster.Eviction(w.Object)
		case scheduling.DeletePod:
			patch = cluster.Deletion(w.Object)
		}
		patch.TrySuccessor = w.TrySuccessor
		steps = append(steps, Step{
			Object: w.Object, Action: w.Action, From: w.From, To: w.To, Reason: w.Reason, Patch: patch,
			DryRuns: stepsOf(w.DryRuns, resource), Chain: w.Chain, Parallel: w.Parallel, Continues: w.Continues,
			Cost: new(w.Cost),
		})
	}
	return steps
}

// Plan makes a plan its own snapshot, for when there was nothing to decide.
func (p Plan) Plan(Round) Plan { return p }

// A Step is a scheduling.Write with the request that makes it. An object with no API version is not in this cluster,
// here and in a Finding.
type Step struct {
	Object           corev1.ObjectReference
	Action, From, To string
	Reason           string
	Patch            cluster.Patch
	// DryRuns are later steps that must pass as dry runs for this one to be made.
	DryRuns []Step
	// Steps of one chain are made in order. If one fails the rest are left, and the job plans again.
	// Those with no chain do not depend on any other.
	Chain string
	// Parallel steps that are next to each other in their chain are made side by side. They follow a step like
	// themselves, whose dry run of a successor stands for theirs.
	Parallel bool
	// Via is where to write, or nil for the cluster that the job runs against.
	Via *cluster.Live
	// Continues has the job read and plan again once this is made.
	Continues bool
	// Subject names what the step counts for in its job's metrics.
	Subject string
	// Quiet spares a routine step its Event.
	Quiet bool
	// Cost is what it counts against the change limit, or nil for 1.
	Cost *int
}

func (s Step) cost() int { return ptr.Deref(s.Cost, 1) }

func (s Step) same(other Step) bool { return s.Object == other.Object && s.Action == other.Action }

// A Finding is about an object, or about the job as a whole if that is empty.
type Finding = scheduling.Finding

// Findings returns a copy of the list.
//
// Deprecated: A planner's findings need no conversion.
func Findings(findings []scheduling.Finding) []Finding { return append([]Finding{}, findings...) }

// Encode is for a job's own details and memory, which are plain structs and always encode.
func Encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// Recall decodes a job's memory. A damaged one counts as empty: timers then start again, which is the safe way to be
// wrong.
func Recall[T any](round Round) T {
	var memory, empty T
	if json.Unmarshal(round.Memory, &memory) != nil {
		return empty
	}
	return memory
}

func nameOf(object corev1.ObjectReference) report.Object {
	return report.Object{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}

func (s Step) change() report.Change {
	return report.Change{Object: nameOf(s.Object), Action: s.Action, From: s.From, To: s.To, Reason: s.Reason}
}

func reported(f Finding) report.Finding {
	return report.Finding{Object: nameOf(f.Object), Reason: f.Reason, Message: f.Message}
}
