resources: [../service]
nameSuffix: -gateway
labels:
  - {pairs: {app.kubernetes.io/component: gateway}, includeSelectors: true}
