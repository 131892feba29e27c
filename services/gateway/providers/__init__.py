"""Calls that providers run: who waits, who has claimed what, and what happens when a provider dies."""
