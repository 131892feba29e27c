"""Tools for improving routing: lint of the catalog, and evaluation on labelled requests."""
