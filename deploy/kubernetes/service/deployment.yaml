apiVersion: apps/v1
kind: Deployment
metadata: {name: reach}
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: agent-reach}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-reach}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8400"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named reach or reach-gateway would set REACH_* variables
      terminationGracePeriodSeconds: 60  # the pause below, drain_s for waiting callers, and again for running calls
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: agent-reach}
      containers:
        - name: reach
          image: agent-reach
          args: [run, $(SERVICE)]
          env:
            - name: SERVICE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/component']"}}
            - {name: REACH_CONFIG, value: /etc/reach/config/reach.yaml}
          envFrom:
            - secretRef: {name: reach-env}
          ports:
            - {name: http, containerPort: 8400}
          # Liveness asks only for the process: a restart does not mend Kafka or Redis.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          # Not /readyz?strict: a full Redis would then cut every gateway off from its providers and waiting callers.
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 6}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}  # until no proxy sends new requests here
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/reach/config, readOnly: true}
            - {name: keys, mountPath: /etc/reach/keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: reach-config}}
        - {name: keys, secret: {secretName: reach-keys}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
