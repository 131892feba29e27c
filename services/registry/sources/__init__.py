"""Keeping the catalog in step with the operator's files and with imported sources."""
