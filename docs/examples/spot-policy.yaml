# Keep 40% of the pods labelled app=web on spot nodes, and the rest off them.
apiVersion: placement-policy.scheduling.x-k8s.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: web-on-spot
spec:
  enforcementMode: Strict
  podSelector:
    matchLabels:
      app: web
  nodeSelector:
    matchLabels:
      karpenter.sh/capacity-type: spot
  policy:
    action: Must
    targetSize: 40%
