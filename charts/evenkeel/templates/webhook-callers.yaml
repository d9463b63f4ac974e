{{- with .Values.webhook.clientCA -}}
{{- if not (contains "-----BEGIN CERTIFICATE-----" .) }}
{{- fail "webhook.clientCA must hold PEM certificates; pass a file with --set-file" }}
{{- end }}
{{- if contains "PRIVATE KEY" . }}
{{- fail "webhook.clientCA holds a private key, and would be stored in a ConfigMap" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evenkeel.metadata" (list $ (printf "%s-callers" (include "evenkeel.webhook.name" $))) | nindent 2 }}
data:
  ca.crt: {{ toJson . }}
{{- else }}
{{- if .Values.webhook.clientNames }}
{{- fail "webhook.clientNames proves nothing without webhook.clientCA" }}
{{- end }}
{{- end }}
