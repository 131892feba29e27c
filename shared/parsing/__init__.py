"""Readers for the formats that users bring: JSON and YAML, HTML, WSDL and JSON Schema."""
