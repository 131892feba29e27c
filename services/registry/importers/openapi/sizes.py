"""Keeping schemas small enough to store, by checking their most distant parts less strictly."""

from agent_reach.registry.importers.openapi.schemas import Schemas, outline
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.wire import dump_json

_LARGEST_SCHEMA = limits.CAPABILITY_BYTES * 3 // 4
_DEFINITIONS_OF_ONE = limits.CAPABILITY_BYTES // 2
# Each capability carries its own copy of the definitions that it reaches. Where every schema reaches every other,
# that is operations times definitions, so one import has a total too.
_DEFINITIONS_OF_ALL = limits.DOCUMENT_BYTES


def room_for_definitions(parameters: list[Schema], schemas: Schemas) -> int:
    """The bytes that each capability may use. What modest ones leave of the total goes to the large ones."""
    needs = sorted(schemas.self_contained(each, _DEFINITIONS_OF_ONE)[1] for each in parameters)
    left = _DEFINITIONS_OF_ALL
    for served, need in enumerate(needs):
        share = left // (len(needs) - served)
        if need > share:
            return share
        left -= need
    return _DEFINITIONS_OF_ONE


def within_limit(schema: Schema, schemas: Schemas, room_bytes: int) -> Schema:
    """Self-contained, with the largest arguments reduced to their type if that is what it takes to fit."""
    whole, _ = schemas.self_contained(schema, room_bytes)
    excess = len(dump_json(whole)) - _LARGEST_SCHEMA
    if excess <= 0:
        return whole
    properties = dict(schema["properties"])
    for size, name in sorted(((len(dump_json(each)), name) for name, each in properties.items()), reverse=True):
        if excess <= 0:
            break
        properties[name] = outline(properties[name])
        excess -= size - len(dump_json(properties[name]))
    return schemas.self_contained(schema | {"properties": properties}, room_bytes)[0]
