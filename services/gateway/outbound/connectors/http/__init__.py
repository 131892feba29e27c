"""HTTP endpoints, and the sender that the other HTTP-based connectors share."""
