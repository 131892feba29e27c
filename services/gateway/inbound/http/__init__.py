"""The HTTP API: the application, authentication and routes."""
