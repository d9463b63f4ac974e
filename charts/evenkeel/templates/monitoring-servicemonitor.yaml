{{- /* With --reuse-values, a release may lack any of these keys. */ -}}
{{- $values := dig "serviceMonitor" dict (.Values.monitoring | default dict) -}}
{{- if $values.enabled -}}
{{- $name := printf "%s-metrics" (include "evenkeel.name" .) -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "evenkeel.labelledMetadata" (list . $name (include "evenkeel.selector" (list . "metrics") | fromYaml)) | nindent 2 }}
spec:
  selector:
    {{- include "evenkeel.selector" (list . "webhook") | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.webhook.healthPort }}
      targetPort: health
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "evenkeel.labelledMetadata" (list . (include "evenkeel.name" .) $values.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "evenkeel.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      {{- with $values.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
