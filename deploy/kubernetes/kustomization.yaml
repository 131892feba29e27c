# The four services. docs/how-to/deploy.md lists what you provide, such as Kafka, Redis, KEDA and two Secrets.
namespace: agent-reach
resources: [registry, router, gateway, adapter, gateway-service.yaml, autoscaling.yaml, pod-monitor.yaml]
images:
  - {name: agent-reach, newName: agent-reach, newTag: 0.1.0}  # where you pushed deploy/Dockerfile's image
configMapGenerator:
  - {name: reach-config, files: [reach.yaml]}  # named by its content, so a change rolls the pods
