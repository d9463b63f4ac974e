// Package placement keeps running pods in line with their policy. It reads what the webhook reads,
// and what the scheduler does if a policy moves pods. It writes pods' annotations and PodSplits'
// status, and where allowed it evicts and deletes pods.
package placement

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api/placementpolicy"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var core, apps = corev1.SchemeGroupVersion.WithResource, appsv1.SchemeGroupVersion.WithResource

// fewNamespaces is up to how many are read one by one, in place of the whole cluster.
const fewNamespaces = 20

// New returns the job.
func New(settings config.Placement) jobs.Job {
	return jobs.Job{
		Name:       "placement",
		MaxChanges: 500,
		Read: func(ctx context.Context, reader cluster.Reader) (jobs.Snapshot, error) {
			r := reading{reader: reader, snapshot: &snapshot{settings: settings, survey: scheduling.NewSurvey()}}
			return r.read(ctx)
		},
	}
}

type reading struct {
	reader cluster.Reader
	*snapshot
	// namespaces are those to read, or only "" for all.
	namespaces []string
}

func (r *reading) read(ctx context.Context) (jobs.Snapshot, error) {
	var err error
	if r.webhook, err = cluster.ReadWebhook(ctx, r.reader, string(r.settings.Configuration)); err != nil {
		return nil, err
	}
	used, err := r.readPolicies(ctx)
	if err != nil || len(used) == 0 {
		return jobs.Plan{Result: report.Skipped, Summary: "there is no policy in a namespace whose pods are placed", Findings: r.findings}, err
	}
	// Whether a pod fits depends on the pods of every namespace.
	if r.survey.Disrupts() {
		r.survey.Fleet = scheduling.NewFleet()
	} else if len(used) <= fewNamespaces {
		r.namespaces = used
	}
	return r.snapshot, r.readWorkloads(ctx)
}

// readPolicies returns the namespaces that have any.
func (r *reading) readPolicies(ctx context.Context) ([]string, error) {
	listed := []string{metav1.NamespaceAll}
	if names := r.settings.WatchNamespaces; len(names) > 0 {
		listed = nil
		for _, name := range names {
			listed = append(listed, string(name))
		}
	}
	used := map[string]bool{}
	for _, namespace := range listed {
		read := func(resource schema.GroupVersionResource, fact func(*unstructured.Unstructured) scheduling.Fact) error {
			err := cluster.Each(ctx, r.reader, cluster.Query{Resource: resource, Namespace: namespace}, func(policy *unstructured.Unstructured) {
				if r.webhook.Serves(policy.GetNamespace()) {
					used[policy.GetNamespace()] = true
					r.survey.Set(fact(policy))
					return
				}
				object := corev1.ObjectReference{APIVersion: policy.GetAPIVersion(), Kind: policy.GetKind(), Namespace: policy.GetNamespace(), Name: policy.GetName(), UID: policy.GetUID()}
				r.findings = append(r.findings, jobs.Finding{Object: object, Reason: "NotServed", Message: "its namespace is left out, so it places no pod"})
			})
			if apierrors.IsNotFound(err) { // the CRD is not installed
				return nil
			}
			return err
		}
		err := errors.Join(read(placementpolicy.Resource, scheduling.PlacementPolicyFact), read(podsplit.Resource, scheduling.PodSplitFact))
		switch {
		case err == nil:
			r.namespaces = append(r.namespaces, namespace)
		// A listed namespace that was deleted took our Role with it, and must not stop the others.
		case namespace != metav1.NamespaceAll && apierrors.IsForbidden(err) && !used[namespace]:
			r.findings = append(r.findings, jobs.Finding{Reason: "NoRights", Message: "namespace " + namespace + " is passed over, since we may not read its policies"})
		default:
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(used)), nil
}

// each reads one kind into the ledger and the fleet. Either function may be nil, and the second is used only if there is a fleet.
func each[T any](ctx context.Context, r *reading, resource schema.GroupVersionResource, namespaces []string, fact func(*T) scheduling.Fact, add func(*scheduling.Fleet, *T)) error {
	if fact == nil && r.survey.Fleet == nil {
		return nil
	}
	for _, namespace := range namespaces {
		err := cluster.Each(ctx, r.reader, cluster.Query{Resource: resource, Namespace: namespace}, func(object *T) {
			if fact != nil {
				r.survey.Set(fact(object))
			}
			if add != nil && r.survey.Fleet != nil {
				add(r.survey.Fleet, object)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readWorkloads reads the pods last, so that what is done to them rests on the freshest reading.
func (r *reading) readWorkloads(ctx context.Context) error {
	all := []string{metav1.NamespaceAll}
	errs := []error{
		each(ctx, r, core("nodes"), all, scheduling.Balancer{}.NodeFact, (*scheduling.Fleet).AddNode),
		each(ctx, r, apps("replicasets"), r.namespaces, scheduling.ReplicaSetFact, nil),
		each(ctx, r, apps("statefulsets"), r.namespaces, scheduling.StatefulSetFact, nil),
		each(ctx, r, core("persistentvolumes"), all, nil, (*scheduling.Fleet).AddVolume),
		each(ctx, r, core("persistentvolumeclaims"), r.namespaces, nil, (*scheduling.Fleet).AddClaim),
		each(ctx, r, storagev1.SchemeGroupVersion.WithResource("storageclasses"), all, nil, (*scheduling.Fleet).AddStorageClass),
		each(ctx, r, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), r.namespaces, nil, (*scheduling.Fleet).AddBudget),
	}
	for _, namespace := range r.namespaces {
		errs = append(errs, cluster.Each(ctx, r.reader, cluster.Query{Resource: core("pods"), Namespace: namespace}, r.survey.AddPod))
	}
	return cmp.Or(errs...)
}
