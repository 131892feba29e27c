"""The named fields of a body's schema, gathered through `$ref`, allOf and alternatives."""

from dataclasses import dataclass, field
from typing import Literal

from agent_reach.registry.importers.openapi.description import as_list
from agent_reach.registry.importers.openapi.schemas import Schemas, is_null
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.wire import dump_json

# These judge the object as a whole, so they would misjudge it once path and query arguments stand beside its fields.
_WHOLE_OBJECT_RULES = frozenset(
    {
        "enum",
        "const",
        "not",
        "if",
        "patternProperties",
        "propertyNames",
        "dependentRequired",
        "dependentSchemas",
        "items",
    }
)
_MOST_STEPS = 300


@dataclass
class Fields:
    properties: dict[str, Schema] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    others: Schema | Literal[False] | None = None  # additionalProperties
    choices: list[list["Fields"]] = field(default_factory=list)  # from each list, one must hold

    def merge(self, other: "Fields") -> None:
        for name, schema in other.properties.items():
            known = self.properties.get(name)
            self.properties[name] = schema if not known or known == schema else _both(known, schema)
        self.required = list(dict.fromkeys(self.required + other.required))
        self.choices += other.choices
        if self.others is None:
            self.others = other.others


class _NotFields(Exception):
    pass


def fields_of(schema: Schema, schemas: Schemas) -> Fields | None:
    """None unless the schema is an object with named fields."""
    steps = 0

    def gather(schema: Schema, inside: frozenset[str]) -> Fields:
        nonlocal steps
        steps += 1
        if steps > _MOST_STEPS or schema.keys() & _WHOLE_OBJECT_RULES:
            raise _NotFields
        if set(as_list(schema.get("type", "object"))) - {"null"} != {"object"}:
            raise _NotFields
        found = Fields(others=schema.get("additionalProperties"))
        # A subtype often lists its parent in allOf while the parent lists it as an alternative.
        if "$ref" in schema and schema["$ref"] not in inside:
            found.merge(gather(schemas.target(schema), inside | {schema["$ref"]}))
        for member in schema.get("allOf", ()):
            found.merge(gather(member, inside))
        found.merge(Fields(schema.get("properties", {}), schema.get("required", [])))
        if alternatives := [gather(member, inside) for member in schema.get("anyOf", ()) if not is_null(member)]:
            found.merge(_any_of(alternatives))
        return found

    try:
        found = gather(schema, frozenset())
    except _NotFields:
        return None
    return found if found.properties else None


def _both(first: Schema, second: Schema) -> Schema:
    """Where a subtype restates a rule it overrides it, as code generators read allOf."""
    return {"allOf": [first, second]} if "$ref" in first.keys() ^ second.keys() and "type" in second else first | second


def _any_of(alternatives: list[Fields]) -> Fields:
    if len(alternatives) == 1:
        return alternatives[0]
    forms: dict[str, dict[bytes, Schema]] = {}
    for alternative in alternatives:
        for name, schema in alternative.properties.items():
            forms.setdefault(name, {})[dump_json(schema)] = schema
    properties = {
        name: {"anyOf": list(each.values())} if len(each) > 1 else next(iter(each.values()))
        for name, each in forms.items()
    }
    required = [name for name in alternatives[0].required if all(name in each.required for each in alternatives)]
    # An alternative need only state what the shared list of properties does not.
    choice = [
        Fields(
            {name: schema for name, schema in each.properties.items() if len(forms[name]) > 1},
            [name for name in each.required if name not in required],
            choices=each.choices,
        )
        for each in alternatives
    ]
    closed = all(each.others is False for each in alternatives)
    binding = all(each.properties or each.required or each.choices for each in choice)
    return Fields(properties, required, False if closed else None, [choice] if binding else [])
