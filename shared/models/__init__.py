"""Clients of the embedding model and of the optional chat model."""
