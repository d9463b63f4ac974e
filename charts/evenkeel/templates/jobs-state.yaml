{{- /*
Each job's Lease and result, empty, so that uninstalling removes them. They are here for disabled jobs
too: a run by hand would create them, and Helm would then refuse to enable the job.
*/ -}}
{{- $storing := include "evenkeel.storingJobs" . | fromJson }}
{{- range $name, $_ := omit .Values.jobs "defaults" }}
{{- range $kind, $version := dict "ConfigMap" "v1" "Lease" "coordination.k8s.io/v1" }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
metadata:
  {{- include "evenkeel.metadata" (list $ (printf "evenkeel-%s" $name)) | nindent 2 }}
  {{- if and (eq $kind "ConfigMap") (hasKey $storing $name) }}
  {{- $job := get $storing $name }}
  annotations:
    evenkeel.io/schedule: {{ printf "CRON_TZ=%s %s" $job.timeZone (trim $job.schedule) | toJson }}
  {{- end }}
{{- end }}
{{- end }}
