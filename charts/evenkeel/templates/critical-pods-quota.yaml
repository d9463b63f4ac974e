{{- $critical := false -}}
{{- range append (values .Values.jobs) .Values.webhook -}}
{{- $critical = or $critical (hasPrefix "system-" (.priorityClassName | default "")) -}}
{{- end -}}
{{- if and $critical (ne .Release.Namespace "kube-system") -}}
# Some clusters, GKE's among them, admit critical pods outside kube-system only where a quota
# covers them. This one is meant to allow, not to limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "evenkeel.metadata" (list . (printf "%s-critical-pods" (include "evenkeel.name" .))) | nindent 2 }}
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-cluster-critical, system-node-critical]
{{- end }}
