"""The store that replicas share, with replica leases and kept results."""
