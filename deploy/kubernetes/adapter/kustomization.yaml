resources: [../service]
nameSuffix: -adapter
labels:
  - {pairs: {app.kubernetes.io/component: adapter}, includeSelectors: true}
