image:
  # Build the Dockerfile, push it where your cluster can pull from, and name it here.
  repository: evenkeel
  # Empty means the chart's appVersion.
  tag: ""
  # A sha256:... digest, which is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# If set, only pods of these namespaces are placed, and rights on pods are granted only there.
# The namespaces must exist.
namespaces: []
# Pods of these namespaces never reach the webhook.
excludedNamespaces:
  - kube-system
excludeOwnNamespace: true

# debug, info, warn or error.
logLevel: info

crds:
  # Turn off if the PlacementPolicy CRD is already installed, as by Azure's plugin.
  placementPolicy: true

certManager:
  # Let cert-manager issue the certificate and inject caBundle, in place of the webhook itself.
  enabled: false
  # An issuer that fills in ca.crt: {name, kind, group}. Empty makes a private CA.
  issuerRef: {}

webhook:
  # Fail refuses pods while the webhook is unreachable, where Ignore admits them unplaced.
  podFailurePolicy: Ignore
  # Hand pods that name Azure's scheduler to the default one.
  replaceAzureScheduler: true
  # Annotations of the MutatingWebhookConfiguration. On AKS: admissions.enforcer/disabled: "true".
  configurationAnnotations: {}

  # For clusters whose API server cannot reach pod addresses, such as EKS with an overlay network.
  hostNetwork: false
  port: 9443
  healthPort: 8080
  servicePort: 443
  # How long a stopping pod keeps answering, while the Service moves on.
  shutdownDelaySeconds: 5

  resources:
    requests:
      cpu: 100m
      memory: 128Mi
    limits:
      memory: 256Mi
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
