package inspect

import (
	"cmp"
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

const ours = api.NameLabel + "=evenkeel"

var configurations = cluster.Query{Resource: admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"), Labels: ours}

// Installed returns the settings that the chart gave the jobs, as KEY=value, or nothing if it is not
// installed or we may not look. Those that work only inside their pod are left out: Secrets, files and probes.
// usesSecret says that Rancher is reached through one of those.
func Installed(ctx context.Context, reader cluster.Reader) (environ []string, usesSecret bool, err error) {
	take := func(spec *corev1.PodSpec) {
		for _, c := range spec.Containers {
			for _, variable := range c.Env {
				switch name := variable.Name; {
				case name == "EVENKEEL_RANCHER_URL" || name == "EVENKEEL_RANCHER_CONFIG":
					usesSecret = true
				case !strings.HasPrefix(name, "EVENKEEL_") || variable.ValueFrom != nil || name == "EVENKEEL_RANCHER_CA_FILE" || name == "EVENKEEL_LB_PROBE_PORT":
				default:
					environ = append(environ, name+"="+strings.ReplaceAll(variable.Value, "$$", "$"))
				}
			}
		}
	}
	home, err := releaseNamespace(ctx, reader)
	if err != nil {
		return nil, false, err
	}
	cronJobs := cluster.Query{Resource: batchv1.SchemeGroupVersion.WithResource("cronjobs"), Namespace: home, Labels: ours}
	// The Deployments have no component label of their own.
	deployments := cluster.Query{Resource: apps("deployments"), Namespace: home, Labels: ours}
	err = cmp.Or(
		cluster.Each(ctx, reader, cronJobs, func(c *batchv1.CronJob) { take(&c.Spec.JobTemplate.Spec.Template.Spec) }),
		cluster.Each(ctx, reader, deployments, func(d *appsv1.Deployment) {
			switch d.Spec.Template.Labels[api.ComponentLabel] {
			case "cron":
				take(&d.Spec.Template.Spec)
			case "webhook": // It says where the release is, also with every job off.
				environ = append(environ, "EVENKEEL_NAMESPACE="+d.Namespace, "EVENKEEL_WEBHOOK_CONFIGURATION="+strings.TrimSuffix(d.Name, "-webhook"))
			}
		}),
	)
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return environ, usesSecret, err
}

// releaseNamespace goes by the webhook configuration, since any tenant can put our labels on a CronJob.
// It is empty if there is none, or we may not look.
func releaseNamespace(ctx context.Context, reader cluster.Reader) (namespace string, err error) {
	err = cluster.Each(ctx, reader, configurations, func(c *admissionv1.MutatingWebhookConfiguration) {
		if len(c.Webhooks) > 0 && c.Webhooks[0].ClientConfig.Service != nil {
			namespace = cmp.Or(namespace, c.Webhooks[0].ClientConfig.Service.Namespace)
		}
	})
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return namespace, err
}

// HasChart reports whether files hold the rendered chart, and not just some of its objects.
func HasChart(ctx context.Context, files *cluster.Files) (has bool) {
	return cluster.Each(ctx, files, configurations, func(*metav1.PartialObjectMetadata) { has = true }) == nil && has
}
