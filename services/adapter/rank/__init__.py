"""Ordering a result's values and sentences by how much they bear on the request."""
