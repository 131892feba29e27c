"""A description's schemas as self-contained JSON Schema 2020-12. Each definition is converted once and shared."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_reach.registry.importers.openapi.description import Description, Node, as_flag, as_list, as_node, as_texts
from agent_reach.registry.importers.openapi.keywords import annotations, own_keywords, usable_pattern
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.wire import dump_json
from agent_reach.shared.text.schema_shortening import largest_as_types, type_only

_DEFS = "#/$defs/"
_ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_SCHEMA_LISTS = ("allOf", "anyOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
_ANNOTATIONS = frozenset({"title", "description", "default", "examples", "readOnly", "deprecated"})
_DEEPEST = 20  # levels written in place; each can take four levels of JSON, which must stay inside the nesting limit
_LARGEST_SCHEMA = limits.CAPABILITY_BYTES * 3 // 4
_DEFINITIONS_OF_ONE = limits.CAPABILITY_BYTES // 2


class _Definition(NamedTuple):
    schema: Schema
    size: int
    uses: list[str]


class Schemas:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._names: dict[str, str] = {}
        self._sources: dict[str, Any] = {}
        self._definitions: dict[str, _Definition] = {}

    def convert(self, value: Any, depth: int = 0) -> Schema:
        """The result refers to definitions that `self_contained` attaches. Treat its inner parts as read-only."""
        if value is False:
            return {"not": {}}
        if depth > _DEEPEST:
            return {}
        node = {"type": value} if isinstance(value, str) else as_node(value)
        reference = node.get("$ref")
        if isinstance(reference, str) and self._description.version < "3.1":
            schema = annotations(node)  # before 3.1, rules beside a $ref do not count
        else:
            schema = own_keywords(node) | self._subschemas(node, depth + 1)
        if isinstance(reference, str):
            schema = self._reference(reference) | schema
        nullable = as_flag(node.get("nullable")) or as_flag(node.get("x-nullable"))
        enum_needs_null = "enum" in schema and "null" in as_list(schema.get("type"))
        return _or_null(schema) if nullable or enum_needs_null else schema

    def unwrapped(self, schema: Schema) -> Schema:
        """Lift what a `$ref` or a lone allOf or anyOf hides, so that a reader sees the type, enum and pattern."""
        nullable = False
        for _ in range(_DEEPEST):
            outer = {key: value for key, value in schema.items() if key in _ANNOTATIONS}
            rules = {key: value for key, value in schema.items() if key not in _ANNOTATIONS}
            if not (key := next((key for key in ("$ref", "allOf", "anyOf") if key in rules), None)):
                break
            members = [self.target(schema)] if key == "$ref" else rules[key]
            inner = [member for member in members if key != "anyOf" or not is_null(member)]
            del rules[key]
            if len(inner) != 1 or any(inner[0].get(rule, value) != value for rule, value in rules.items()):
                break
            if rules.keys() & inner[0].keys() - {"type"} or rules.keys() & {"properties", "additionalProperties"}:
                break
            nullable = nullable or len(members) > 1
            schema = inner[0] | rules | outer
        return _or_null(schema) if nullable else schema

    def target(self, schema: Schema) -> Schema:
        return self._definition(schema["$ref"].removeprefix(_DEFS)).schema

    def self_contained(self, schema: Schema, room_bytes: int) -> tuple[Schema, int]:
        """Attach the definitions that `schema` reaches, nearest first, and say how much room they took.

        Of those that do not fit, only the type is kept.
        """
        waiting = deque(_uses(schema))
        definitions: dict[str, Schema] = {}
        used = 0
        while waiting:
            name = waiting.popleft()
            if name in definitions:
                continue
            definition = self._definition(name)
            if used + definition.size <= room_bytes:
                used += definition.size
                definitions[name] = definition.schema
                waiting.extend(definition.uses)
            else:
                definitions[name] = type_only(definition.schema)
        return (schema | {"$defs": definitions} if definitions else schema), used

    def room_for_definitions(self, parameters: list[Schema]) -> int:
        """The bytes that each capability may use. What small ones leave of the import's total goes to the large ones.

        There is a total because each capability carries its own copy of the definitions that it reaches.
        """
        needs = sorted(self.self_contained(each, _DEFINITIONS_OF_ONE)[1] for each in parameters)
        left = limits.DOCUMENT_BYTES
        for served, need in enumerate(needs):
            if need > (share := left // (len(needs) - served)):
                return share
            left -= need
        return _DEFINITIONS_OF_ONE

    def within_limit(self, schema: Schema, room_bytes: int) -> Schema:
        """Self-contained, with the largest arguments reduced to their type if that is what it takes to fit."""
        whole, _ = self.self_contained(schema, room_bytes)
        excess = len(dump_json(whole)) - _LARGEST_SCHEMA
        return self.self_contained(largest_as_types(schema, excess), room_bytes)[0] if excess > 0 else whole

    def _definition(self, name: str) -> _Definition:
        if name not in self._definitions:
            schema = self.convert(self._sources[name])
            self._definitions[name] = _Definition(schema, len(dump_json(schema)), list(dict.fromkeys(_uses(schema))))
        return self._definitions[name]

    def _reference(self, reference: str) -> Schema:
        if reference not in self._names:
            if self._description.resolve({"$ref": reference}) is None:
                return {"$comment": f"Not checked: {reference[:200]} is not in the API's description."}
            name = re.sub(r"[^A-Za-z0-9_.-]+", "_", reference.rpartition("/")[2])[:100] or "_"
            while name in self._sources:
                name += f"_{len(self._sources)}"
            self._names[reference] = name
            self._sources[name] = self._description.lookup(reference)
        return {"$ref": _DEFS + self._names[reference]}

    def _subschemas(self, node: Node, depth: int) -> Schema:
        schema: Schema = {}
        for key in _SCHEMA_MAPS:
            if isinstance(node.get(key), dict):
                schema[key] = {name: self.convert(value, depth) for name, value in node[key].items()}
        patterns_kept = all(usable_pattern(pattern) == pattern for pattern in schema.get("patternProperties", ()))
        for key in _ONE_SCHEMA:
            if isinstance(node.get(key), dict):
                schema[key] = self.convert(node[key], depth)
        if as_flag(node.get("additionalProperties")) is False:
            schema["additionalProperties"] = False
        if not patterns_kept:
            del schema["patternProperties"]
            schema.pop("additionalProperties", None)
        if node.get("not") and not schema.get("not", {}).keys() - _ANNOTATIONS - {"$comment"}:
            schema.pop("not", None)  # its rule was dropped, and what is left would refuse everything
        for key in (*_SCHEMA_LISTS, "oneOf"):
            if members := [self.convert(member, depth) for member in as_list(node.get(key))]:
                schema[key] = members
        if isinstance(node.get("items"), list) and node["items"]:
            schema["items"] = {"anyOf": [self.convert(member, depth) for member in node["items"]]}
        # Real alternatives overlap, and rely on a discriminator or on order; "exactly one" would refuse good values.
        if "oneOf" in schema and "anyOf" in schema:
            schema["allOf"] = [*schema.get("allOf", []), {"anyOf": schema.pop("oneOf")}]
        elif "oneOf" in schema:
            schema["anyOf"] = schema.pop("oneOf")
        listed = as_list(node.get("enum")) if node.get("type") == "array" else []
        if listed and not isinstance(listed[0], list) and not schema.get("items", {}).keys() & {"enum", "$ref"}:
            schema["items"] = self.convert(as_node(node.get("items")) | {"enum": listed}, depth)  # meant for the items
        if required := self._required(node):
            schema["required"] = required
        if dependent := {name: as_texts(names) for name, names in as_node(node.get("dependentRequired")).items()}:
            schema["dependentRequired"] = dependent
        return schema

    def _required(self, node: Node) -> list[str]:
        """Takes in a property's own `required: true`, and leaves out what only the server writes."""
        properties = as_node(node.get("properties"))
        listed = as_texts(node["required"]) if isinstance(node.get("required"), list) else []
        flagged = [name for name, value in properties.items() if as_flag(as_node(value).get("required"))]
        targets = {name: self._description.resolve(properties.get(name)) or {} for name in listed + flagged}
        return [name for name, target in targets.items() if not as_flag(target.get("readOnly"))]


def is_null(schema: Schema) -> bool:
    return schema.get("type") == "null" or schema.get("enum") == [None]


def _or_null(schema: Schema) -> Schema:
    if schema.keys() & {"$ref", "allOf", "const", "not"}:
        rules = {key: value for key, value in schema.items() if key not in _ANNOTATIONS}
        return {key: schema[key] for key in schema if key in _ANNOTATIONS} | {"anyOf": [rules, {"type": "null"}]}
    schema = dict(schema)
    if "type" in schema and "null" not in as_list(schema["type"]):
        schema["type"] = [*as_list(schema["type"]), "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if "anyOf" in schema and not any(map(is_null, schema["anyOf"])):
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    return schema


def _uses(schema: Schema) -> Iterator[str]:
    if "$ref" in schema:
        yield schema["$ref"].removeprefix(_DEFS)
    for key, value in schema.items():
        if key in _ONE_SCHEMA and value:
            yield from _uses(value)
        elif key in _SCHEMA_LISTS or key in _SCHEMA_MAPS:
            for member in value.values() if key in _SCHEMA_MAPS else value:
                yield from _uses(member)
