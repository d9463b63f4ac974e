image:
  # Push the image where your cluster can pull from, with `task image`, and name it here.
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
  podSplit: true

certManager:
  # Let cert-manager issue the certificate and inject caBundle, in place of the webhook itself.
  enabled: false
  # An issuer that fills in ca.crt: {name, kind, group}. Empty makes a private CA.
  issuerRef: {}

webhook:
  # One decides and the others forward to it, so more add safety and not speed.
  replicas: 2
  # Fail refuses pods while the webhook is unreachable, where Ignore admits them unplaced.
  podFailurePolicy: Ignore
  # How long the API server waits for a replica that hangs, from 1 to 10.
  timeoutSeconds: 2
  # Hand pods that name Azure's scheduler to the default one.
  replaceAzureScheduler: true
  # Annotations of the MutatingWebhookConfiguration. On AKS: admissions.enforcer/disabled: "true".
  configurationAnnotations: {}

  # PEM certificates of the CA of the API server's client certificate. If set, only callers that it has
  # signed are answered, so set it only where the API server is configured to show one.
  clientCA: ""
  # The common or DNS names that such a caller may have. Empty is any.
  clientNames: []

  # For clusters whose API server cannot reach pod addresses, such as EKS with an overlay network.
  # Each replica then needs a node of its own.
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
    # Raise this too, if you raise the request past it.
    limits:
      memory: 256Mi
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  # A preferred podAntiAffinity here replaces ours, which keeps replicas apart on nodes with no zone.
  affinity: {}
  podAnnotations: {}
  podLabels: {}

# Both need the Prometheus Operator's CRDs.
monitoring:
  serviceMonitor:
    enabled: false
    # Labels by which your Prometheus selects it, such as release: kube-prometheus-stack.
    labels: {}
    # Such as 30s. Empty is Prometheus's own.
    interval: ""
  # A PrometheusRule.
  alerts:
    enabled: false
    # Labels by which your Prometheus selects it.
    labels: {}
    # Labels on every alert, for routing. A severity here replaces ours.
    alertLabels: {}
    # Alert when the certificate has fewer days left. Lower it for an issuer that renews later than that.
    certificateDays: 14

# Closes every port of our pods but the webhook's two. Outgoing traffic is left as it is.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may make admission calls. Empty is anyone, since no selector fits every
  # cluster's API server. A list that leaves it out stops all placement. The replicas are always added.
  admissionFrom: []
  # Peers that may read metrics. Empty is anyone.
  # - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  metricsFrom: []

# Run all enabled jobs in one Deployment, in place of the CronJobs. It allows schedules such as
# "@every 10s". Its pod takes jobs.defaults, and its ServiceAccount has the rights of all those jobs.
cron:
  enabled: false

jobs:
  # Any of these may also be set under one job, where it replaces the default whole.
  defaults:
    # Report the changes and make none. The job then has only the rights to read.
    dryRun: false
    # A degraded run shows in the stored result and in Events. true also fails its Job.
    failOnDegraded: false
    # The zone of the schedule, which may not name one itself.
    timeZone: Etc/UTC
    activeDeadlineSeconds: 300
    startingDeadlineSeconds: 120
    # Retries of a run that failed. Bad settings are not retried.
    backoffLimit: 2
    successfulJobsHistoryLimit: 1
    failedJobsHistoryLimit: 3
    resources:
      requests:
        cpu: 50m
        memory: 64Mi
      limits:
        memory: 256Mi
    priorityClassName: ""
    nodeSelector:
      kubernetes.io/os: linux
    tolerations: []
    affinity: {}
    podAnnotations: {}
    podLabels: {}

  # Renumbers pods that missed their policy, and writes each PodSplit's status.
  placement:
    enabled: true
    schedule: "* * * * *"
    maxChanges: 500
    # The right to evict and delete pods. It is used only for a policy that asks for rebalancing or fallback.
    allowEvictions: false
    # How long a group stays unavailable, or a move that missed is not tried again. It doubles with each failure.
    retryAfter: 5m

  # Spreads nodes over the addresses of an NFS load balancer.
  lbip:
    enabled: false
    schedule: "*/5 * * * *"
    maxChanges: 500
    # Spelled as in the driver's own --ip-addresses.
    addresses: []
    # By address; 1 where none is given.
    weights: {}
    # A label selector for the nodes that get an address, such as "pool in (a, b)". Empty is all.
    selectNodes: ""
    # A TCP port to check on each address, such as 2049. 0 is no check.
    probePort: 0
    # Also give nodes their address as they join. Off in a dry run.
    admitNodes: true
    annotation: nfs.lb.csi.storage.gke.io/assigned-ip
    driver: nfs.lb.csi.storage.gke.io

  # Recomputes Antrea's egress schedule, and can even it out.
  egress:
    enabled: false
    schedule: "*/5 * * * *"
    # observe, or balance to lower capacities and drain nodes.
    mode: observe
    # The most addresses that one run moves.
    maxChanges: 100
    # The agents' maxEgressIPsPerNode.
    defaultCapacity: 255
    # How far a node may be over its share, in percent.
    tolerance: 5
    # Treat a cordoned node as one annotated evenkeel.io/drain-egress.
    drainCordoned: false
    # Your limits on nodes. The first that matches applies:
    # - {selectNodes: node.kubernetes.io/instance-type=m5.large, capacity: 9}
    capacityRules: []
    # Also apply those as nodes join. Off in a dry run.
    admitNodes: true

  # Scales Calico Typha with the number of nodes.
  typha:
    enabled: false
    schedule: "* * * * *"
    # namespace/name. Empty looks for calico-typha in calico-system and kube-system.
    target: ""
    # Unset means tigera. Or cluster-proportional-autoscaler's parameters, as YAML or as a string of JSON:
    # rule: {linear: {nodesPerReplica: 100, min: 2}}
    scaleDownDelay: 10m

  # Sizes Rancher's machine pools by demand and by the clock.
  nodepools:
    enabled: false
    schedule: "* * * * *"
    # The most pools grown, plus removals begun, in one run.
    maxChanges: 10
    # It is needed most when the cluster is full.
    priorityClassName: system-cluster-critical
    # Rancher's provisioning Cluster object. An empty namespace is the config file's, or else fleet-default.
    clusterName: ""
    clusterNamespace: ""
    # A Secret of yours in the release's namespace, and its keys. With no name, Rancher's objects are in this cluster.
    secret:
      name: ""
      urlKey: url
      tokenKey: token
      # A private CA, as PEM.
      caKey: ""
      # cluster-autoscaler's config file, which then stands in for the URL and the token.
      configKey: ""
    # Off, the job removes no node and may not evict pods.
    scaleDown: true
    # A node is underused below this percentage of both CPU and memory.
    underused: 50
    unneededTime: 10m
    delayAfterAdd: 10m
    joinTimeout: 15m
    drainTimeout: 10m
