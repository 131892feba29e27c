# REACH_REDIS, and any other setting that holds a password, comes from the Secret reach-env.
kafka: kafka:9092
auth: {keys: /etc/reach/keys/keys.yaml}
