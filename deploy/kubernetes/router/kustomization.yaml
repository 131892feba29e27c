resources: [../service]
nameSuffix: -router
labels:
  - {pairs: {app.kubernetes.io/component: router}, includeSelectors: true}
