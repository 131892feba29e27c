"""An MCP server's list of tools, as one capability for each."""

from functools import partial
from typing import Any

from agent_reach.registry.importers.operations import Imported, imported, wording
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import result_schema_from
from agent_reach.shared.contracts.endpoints.mcp import endpoint_of
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source


def load(source: Source, document: str) -> Imported:
    """`document` is the result of `tools/list`. Raises `InvalidInput` if it is not, or the source names no server."""
    endpoint_of(source.server, "*")
    listing = wire.parse_json(document.encode())
    tools = listing.get("tools") if isinstance(listing, dict) else None
    if not isinstance(tools, list) or not all(isinstance(each, dict) and _text(each, "name") for each in tools):
        raise InvalidInput('This is no list of MCP tools, like {"tools": [{"name": ...}]}.', field="document")
    if not tools:
        return Imported([], [])  # a live server may withdraw them all
    return imported(source, [(tool["name"], partial(_draft, source, tool)) for tool in tools])


def _draft(source: Source, tool: dict[str, Any]) -> dict[str, Any]:
    if _text(tool.get("execution"), "taskSupport") == "required":
        raise ValueError("it runs only as an MCP task, which is not supported")
    return {
        **wording(_text(tool, "title") or tool["name"], _text(tool, "description")),
        "parameters": tool.get("inputSchema") or {"type": "object"},
        "result_schema": result_schema_from(tool.get("outputSchema")),
        # readOnlyHint and idempotentHint are only the server's claims, so they decide nothing.
        "access": "full",
        "idempotent": False,
        "endpoint": endpoint_of(source.server, tool["name"]),
    }


def _text(node: Any, key: str) -> str:
    value = node.get(key) if isinstance(node, dict) else None
    return value if isinstance(value, str) else ""
