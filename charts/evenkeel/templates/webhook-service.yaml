apiVersion: v1
kind: Service
metadata:
  {{- include "evenkeel.metadata" (list . (include "evenkeel.webhook.name" .)) | nindent 2 }}
spec:
  selector:
    {{- include "evenkeel.selector" (list . "webhook") | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.webhook.servicePort }}
      targetPort: https
