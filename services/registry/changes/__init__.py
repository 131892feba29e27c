"""Deciding what a registration changes in the catalog."""
