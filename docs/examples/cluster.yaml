# A small cluster to try `evenkeel plan -f` on: six nodes, a PodSplit that is new, a Deployment that
# predates it, Calico Typha, and Antrea's Egresses. It is the kind of text that `kubectl get -o yaml` prints, cut down.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: on-demand-1
    labels: {kubernetes.io/os: linux, kubernetes.io/hostname: on-demand-1, topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: on-demand}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata:
    name: on-demand-2
    labels: {kubernetes.io/os: linux, kubernetes.io/hostname: on-demand-2, topology.kubernetes.io/zone: b, karpenter.sh/capacity-type: on-demand}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata:
    name: on-demand-3
    labels: {kubernetes.io/os: linux, kubernetes.io/hostname: on-demand-3, topology.kubernetes.io/zone: c, karpenter.sh/capacity-type: on-demand}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-1
    labels: {kubernetes.io/os: linux, kubernetes.io/hostname: spot-1, topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: spot}
  spec: {taints: [{key: spot, effect: NoSchedule}]}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-2
    labels: {kubernetes.io/os: linux, kubernetes.io/hostname: spot-2, topology.kubernetes.io/zone: b, karpenter.sh/capacity-type: spot}
  spec: {taints: [{key: spot, effect: NoSchedule}]}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-3
    labels: {kubernetes.io/os: linux, kubernetes.io/hostname: spot-3, topology.kubernetes.io/zone: c, karpenter.sh/capacity-type: spot}
  spec: {taints: [{key: spot, effect: NoSchedule}]}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: evenkeel.io/v1alpha1
kind: PodSplit
metadata: {name: shop, namespace: shop}
spec:
  podSelector: {matchLabels: {tier: web}}
  groups:
    - {name: on-demand, base: 2, weight: 30, nodeSelector: {matchLabels: {karpenter.sh/capacity-type: on-demand}}}
    - {name: spot, weight: 70, nodeSelector: {matchLabels: {karpenter.sh/capacity-type: spot}}, tolerations: [{key: spot, operator: Exists}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  replicas: 12
  selector: {matchLabels: {app: storefront, tier: web}}
  template:
    metadata: {labels: {app: storefront, tier: web}}
    spec: {containers: [{name: storefront, image: storefront, resources: {requests: {cpu: 250m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: checkout, tier: web}}
  template:
    metadata: {labels: {app: checkout, tier: web}}
    spec: {containers: [{name: checkout, image: checkout, resources: {requests: {cpu: 250m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: calico-typha, namespace: kube-system}
spec:
  replicas: 1
  selector: {matchLabels: {k8s-app: calico-typha}}
  template:
    metadata: {labels: {k8s-app: calico-typha}}
    spec: {containers: [{name: calico-typha, image: calico-typha, resources: {requests: {cpu: 250m}}}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-5f6d8c7b9-b7k2p
  namespace: shop
  labels: {app: checkout, tier: web, pod-template-hash: 5f6d8c7b9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-5f6d8c7b9, uid: checkout, controller: true}]
spec: {nodeName: on-demand-1, containers: [{name: checkout, image: checkout, resources: {requests: {cpu: 250m}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-5f6d8c7b9-m4x9q
  namespace: shop
  labels: {app: checkout, tier: web, pod-template-hash: 5f6d8c7b9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-5f6d8c7b9, uid: checkout, controller: true}]
spec: {nodeName: on-demand-2, containers: [{name: checkout, image: checkout, resources: {requests: {cpu: 250m}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-5f6d8c7b9-t8w5z
  namespace: shop
  labels: {app: checkout, tier: web, pod-template-hash: 5f6d8c7b9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-5f6d8c7b9, uid: checkout, controller: true}]
spec: {nodeName: on-demand-3, containers: [{name: checkout, image: checkout, resources: {requests: {cpu: 250m}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: crd.antrea.io/v1beta1
kind: ExternalIPPool
metadata: {name: partners}
spec:
  ipRanges: [{cidr: 198.51.100.0/28}]
  nodeSelector: {matchLabels: {karpenter.sh/capacity-type: on-demand}}
---
apiVersion: crd.antrea.io/v1beta1
kind: Egress
metadata: {name: payments}
spec: {appliedTo: {podSelector: {matchLabels: {calls: payments}}}, egressIP: 198.51.100.1, externalIPPool: partners}
status: {egressNode: on-demand-3}
---
apiVersion: crd.antrea.io/v1beta1
kind: Egress
metadata: {name: shipping}
spec: {appliedTo: {podSelector: {matchLabels: {calls: shipping}}}, egressIP: 198.51.100.2, externalIPPool: partners}
status: {egressNode: on-demand-1}
---
apiVersion: crd.antrea.io/v1beta1
kind: Egress
metadata: {name: mail}
spec: {appliedTo: {podSelector: {matchLabels: {calls: mail}}}, egressIP: 198.51.100.3, externalIPPool: partners}
status: {egressNode: on-demand-1}
