"""Calls to tools and providers."""
