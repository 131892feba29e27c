# Needs the Prometheus Operator. Add the labels that your Prometheus's podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: reach}
spec:
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [app.kubernetes.io/component]
  selector:
    matchLabels: {app.kubernetes.io/name: agent-reach}
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: 15s}
