{{- /*
Each job's Lease and result, empty, so that uninstalling removes them. They are here for disabled jobs
too: a run by hand would create them, and Helm would then refuse to enable the job.
*/ -}}
{{- range $name, $_ := omit .Values.jobs "defaults" }}
{{- range $kind, $version := dict "ConfigMap" "v1" "Lease" "coordination.k8s.io/v1" }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
metadata:
  {{- include "evenkeel.metadata" (list $ (printf "evenkeel-%s" $name)) | nindent 2 }}
{{- end }}
{{- end }}
