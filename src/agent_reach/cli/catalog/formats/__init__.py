"""Readers that turn PDF, Office and CSV files into Markdown, for knowledge collections."""
