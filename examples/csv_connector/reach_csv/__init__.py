"""Looks up rows in a CSV file on the web. docs/how-to/write-a-connector.md explains each module."""
