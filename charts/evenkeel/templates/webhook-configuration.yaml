{{- $excluded := include "evenkeel.webhook.excluded" . | fromJsonArray -}}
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
  - {{- include "evenkeel.webhook.hook" (list . (list "CREATE") "pods") | nindent 4 }}
    failurePolicy: {{ .Values.webhook.podFailurePolicy }}
    {{- include "evenkeel.webhook.served" . | nindent 4 }}
    # The webhook leaves these pods alone, so they must not wait for it. It may need some of them, such as the CNI's.
    matchConditions:
      - name: not-of-a-daemonset
        expression: >-
          !has(object.metadata.ownerReferences) ||
          !object.metadata.ownerReferences.exists(o, o.kind == "DaemonSet" && has(o.controller) && o.controller)
      # Mirror pods are bound too. If a later webhook binds a pod that was placed, its affinity has to come out again.
      - name: not-bound-unless-placed
        expression: >-
          !has(object.spec.nodeName) ||
          has(object.metadata.annotations) && "evenkeel.io/token" in object.metadata.annotations
  # It changes nothing. It tells the webhook of new labels, for a ClusterPodSplit, before the pods that follow them.
  - {{- include "evenkeel.webhook.hook" (list . (list "UPDATE") "namespaces") | nindent 4 }}
    failurePolicy: Ignore
    {{- include "evenkeel.webhook.served" . | nindent 4 }}
    matchConditions:
      - name: labels-change
        expression: >-
          !has(object.metadata.labels) || !has(oldObject.metadata.labels) ||
          object.metadata.labels != oldObject.metadata.labels
  {{- $keepsAddresses := include "evenkeel.lbip.admitsNodes" . }}
  {{- if or $keepsAddresses (include "evenkeel.egress.admitsNodes" .) }}
  {{- $operations := ternary (list "CREATE") (list "CREATE" "UPDATE") (empty $keepsAddresses) }}
  - {{- include "evenkeel.webhook.hook" (list . $operations "nodes") | nindent 4 }}
    # Never Fail: the webhook needs a node to run on.
    failurePolicy: Ignore
    {{- if $keepsAddresses }}
    {{- $key := .Values.jobs.lbip.annotation | default "" | trim | default "nfs.lb.csi.storage.gke.io/assigned-ip" | toJson }}
    # The CSI driver runs as a ServiceAccount and names no field manager. kubectl and the lbip job name one.
    matchConditions:
      - name: joins-or-driver-removes-address
        expression: >-
          request.operation == "CREATE" ||
          has(oldObject.metadata.annotations) && {{ $key }} in oldObject.metadata.annotations &&
          !(has(object.metadata.annotations) && {{ $key }} in object.metadata.annotations) &&
          request.userInfo.username.startsWith("system:serviceaccount:") && !has(request.options.fieldManager)
    {{- end }}
  {{- end }}
  {{- $placement := get (include "evenkeel.storingJobs" . | fromJson) "placement" | default dict }}
  # It only warns. It is among the mutating webhooks so that it shares their CA.
  - name: policies.evenkeel.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds | default 2 }}
    clientConfig:
      service:
        name: {{ include "evenkeel.webhook.name" . | quote }}
        namespace: {{ quote .Release.Namespace }}
        port: {{ .Values.webhook.servicePort }}
        path: /lint-policies{{ if not $placement.allowEvictions }}-without-evictions{{ end }}
    rules:
      - apiGroups: [evenkeel.io]
        apiVersions: [v1alpha1]
        resources: [podsplits, clusterpodsplits]
        operations: [CREATE, UPDATE]
        scope: "*"
      - apiGroups: [placement-policy.scheduling.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [placementpolicies]
        operations: [CREATE, UPDATE]
        scope: "*"

{{- /* The namespaces whose pods are never placed, as JSON. */}}
{{- define "evenkeel.webhook.excluded" -}}
{{- $own := ternary (list .Release.Namespace) list (not (empty .Values.excludeOwnNamespace)) -}}
{{- concat (.Values.excludedNamespaces | default list) $own | default list | toJson -}}
{{- end }}

{{- define "evenkeel.webhook.served" -}}
namespaceSelector:
  matchExpressions:
    - {key: evenkeel.io/ignore, operator: NotIn, values: ["true"]}
    {{- with include "evenkeel.webhook.excluded" . | fromJsonArray }}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ uniq . | toJson }}}
    {{- end }}
    {{- with .Values.namespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq . | toJson }}}
    {{- end }}
{{- end }}

{{- /* Takes (list $ operations resource). */}}
{{- define "evenkeel.webhook.hook" -}}
{{- $root := first . -}}
name: {{ last . }}.evenkeel.io
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
# A later webhook may change what the decision rested on.
reinvocationPolicy: IfNeeded
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds | default 2 }}
clientConfig:
  service:
    name: {{ include "evenkeel.webhook.name" $root | quote }}
    namespace: {{ quote $root.Release.Namespace }}
    port: {{ $root.Values.webhook.servicePort }}
    path: /mutate-{{ last . }}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [{{ last . }}]
    operations: [{{ index . 1 | join ", " }}]
    scope: "*"
objectSelector:
  matchExpressions:
    - {key: evenkeel.io/ignore, operator: NotIn, values: ["true"]}
{{- end }}
