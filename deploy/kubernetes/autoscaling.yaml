# Needs KEDA, and a Prometheus that scrapes the pods.
# KEDA's own Kafka scaler counts from committed offsets. One long call holds its partition's offset back, so that lag
# grows on an idle service, and no replica would shrink it. reach_consumer_lag counts only what nobody has fetched.
# A group with no member cannot report that, so its committed lag stands in.
# A service fetches a window of records ahead of its work, so CPU is the earlier signal.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: reach-router}
spec:
  scaleTargetRef: {name: reach-router}
  minReplicaCount: 2
  maxReplicaCount: 6  # kafka_options.partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:  # each change of size pauses the group for a moment
        scaleDown: {stabilizationWindowSeconds: 600, policies: [{type: Pods, value: 1, periodSeconds: 120}]}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: >-
          (max(reach_group_lag{group="reach.router.tasks"}) and max(reach_group_members{group="reach.router.tasks"}) == 0)
          or sum(reach_consumer_lag{group="reach.router.tasks"})
        threshold: "100"
    - {type: cpu, metricType: AverageValue, metadata: {value: 700m}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: reach-gateway}
spec:
  scaleTargetRef: {name: reach-gateway}
  minReplicaCount: 2
  maxReplicaCount: 6  # kafka_options.partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:  # each change of size pauses the group for a moment
        scaleDown: {stabilizationWindowSeconds: 600, policies: [{type: Pods, value: 1, periodSeconds: 120}]}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: >-
          (max(reach_group_lag{group="reach.gateway.calls"}) and max(reach_group_members{group="reach.gateway.calls"}) == 0)
          or sum(reach_consumer_lag{group="reach.gateway.calls"})
        threshold: "100"
    - {type: cpu, metricType: AverageValue, metadata: {value: 700m}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: reach-adapter}
spec:
  scaleTargetRef: {name: reach-adapter}
  minReplicaCount: 2
  maxReplicaCount: 6  # kafka_options.partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:  # each change of size pauses the group for a moment
        scaleDown: {stabilizationWindowSeconds: 600, policies: [{type: Pods, value: 1, periodSeconds: 120}]}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: >-
          (max(reach_group_lag{group="reach.adapter.results"}) and max(reach_group_members{group="reach.adapter.results"}) == 0)
          or sum(reach_consumer_lag{group="reach.adapter.results"})
        threshold: "100"
    - {type: cpu, metricType: AverageValue, metadata: {value: 700m}}
