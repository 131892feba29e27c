# The four services. Kafka, Redis, KEDA and the Secrets reach-env and reach-keys are yours: see docs/how-to/deploy.md.
namespace: agent-reach
resources: [registry, router, gateway, adapter, gateway-service.yaml, autoscaling.yaml]
images:
  - {name: agent-reach, newName: agent-reach, newTag: 0.1.0}  # where you pushed deploy/Dockerfile's image
configMapGenerator:
  - {name: reach-config, files: [reach.yaml]}  # named by its content, so a change rolls the pods
