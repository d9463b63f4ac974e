package cluster

import (
	"context"
	"encoding/json"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A Webhook is our admission of pods, as the cluster has it.
type Webhook struct {
	// Service and CABundle are nil if it is not installed.
	Service  *admissionv1.ServiceReference
	CABundle []byte
	// Ready says that one of its pods is.
	Ready bool

	selector   labels.Selector
	namespaces map[string]labels.Set
}

// Installed reports whether the API server has all that it needs to call it.
func (w Webhook) Installed() bool { return w.Service != nil && len(w.CABundle) > 0 }

// Serves reports whether a namespace's pods are sent to it, or would be with the chart's defaults.
func (w Webhook) Serves(namespace string) bool {
	return w.selector.Matches(labels.Merge(w.namespaces[namespace], labels.Set{corev1.LabelMetadataName: namespace}))
}

var usualNamespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
	{Key: api.IgnoreLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}},
	{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem}},
}}

// ReadWebhook takes the name of the MutatingWebhookConfiguration.
func ReadWebhook(ctx context.Context, reader Reader, name string) (w Webhook, err error) {
	hook := admissionv1.MutatingWebhook{NamespaceSelector: usualNamespaces}
	query := Query{Resource: admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"), Name: name}
	err = Each(ctx, reader, query, func(c *admissionv1.MutatingWebhookConfiguration) {
		if i := slices.IndexFunc(c.Webhooks, func(h admissionv1.MutatingWebhook) bool { return h.Name == "pods.evenkeel.io" }); i >= 0 {
			hook = c.Webhooks[i]
		}
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return w, err
	}
	w = Webhook{Service: hook.ClientConfig.Service, CABundle: hook.ClientConfig.CABundle, selector: labels.Everything(), namespaces: map[string]labels.Set{}}
	if hook.NamespaceSelector != nil {
		if w.selector, err = metav1.LabelSelectorAsSelector(hook.NamespaceSelector); err != nil {
			return w, err
		}
	}
	err = Each(ctx, reader, Query{Resource: corev1.SchemeGroupVersion.WithResource("namespaces"), MetadataOnly: true}, func(ns *metav1.PartialObjectMetadata) {
		w.namespaces[ns.Name] = ns.Labels
	})
	if err != nil || !w.Installed() {
		return w, err
	}
	query = Query{Resource: pods, Namespace: w.Service.Namespace, Labels: api.NameLabel + "=evenkeel," + api.ComponentLabel + "=webhook"}
	err = Each(ctx, reader, query, func(pod *corev1.Pod) {
		w.Ready = w.Ready || pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
	return w, err
}

// TryPod returns a pod as the API server would store it, and stores nothing.
func (l Live) TryPod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	body, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	result := locate(l.client.Post(), pods, pod.Namespace).Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	text, _ := result.Raw()
	var stored corev1.Pod
	return &stored, json.Unmarshal(text, &stored)
}
