"""Collections of documents, searched by meaning and by keyword."""
