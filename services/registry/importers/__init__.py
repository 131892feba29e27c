"""One importer for each type of source: `load(source, document) -> Imported`, pure and synchronous."""
