"""A GraphQL schema, as SDL or the result of introspection, as one capability for each query and mutation."""

from collections import deque
from functools import partial
from typing import Any

from graphql import (
    GraphQLEnumType,
    GraphQLError,
    GraphQLField,
    GraphQLInputObjectType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLSchema,
    build_client_schema,
    build_schema,
    get_named_type,
    get_nullable_type,
    is_abstract_type,
    is_leaf_type,
    is_required_argument,
)

from agent_reach.registry.importers.operations import Draft, Imported, imported, object_schema, or_null, wording
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.sources import Source

#: Generated filter types refer to one another without end. Past this many, the server alone checks them.
MOST_INPUT_TYPES = 30
_SCALARS: dict[str, Schema] = {
    "String": {"type": "string"},
    "ID": {"type": ["string", "integer"]},
    "Int": {"type": "integer", "minimum": -(2**31), "maximum": 2**31 - 1},
    "Float": {"type": "number"},
    "Boolean": {"type": "boolean"},
}
MOST_FIELDS = 60
DEPTH = 3
#: A field that takes one of these can be a list of any length.
_PAGING = {"first", "last", "limit", "take", "pageSize", "perPage"}
#: The wrapping of a connection, which does not count as depth.
_WRAPPERS = {"edges", "node", "nodes"}

Tree = dict[str, "Tree | None"]


def load(source: Source, document: str) -> Imported:
    """Reads nothing but its arguments. Raises `InvalidInput` if nothing can be imported."""
    if not (source.base_url or source.url):
        raise InvalidInput("A GraphQL schema names no server, so base_url (--base-url) is needed.", field="base_url")
    schema = _schema_in(document.lstrip("\ufeff"))
    queries = schema.query_type.fields if schema.query_type else {}
    roots = {"query": schema.query_type, "mutation": schema.mutation_type, "subscription": schema.subscription_type}
    operations: list[tuple[str, Draft]] = []
    for kind, root in roots.items():
        for name, field in root.fields.items() if root else ():
            label = f"{kind}.{name}" if kind != "query" and name in queries else name
            operations.append((label, partial(_draft, source, schema, kind, name, field)))
    return imported(source, operations)


def _schema_in(document: str) -> GraphQLSchema:
    try:
        if not document.lstrip().startswith("{"):
            # Published SDL often uses directives that only its server defines.
            return build_schema(document, assume_valid=True, no_location=True)
        found = wire.parse_json(document.encode())
        found = found.get("data") or found
        return build_client_schema(found if "__schema" in found else {"__schema": found}, assume_valid=True)
    except GraphQLError as error:
        line = f" (line {error.locations[0].line})" if error.locations else ""
        raise InvalidInput(f"This is not a GraphQL schema{line}: {error.message}", field="document") from error
    except (TypeError, LookupError, AttributeError) as error:
        message = f"This is neither a whole GraphQL schema nor the result of introspection: {str(error)[:300]}"
        raise InvalidInput(message, field="document") from error


def _draft(source: Source, schema: GraphQLSchema, kind: str, name: str, field: GraphQLField) -> dict[str, Any]:
    # An argument with a default gets a nullable variable, so that it can be left out.
    declared = ", ".join(
        f"${each}: {argument.type if is_required_argument(argument) else get_nullable_type(argument.type)}"
        for each, argument in field.args.items()
    )
    passed = ", ".join(f"{each}: ${each}" for each in field.args)
    head, call = (f"{name}({declared})", f"{name}({passed})") if field.args else (name, name)
    return {
        **wording(name, field.description, verb="get" if kind == "query" and not name.startswith("get") else ""),
        "tags": [] if field.deprecation_reason is None else ["deprecated"],
        "parameters": _parameters(field),
        "access": "read" if kind == "query" else "full",
        "endpoint": {
            "type": "graphql",
            "url": source.base_url or source.url,
            "auth": source.auth,
            "query": f"{kind} {head} {{ {call}{_selection(schema, field)} }}",
        },
    }


def _parameters(field: GraphQLField) -> Schema:
    inputs: list[GraphQLInputObjectType] = []
    parameters = _object(field.args, inputs)
    definitions = {each.name: _object(each.fields, inputs) for each in inputs}  # `inputs` grows as it is read
    return parameters | ({"$defs": definitions} if definitions else {})


def _object(fields: dict[str, Any], inputs: list[GraphQLInputObjectType]) -> Schema:
    properties = {
        name: _value(each.type, inputs) | ({"description": each.description[:1000]} if each.description else {})
        for name, each in fields.items()
    }
    return object_schema(properties, [name for name, each in fields.items() if is_required_argument(each)])


def _value(kind: Any, inputs: list[GraphQLInputObjectType]) -> Schema:
    inner = get_nullable_type(kind)
    schema: Schema
    if isinstance(inner, GraphQLList):
        schema = {"type": "array", "items": _value(inner.of_type, inputs)}
    elif isinstance(inner, GraphQLEnumType):
        schema = {"type": "string", "enum": list(inner.values)}
    elif isinstance(inner, GraphQLInputObjectType):
        if inner not in inputs and len(inputs) < MOST_INPUT_TYPES:
            inputs.append(inner)
        schema = {"$ref": f"#/$defs/{inner.name}"} if inner in inputs else {"type": "object"}
    else:
        schema = _SCALARS.get(inner.name) or {"description": inner.description or inner.name}
    return schema if isinstance(kind, GraphQLNonNull) else or_null(schema)


def _selection(schema: GraphQLSchema, field: GraphQLField) -> str:
    """Which fields of the result to ask for. Breadth first, so that the nearest fields are the ones that fit."""
    result: Any = get_named_type(field.type)
    if is_leaf_type(result):
        return ""
    root: Tree = {}
    roots = frozenset(each.name for each in (schema.query_type, schema.mutation_type) if each)
    waiting, room = deque([(root, result, 1, roots | {result.name})]), MOST_FIELDS
    while waiting and room > 0:
        tree, kind, depth, above = waiting.popleft()
        own = _plain_fields(kind)
        for name, inner in own.items():
            if is_leaf_type(inner):
                if room > 0:
                    tree[name], room = None, room - 1
            elif inner.name not in above and (below := depth + (name not in _WRAPPERS)) <= DEPTH:
                branch: Tree = {}
                tree[name] = branch
                if len(waiting) < MOST_FIELDS:
                    waiting.append((branch, inner, below, above | {inner.name}))
        if is_abstract_type(kind):
            tree["__typename"] = None
            room -= 1 + _add_variants(tree, schema, kind, room - 1)
        elif not any(map(is_leaf_type, own.values())):
            room -= 1  # so that types without a scalar cannot keep the search going
    return _written(root) or " { __typename }"


def _plain_fields(kind: Any) -> dict[str, Any]:
    return {
        name: get_named_type(field.type)
        for name, field in getattr(kind, "fields", {}).items()
        if field.deprecation_reason is None
        and not any(map(is_required_argument, field.args.values()))
        and not _PAGING & field.args.keys()
    }


def _add_variants(tree: Tree, schema: GraphQLSchema, kind: Any, room: int) -> int:
    """The scalars that each possible type adds. Returns how many were taken."""
    variants, types, taken = schema.get_possible_types(kind), dict[str, str](), 0
    for variant in variants:
        names = [name for name, inner in _plain_fields(variant).items() if is_leaf_type(inner) and name not in tree]
        fields: Tree = {}
        for name in names[: max(0, min(room - taken, max(1, room // len(variants))))]:
            # Fields of one name must have one type, even in fragments that never apply together.
            written = str(variant.fields[name].type)
            fields[name if types.setdefault(name, written) == written else f"{variant.name}_{name}: {name}"] = None
        tree[f"... on {variant.name}"] = fields
        taken += len(fields)
    return taken


def _written(tree: Tree) -> str:
    parts = []
    for name, branch in tree.items():
        if branch is None:
            parts.append(name)
        elif inner := _written(branch):
            parts.append(name + inner)
    return f" {{ {' '.join(parts)} }}" if parts else ""
