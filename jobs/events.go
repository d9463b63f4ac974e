package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
)

// maxEvents applies to a run's changes, and again to its findings. The result has them all.
const maxEvents = 20

// announce makes an Event for each change, and for each finding that the last run did not have.
// client-go's recorder would not do: it sends in the background, and the process is about to end.
func (r *run) announce(ctx context.Context, result report.Job) error {
	var events []*corev1.Event
	announced := slices.DeleteFunc(slices.Clone(r.made), func(step Step) bool { return step.Quiet })
	for _, step := range announced[:min(len(announced), maxEvents)] {
		message := fmt.Sprintf("%s -> %s: %s", cmp.Or(step.From, "none"), cmp.Or(step.To, "none"), step.Reason)
		reason := strings.ToUpper(step.Action[:1]) + step.Action[1:]
		events = append(events, r.event(step.Object, corev1.EventTypeNormal, reason, message))
	}
	if result.Result == report.Failed && clip(result.Summary) != r.previous.result.Summary {
		events = append(events, r.event(r.previous.object, corev1.EventTypeWarning, "RunFailed", result.Summary))
	}

	findings := r.findings()
	// Past those that are stored, there is no telling which are new.
	fresh := slices.DeleteFunc(findings[:min(len(findings), maxStored)], func(f Finding) bool {
		f.Message = clip(f.Message)
		return slices.Contains(r.previous.result.Findings, reported(f))
	})
	for _, f := range fresh[:min(len(fresh), maxEvents)] {
		events = append(events, r.event(f.Object, corev1.EventTypeWarning, f.Reason, f.Message))
	}

	var writers errgroup.Group
	writers.SetLimit(parallelWrites)
	for _, event := range events {
		writers.Go(func() error {
			_, err := r.client.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return fmt.Errorf("create events: %w", err)
	}
	return nil
}

func (r *run) event(object corev1.ObjectReference, eventType, reason, message string) *corev1.Event {
	if object.APIVersion == "" {
		if object.Name != "" {
			message = object.Kind + " " + object.Name + ": " + message
		}
		object = r.previous.object
	}
	// The API server wants an Event about a node in the default namespace.
	now, namespace := metav1.Now(), cmp.Or(object.Namespace, metav1.NamespaceDefault)
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: r.objectName() + "-", Namespace: namespace},
		InvolvedObject: object,
		Type:           eventType, Reason: reason, Message: clip(message),
		Source:         corev1.EventSource{Component: r.objectName()},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
