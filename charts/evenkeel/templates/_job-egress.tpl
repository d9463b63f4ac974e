{{- define "evenkeel.job.egress.prefix" }}EVENKEEL_EGRESS_{{ end -}}

{{- define "evenkeel.job.egress.rulesEnv" -}}
{{- $rules := list -}}
{{- range .capacityRules -}}
{{- $selector := regexReplaceAll ",?\\s*\\n\\s*" (trim .selectNodes) "," | default "*" -}}
{{- $rules = append $rules (printf "%s: %d" $selector (int .capacity)) -}}
{{- end -}}
{{- include "evenkeel.env" (dict "EVENKEEL_EGRESS_CAPACITY_RULES" (join "; " $rules)) -}}
{{- end -}}

{{- define "evenkeel.job.egress.env" -}}
{{- include "evenkeel.env" (dict
  "EVENKEEL_EGRESS_MODE" .mode
  "EVENKEEL_EGRESS_DEFAULT_CAPACITY" .defaultCapacity
  "EVENKEEL_EGRESS_TOLERANCE" .tolerance
  "EVENKEEL_EGRESS_DRAIN_CORDONED" .drainCordoned) -}}
{{- include "evenkeel.job.egress.rulesEnv" . -}}
{{- end -}}

{{/* An observer with no rules has nothing to write. */}}
{{- define "evenkeel.job.egress.rules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list{{ if and (not .dryRun) (or .capacityRules (eq (toString .mode) "balance")) }}, patch{{ end }}]
- apiGroups: [crd.antrea.io]
  resources: [egresses, externalippools]
  verbs: [list]
{{- end -}}

{{- define "evenkeel.job.egress.grants" -}}
{{- include "evenkeel.grant" (merge (dict "rules" (include "evenkeel.job.egress.rules" .job)) .) -}}
{{- include "evenkeel.job.nodeEventsGrant" . -}}
{{- end -}}

{{/* Not empty if the webhook gives joining nodes their capacity. */}}
{{- define "evenkeel.egress.admitsNodes" -}}
{{- with (include "evenkeel.enabledJobs" . | fromJson).egress -}}
{{- if and .admitNodes .capacityRules (not .dryRun) }}true{{ end -}}
{{- end -}}
{{- end -}}
