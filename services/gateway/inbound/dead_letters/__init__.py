"""Listing, grouping and replaying dead letters."""
