"""The HTTP client that all connectors share: the egress guard, credentials, and what a failure means."""
