"""What a service process is assembled from."""
