"""Calling plain HTTP endpoints."""
