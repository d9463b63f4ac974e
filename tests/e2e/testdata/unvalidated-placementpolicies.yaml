# Stands in for Azure's CRD, whose one trait that matters here is that it stores malformed policies.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placementpolicies.placement-policy.scheduling.x-k8s.io
spec:
  group: placement-policy.scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PlacementPolicy, plural: placementpolicies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
