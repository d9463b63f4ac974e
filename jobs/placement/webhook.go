package placement

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
)

// webhookState is what the job needs to know of admission.
type webhookState struct {
	// serves marks the namespaces whose pods are sent to it. The job leaves the others alone too.
	serves map[string]bool
	// down says why new pods would not be placed, or is empty.
	down string
}

// usualNamespaces is the chart's default, for when the webhook is not installed.
var usualNamespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
	{Key: api.IgnoreLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}},
	{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem}},
}}

func readWebhook(ctx context.Context, reader cluster.Reader, name config.Name) (webhookState, error) {
	state := webhookState{serves: map[string]bool{}}
	hook := admissionv1.MutatingWebhook{NamespaceSelector: usualNamespaces}
	query := cluster.Query{Resource: admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"), Name: string(name)}
	err := cluster.Each(ctx, reader, query, func(c *admissionv1.MutatingWebhookConfiguration) {
		if i := slices.IndexFunc(c.Webhooks, func(h admissionv1.MutatingWebhook) bool { return h.Name == "pods.evenkeel.io" }); i >= 0 {
			hook = c.Webhooks[i]
		}
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return state, err
	}
	selector, err := metav1.LabelSelectorAsSelector(hook.NamespaceSelector)
	if err != nil {
		return state, err
	}
	err = cluster.Each(ctx, reader, cluster.Query{Resource: core("namespaces"), MetadataOnly: true}, func(ns *metav1.PartialObjectMetadata) {
		state.serves[ns.Name] = selector.Matches(labels.Set(ns.Labels))
	})
	if service := hook.ClientConfig.Service; err != nil || service == nil || len(hook.ClientConfig.CABundle) == 0 {
		state.down = "the webhook is not installed, or has published no certificate"
		return state, err
	}

	state.down = "the webhook has no ready pod"
	query = cluster.Query{Resource: core("pods"), Namespace: hook.ClientConfig.Service.Namespace, Labels: api.NameLabel + "=evenkeel," + api.ComponentLabel + "=webhook"}
	err = cluster.Each(ctx, reader, query, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			state.down = ""
		}
	})
	return state, err
}
