package inspect

import (
	"cmp"
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
)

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
	ours := api.NameLabel + "=evenkeel"
	cronJobs := cluster.Query{Resource: batchv1.SchemeGroupVersion.WithResource("cronjobs"), Labels: ours}
	// The Deployment that may stand in for them has no component label of its own.
	deployments := cluster.Query{Resource: apps("deployments"), Labels: ours}
	err = cmp.Or(
		cluster.Each(ctx, reader, cronJobs, func(c *batchv1.CronJob) { take(&c.Spec.JobTemplate.Spec.Template.Spec) }),
		cluster.Each(ctx, reader, deployments, func(d *appsv1.Deployment) {
			if d.Spec.Template.Labels[api.ComponentLabel] == "cron" {
				take(&d.Spec.Template.Spec)
			}
		}),
	)
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return environ, usesSecret, err
}
