"""Answering a read without calling its tool."""
