"""What the request asks of a result."""
