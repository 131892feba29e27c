"""Leaving out what a session has been shown already."""
