kafka: kafka:9092
redis: redis://redis:6379/0
qdrant: http://qdrant:6333
auth: {keys: /var/lib/reach/keys/keys.yaml}
