resources: [../service]
nameSuffix: -registry
labels:
  - {pairs: {app.kubernetes.io/component: registry}, includeSelectors: true}
replicas:
  - {name: reach, count: 2}  # one writes the catalog, and one stands by
