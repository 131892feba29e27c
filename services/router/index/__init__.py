"""The catalog, made searchable by vector and by keyword."""
