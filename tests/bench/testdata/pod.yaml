# A service's pod with a sidecar, as the API server has it when it calls a webhook: defaults filled in, about 5 KB.
apiVersion: v1
kind: Pod
metadata:
  annotations:
    checksum/config: 8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4
    prometheus.io/port: "9090"
    prometheus.io/scrape: "true"
  managedFields:
    - manager: kube-controller-manager
      operation: Update
      apiVersion: v1
      time: "2026-01-05T10:00:00Z"
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations: {.: {}, f:checksum/config: {}, f:prometheus.io/port: {}, f:prometheus.io/scrape: {}}
          f:generateName: {}
          f:labels: {.: {}, f:app: {}, f:app.kubernetes.io/version: {}, f:pod-template-hash: {}}
          f:ownerReferences: {.: {}, 'k:{"uid":"0b0f5a2e-6d0c-4f0b-9a55-3c1d2e7f8a90"}': {}}
        f:spec:
          f:containers:
            'k:{"name":"app"}':
              .: {}
              f:args: {}
              f:env:
                .: {}
                'k:{"name":"DATABASE_URL"}': &secret {.: {}, f:name: {}, f:valueFrom: {.: {}, f:secretKeyRef: {}}}
                'k:{"name":"LOG_LEVEL"}': &plain {.: {}, f:name: {}, f:value: {}}
                'k:{"name":"OTEL_EXPORTER_OTLP_ENDPOINT"}': *plain
                'k:{"name":"POD_NAME"}': {.: {}, f:name: {}, f:valueFrom: {.: {}, f:fieldRef: {}}}
              f:image: {}
              f:imagePullPolicy: {}
              f:livenessProbe: &probe {.: {}, f:failureThreshold: {}, f:httpGet: {.: {}, f:path: {}, f:port: {}, f:scheme: {}}, f:periodSeconds: {}, f:successThreshold: {}, f:timeoutSeconds: {}}
              f:name: {}
              f:ports: {.: {}, 'k:{"containerPort":8080,"protocol":"TCP"}': {.: {}, f:containerPort: {}, f:name: {}, f:protocol: {}}}
              f:readinessProbe: *probe
              f:resources: &resources {.: {}, f:limits: {.: {}, f:memory: {}}, f:requests: {.: {}, f:cpu: {}, f:memory: {}}}
              f:terminationMessagePath: {}
              f:terminationMessagePolicy: {}
              f:volumeMounts: {.: {}, 'k:{"mountPath":"/etc/app"}': {.: {}, f:mountPath: {}, f:name: {}}}
            'k:{"name":"logs"}': {.: {}, f:image: {}, f:imagePullPolicy: {}, f:name: {}, f:resources: *resources, f:terminationMessagePath: {}, f:terminationMessagePolicy: {}}
          f:dnsPolicy: {}
          f:enableServiceLinks: {}
          f:restartPolicy: {}
          f:schedulerName: {}
          f:securityContext: {.: {}, f:runAsNonRoot: {}}
          f:terminationGracePeriodSeconds: {}
          f:volumes: {.: {}, 'k:{"name":"config"}': {.: {}, f:configMap: {.: {}, f:defaultMode: {}, f:name: {}}, f:name: {}}}
spec:
  containers:
    - name: app
      image: example.com/shop/app:1.2.3
      imagePullPolicy: IfNotPresent
      args: [serve, --config=/etc/app/config.yaml]
      ports: [{name: http, containerPort: 8080, protocol: TCP}]
      env:
        - {name: LOG_LEVEL, value: info}
        - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.telemetry.svc:4317"}
        - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
        - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: database, key: url}}}
      resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 4Gi}}
      livenessProbe: {httpGet: {path: /healthz, port: http, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
      readinessProbe: {httpGet: {path: /readyz, port: http, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 5, successThreshold: 1, failureThreshold: 3}
      volumeMounts:
        - {name: config, mountPath: /etc/app}
        - &token {name: kube-api-access-7x2kq, readOnly: true, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    - name: logs
      image: example.com/platform/logs:3.1.0
      imagePullPolicy: IfNotPresent
      resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}
      volumeMounts: [*token]
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
  volumes:
    - {name: config, configMap: {name: app, defaultMode: 420}}
    - name: kube-api-access-7x2kq
      projected:
        defaultMode: 420
        sources:
          - serviceAccountToken: {expirationSeconds: 3607, path: token}
          - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
          - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  securityContext: {runAsNonRoot: true}
  serviceAccountName: default
  serviceAccount: default
  restartPolicy: Always
  terminationGracePeriodSeconds: 30
  dnsPolicy: ClusterFirst
  schedulerName: default-scheduler
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  enableServiceLinks: true
