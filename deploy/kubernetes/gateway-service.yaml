apiVersion: v1
kind: Service
metadata: {name: reach-gateway}
spec:
  selector: {app.kubernetes.io/name: agent-reach, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8400, targetPort: http}
