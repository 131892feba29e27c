import csv
from functools import partial
from typing import Any

from agent_reach.plugins import Imported, Source, imported


def load(source: Source, document: str) -> Imported:
    columns = next(csv.reader(document.splitlines()), [])
    return imported(source, [(f"by_{column}", partial(_lookup, source, column)) for column in columns])


def _lookup(source: Source, column: str) -> dict[str, Any]:
    return {
        "kind": "data",
        "summary": f"Look up {source.namespace} by {column}",
        "parameters": {"type": "object", "properties": {column: {"type": "string"}}, "required": [column]},
        "endpoint": {"type": "csv", "url": source.base_url or source.url, "auth": source.auth, "column": column},
    }
