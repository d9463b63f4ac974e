{{- $name := include "evenkeel.webhook.name" . -}}
{{- if not .Values.certManager.enabled -}}
# Empty: the webhook fills it, so that the chart renders no key and GitOps tools see no drift.
apiVersion: v1
kind: Secret
type: Opaque
metadata:
  {{- include "evenkeel.metadata" (list . (include "evenkeel.webhook.secret" .)) | nindent 2 }}
{{- else }}
{{- $ca := printf "%s-ca" $name -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "evenkeel.metadata" (list . $name) | nindent 2 }}
spec:
  secretName: {{ include "evenkeel.webhook.secret" . | quote }}
  dnsNames: [{{ printf "%s.%s.svc" $name .Release.Namespace | quote }}]
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" $ca) | toJson }}
{{- if not .Values.certManager.issuerRef }}
---
# A long-lived CA in between, so that renewing the certificate does not change what is trusted.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "evenkeel.metadata" (list . $ca) | nindent 2 }}
spec:
  ca:
    secretName: {{ quote $ca }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "evenkeel.metadata" (list . $ca) | nindent 2 }}
spec:
  secretName: {{ quote $ca }}
  commonName: evenkeel-ca
  isCA: true
  duration: 87600h
  issuerRef:
    name: {{ printf "%s-selfsigned" $name | quote }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "evenkeel.metadata" (list . (printf "%s-selfsigned" $name)) | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
