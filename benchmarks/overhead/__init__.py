"""What the mesh costs for each task, beside the least that four Kafka hops and one HTTP call can cost."""
