package nodepools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

const (
	machineDeployment, machineSet, machinePool = "MachineDeployment", "MachineSet", "MachinePool"

	deploymentLabel = "cluster.x-k8s.io/deployment-name"
)

// clusterAPI is the provider whose pools are MachineDeployments, MachineSets and MachinePools.
type clusterAPI struct {
	types.NamespacedName
	remote bool
}

func connectClusterAPI(settings config.NodePools) (provider, *cluster.Live, error) {
	name, err := settings.ClusterAPI()
	c := clusterAPI{name, settings.CAPIKubeconfig != ""}
	if err != nil || !c.remote {
		return c, nil, err
	}
	remote, err := cluster.ConnectManagement(settings.CAPIKubeconfig)
	if err != nil {
		err = fmt.Errorf("EVENKEEL_CAPI_KUBECONFIG: %w", err)
	}
	return c, &remote, err
}

type capiCluster struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Paused   bool `json:"paused"`
		Topology struct {
			Workers struct {
				MachineDeployments []topologyEntry `json:"machineDeployments"`
				MachinePools       []topologyEntry `json:"machinePools"`
			} `json:"workers"`
		} `json:"topology"`
	} `json:"spec"`
}

type topologyEntry struct {
	Name     string `json:"name"`
	Replicas *int   `json:"replicas"`
}

// A scalable is a pool of any of the three kinds, in either version.
type scalable struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ClusterName string          `json:"clusterName"`
		Replicas    *int            `json:"replicas"`
		Paused      bool            `json:"paused"`
		Template    machineTemplate `json:"template"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64       `json:"observedGeneration"`
		Conditions         []condition `json:"conditions"`
		// NodeRefs are a MachinePool's nodes.
		NodeRefs []struct{} `json:"nodeRefs"`
		// V1Beta2 is where v1beta1 has the newer conditions.
		V1Beta2 struct {
			Conditions []condition `json:"conditions"`
		} `json:"v1beta2"`
	} `json:"status"`

	kind, poolName string
}

func resourceOf(kind string) string { return strings.ToLower(kind) + "s" }

func (c clusterAPI) find(ctx context.Context, reader cluster.Reader) error {
	_, _, err := c.readCluster(ctx, reader)
	return err
}

// readCluster also returns the version that is served.
func (c clusterAPI) readCluster(ctx context.Context, reader cluster.Reader) (found *capiCluster, _ string, _ error) {
	for _, version := range capiVersions {
		query := cluster.Query{Resource: capi(version, "clusters"), Namespace: c.Namespace, Name: c.Name}
		err := cluster.Each(ctx, reader, query, func(object *capiCluster) { found = object })
		if found != nil || err != nil && !apierrors.IsNotFound(err) {
			return found, version, err
		}
	}
	where := "this cluster, which is where we look with no EVENKEEL_CAPI_KUBECONFIG"
	if c.remote {
		where = "the management cluster"
	}
	return nil, "", fmt.Errorf("there is no Cluster API cluster %s, of v1beta2 or v1beta1, in %s", c, where)
}

func (c clusterAPI) read(ctx context.Context, reader cluster.Reader) (p pools, err error) {
	owner, version, err := c.readCluster(ctx, reader)
	if err != nil {
		return p, err
	}
	p.Provider, p.Cluster = "Cluster API", owner.Metadata
	p.locate = func(kind string, patch *cluster.Patch) { patch.Resource = capi(version, resourceOf(kind)) }
	all, err := c.readScalables(ctx, reader, version)
	if err != nil {
		return p, err
	}
	if p.Machines, err = readMachines(ctx, reader, version, c.Namespace, c.Name); err != nil {
		return p, err
	}
	machineCounts := assignMachines(p.Machines, all)
	templates := infrastructureTemplates{reader: reader, namespace: c.Namespace}
	for _, s := range all {
		pool := s.pool(owner)
		if pool.LeftAlone == "" {
			template, err := templates.get(ctx, s.Spec.Template.Spec.InfrastructureRef)
			if err != nil {
				pool.Undescribed = "its infrastructure template cannot be read: " + err.Error()
			}
			s.fill(&pool, template, machineCounts[s.poolName] > 0)
			// A node with no Machine would look like a machine that never came, and be given back with no drain.
			pool.Unobserved = pool.Unobserved || len(s.Status.NodeRefs) > machineCounts[s.poolName]
		}
		p.Pools = append(p.Pools, pool)
	}
	return p, ctx.Err()
}

// readScalables leaves out the MachineSets of MachineDeployments, which copy their annotations.
func (c clusterAPI) readScalables(ctx context.Context, reader cluster.Reader, version string) ([]*scalable, error) {
	var all []*scalable
	taken := map[string]bool{}
	for _, kind := range []string{machineDeployment, machineSet, machinePool} {
		query := cluster.Query{Resource: capi(version, resourceOf(kind)), Namespace: c.Namespace}
		err := cluster.Each(ctx, reader, query, func(s *scalable) {
			if s.Spec.ClusterName != c.Name || controllerOf(&s.Metadata).Kind == machineDeployment {
				return
			}
			if s.kind, s.poolName, s.Metadata.ManagedFields = kind, s.Metadata.Name, nil; taken[s.poolName] {
				s.poolName = strings.ToLower(kind) + "/" + s.poolName
			}
			all, taken[s.poolName] = append(all, s), true
		})
		if err != nil && !apierrors.IsNotFound(err) { // MachinePools are optional.
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b *scalable) int { return cmp.Compare(a.poolName, b.poolName) })
	return all, nil
}

func controllerOf(object metav1.Object) metav1.OwnerReference {
	return *cmp.Or(metav1.GetControllerOfNoCopy(object), &metav1.OwnerReference{})
}

// assignMachines goes by a Machine's owner if that is a pool, and else by the label that names its MachineDeployment.
func assignMachines(machines []scheduling.Machine, all []*scalable) (machineCounts map[string]int) {
	type key struct{ kind, name string }
	names := map[key]string{}
	for _, s := range all {
		names[key{s.kind, s.Metadata.Name}] = s.poolName
	}
	machineCounts = map[string]int{}
	for i := range machines {
		m, owner := &machines[i], controllerOf(&machines[i])
		m.Pool = cmp.Or(names[key{owner.Kind, owner.Name}], names[key{machineDeployment, m.Labels[deploymentLabel]}])
		machineCounts[m.Pool]++
	}
	return machineCounts
}

func (s *scalable) pool(owner *capiCluster) scheduling.MachinePool {
	rollout, _ := findCondition(slices.Concat(s.Status.Conditions, s.Status.V1Beta2.Conditions), "RollingOut")
	return scheduling.MachinePool{
		Name: s.poolName, Quantity: *cmp.Or(s.Spec.Replicas, new(0)),
		Object:     &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: s.kind}, ObjectMeta: s.Metadata},
		LeftAlone:  s.whyLeftAlone(owner),
		RollingOut: rollout.Status == corev1.ConditionTrue,
		Unobserved: s.Status.ObservedGeneration > 0 && s.Status.ObservedGeneration < s.Metadata.Generation,
	}
}

func (s *scalable) whyLeftAlone(owner *capiCluster) string {
	own := annotations(s.Metadata.Annotations)
	switch {
	case !own.hasAny(api.NodeGroupMinAnnotation, api.NodeGroupMaxAnnotation, api.PoolWindowsAnnotation):
		return noBounds
	case s.Metadata.DeletionTimestamp != nil:
		return "it is being deleted"
	case s.Spec.Paused || own.hasAny(api.PausedAnnotation):
		return "it is paused"
	case owner.Spec.Paused || metav1.HasAnnotation(owner.Metadata, api.PausedAnnotation):
		return "its Cluster is paused"
	case own.hasAny(api.ReplicasManagedByAnnotation) && own[api.ReplicasManagedByAnnotation] != "false":
		return "it is annotated " + api.ReplicasManagedByAnnotation
	case s.ownedByRancher():
		return "Rancher owns it, and would set its replicas back; use the provider rancher"
	case s.sizedByTopology(owner):
		return "the Cluster's topology sets its replicas"
	}
	return ""
}

func (s *scalable) ownedByRancher() bool {
	return s.Spec.Template.Metadata.Labels[api.MachinePoolLabel] != "" ||
		slices.ContainsFunc(s.Metadata.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return strings.HasPrefix(owner.APIVersion, rancherClusters.Group+"/")
		})
}

func (s *scalable) sizedByTopology(owner *capiCluster) bool {
	workers := owner.Spec.Topology.Workers
	entries, label := workers.MachineDeployments, "topology.cluster.x-k8s.io/deployment-name"
	if s.kind == machinePool {
		entries, label = workers.MachinePools, "topology.cluster.x-k8s.io/pool-name"
	}
	return slices.ContainsFunc(entries, func(e topologyEntry) bool {
		return e.Name == s.Metadata.Labels[label] && e.Replicas != nil
	})
}

// fill reads the settings of a pool that has opted in.
func (s *scalable) fill(pool *scheduling.MachinePool, template infrastructureTemplate, hasMachines bool) {
	own := annotations(s.Metadata.Annotations)
	s.Spec.Template.describe(pool, template)
	err := cmp.Or(own.bounds(pool, api.NodeGroupMinAnnotation, api.NodeGroupMaxAnnotation, "0"), own.capacity(pool))
	switch {
	case err != nil:
		pool.LeftAlone, pool.Invalid = err.Error(), true
	case s.Spec.Replicas == nil || pool.Quantity < 0:
		pool.LeftAlone, pool.Invalid = "it has no replicas of 0 or more", true
	case pool.Max == 0 && len(pool.Windows) == 0:
		pool.LeftAlone = "its maximum is 0, which for cluster-autoscaler means that it is not scaled"
	// An empty one has Machines once it grows, if its provider says so or we have sized it before.
	case s.kind == machinePool && !hasMachines && template.Status.MachineKind == "" &&
		!own.hasAny(api.PoolRecordAnnotation(s.Metadata.Name)):
		pool.LeftAlone = "it has no Machines, so we could not choose which node goes"
	}
}
