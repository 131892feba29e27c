"""Calling SOAP services."""
