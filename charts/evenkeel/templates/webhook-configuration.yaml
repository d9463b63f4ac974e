{{- $excluded := .Values.excludedNamespaces | default list -}}
{{- if .Values.excludeOwnNamespace }}
{{- $excluded = append $excluded .Release.Namespace }}
{{- end }}
{{- range .Values.namespaces }}
{{- if has . $excluded }}
{{- fail (printf "namespace %s is in namespaces, but excludedNamespaces or excludeOwnNamespace leaves it out" .) }}
{{- end }}
{{- end }}
{{- $annotations := deepCopy (.Values.webhook.configurationAnnotations | default dict) -}}
{{- if .Values.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "evenkeel.webhook.name" .)) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "evenkeel.name" . | quote }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- include "evenkeel.texts" . | nindent 4 }}
  {{- end }}
webhooks:
  - name: pods.evenkeel.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # A later webhook may change the labels or the affinity that the decision rested on.
    reinvocationPolicy: IfNeeded
    failurePolicy: {{ .Values.webhook.podFailurePolicy }}
    timeoutSeconds: 2
    clientConfig:
      service:
        name: {{ include "evenkeel.webhook.name" . | quote }}
        namespace: {{ quote .Release.Namespace }}
        port: {{ .Values.webhook.servicePort }}
        path: /mutate-pods
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: evenkeel.io/ignore, operator: NotIn, values: ["true"]}
    namespaceSelector:
      matchExpressions:
        - {key: evenkeel.io/ignore, operator: NotIn, values: ["true"]}
        {{- with $excluded }}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ uniq . | toJson }}}
        {{- end }}
        {{- with .Values.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq . | toJson }}}
        {{- end }}
