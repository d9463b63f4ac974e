{{- define "evenkeel.job.typha.prefix" }}EVENKEEL_TYPHA_{{ end -}}

{{- define "evenkeel.job.typha.env" -}}
{{- include "evenkeel.env" (dict
  "EVENKEEL_TYPHA_TARGET" .target
  "EVENKEEL_TYPHA_RULE" (ternary (toJson .rule) .rule (kindIs "map" .rule))
  "EVENKEEL_TYPHA_SCALE_DOWN_DELAY" .scaleDownDelay) -}}
{{- end -}}

{{/* Deployments everywhere, since another autoscaler for Typha may run in any namespace. */}}
{{- define "evenkeel.job.typha.readRules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list]
{{- end -}}

{{- define "evenkeel.job.typha.targetRules" }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list]
{{- if not .dryRun }}
- apiGroups: [apps]
  resources: [deployments/scale]
  resourceNames: [{{ .target | default "calico-typha" | base | quote }}]
  verbs: [patch]
{{- include "evenkeel.job.eventRules" . }}
{{- end }}
{{- end -}}

{{- define "evenkeel.job.typha.grants" -}}
{{- include "evenkeel.grant" (merge (dict "rules" (include "evenkeel.job.typha.readRules" .job)) .) -}}
{{- /* With no target these are for the whole cluster, because calico-system may not exist to hold a Role. */ -}}
{{- $namespace := .job.target | default "" | splitList "/" | first -}}
{{- include "evenkeel.grant" (merge (dict "name" (print .name "-target") "namespace" $namespace "rules" (include "evenkeel.job.typha.targetRules" .job)) .) -}}
{{- end -}}
