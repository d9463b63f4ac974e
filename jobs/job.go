// Package jobs runs any job the same way: read, plan, limit, apply, report. A job supplies the
// first two; the runner adds the Lease, the change limit, retries, Events and the stored result.
// No state stays in the process, so a run may be killed after any write.
package jobs

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
)

// A Job keeps one thing true of the cluster.
type Job struct {
	Name string
	// MaxChanges is the most changes that one run makes.
	MaxChanges int
	// Read does all of the job's I/O, and writes nothing.
	Read func(context.Context, cluster.Reader) (Snapshot, error)
}

// A Snapshot is what a job read.
type Snapshot interface {
	// Plan is a pure function. The memory is the last run's, and may be empty or damaged.
	Plan(memory json.RawMessage, now time.Time) Plan
}

// A Plan is what a job would do.
type Plan struct {
	Result  report.Result
	Summary string
	// Steps are the most urgent first, and do not depend on each other.
	Steps    []Step
	Findings []Finding
	// Details and Memory are JSON objects, or nil.
	Details, Memory json.RawMessage
}

// A Step is one write.
type Step struct {
	Object           corev1.ObjectReference
	Action, From, To string
	Reason           string
	Patch            cluster.Patch
}

// A Finding is about an object, or about the job as a whole if that is empty.
type Finding struct {
	Object          corev1.ObjectReference
	Reason, Message string
}

// Encode is for a job's own details and memory, which are plain structs and always encode.
func Encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func nameOf(object corev1.ObjectReference) report.Object {
	return report.Object{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}

func (s Step) change() report.Change {
	return report.Change{Object: nameOf(s.Object), Action: s.Action, From: s.From, To: s.To, Reason: s.Reason}
}

func (f Finding) reported() report.Finding {
	return report.Finding{Object: nameOf(f.Object), Reason: f.Reason, Message: f.Message}
}
