{{- /* A template, because Helm never upgrades crds/. The file asks Helm to keep it on uninstall. */ -}}
{{- if .Values.crds.placementPolicy }}
{{ .Files.Get "files/placement-policy.scheduling.x-k8s.io_placementpolicies.yaml" }}
{{- end }}
{{- if ne (toString .Values.crds.podSplit) "false" }}
{{ .Files.Get "files/evenkeel.io_podsplits.yaml" }}
{{- end }}
