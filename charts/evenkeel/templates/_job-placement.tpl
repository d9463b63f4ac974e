{{- define "evenkeel.job.placement.prefix" }}EVENKEEL_PLACEMENT_{{ end -}}

{{- define "evenkeel.job.placement.env" -}}
{{- include "evenkeel.env" (dict
  "EVENKEEL_PLACEMENT_ALLOW_EVICTIONS" (.allowEvictions | default false)
  "EVENKEEL_PLACEMENT_RETRY_AFTER" .retryAfter
  "EVENKEEL_WATCH_NAMESPACES" (join "," .release.namespaces)
  "EVENKEEL_WEBHOOK_CONFIGURATION" .release.name) -}}
{{- end -}}

{{- define "evenkeel.job.placement.clusterRules" }}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumes]
  verbs: [list]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ quote .release.name }}]
  verbs: [get]
{{- end -}}

{{- define "evenkeel.job.placement.podRules" }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list{{ if not .dryRun }}, patch{{ if .allowEvictions }}, delete{{ end }}{{ end }}]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list]
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [list]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
- apiGroups: [placement-policy.scheduling.x-k8s.io]
  resources: [placementpolicies]
  verbs: [list]
- apiGroups: [evenkeel.io]
  resources: [podsplits]
  verbs: [list]
{{- if not .dryRun }}
- apiGroups: [evenkeel.io]
  resources: [podsplits/status]
  verbs: [patch]
{{- include "evenkeel.job.eventRules" . }}
{{- if .allowEvictions }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- end }}
{{- end -}}

{{/* To see whether the webhook is up. */}}
{{- define "evenkeel.job.placement.webhookRules" }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- end -}}

{{- define "evenkeel.job.placement.grants" -}}
{{- include "evenkeel.grant" (merge (dict "rules" (include "evenkeel.job.placement.clusterRules" .job)) .) -}}
{{- include "evenkeel.grant" (merge (dict "name" (print .name "-webhook") "namespace" .root.Release.Namespace "rules" (include "evenkeel.job.placement.webhookRules" .job)) .) -}}
{{- range .job.release.namespaces | default (list "") | uniq -}}
{{- include "evenkeel.grant" (merge (dict "name" (print $.name "-pods") "namespace" . "rules" (include "evenkeel.job.placement.podRules" $.job)) $) -}}
{{- end -}}
{{- end -}}
