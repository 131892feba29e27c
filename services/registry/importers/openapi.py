"""An OpenAPI description as a source. `registry.openapi` does the work."""

from agent_reach.registry.openapi import Imported, import_openapi
from agent_reach.shared.sources import Source


def load(source: Source, document: str) -> Imported:
    return import_openapi(
        document, namespace=source.namespace, base_url=source.base_url, location=source.url, auth=source.auth
    )
