"""Which fields of a result to ask for, when nobody has said."""

from collections import deque
from typing import Any

from graphql import (
    GraphQLField,
    GraphQLSchema,
    get_named_type,
    is_abstract_type,
    is_leaf_type,
    is_required_argument,
)

MOST_FIELDS = 60
DEPTH = 3
#: A field that takes one of these can be a list of any length.
_PAGING = {"first", "last", "limit", "take", "pageSize", "perPage"}
#: The wrapping of a connection, which does not count as depth.
_WRAPPERS = {"edges", "node", "nodes"}

Tree = dict[str, "Tree | None"]


def selection_of(schema: GraphQLSchema, field: GraphQLField) -> str:
    """Breadth first, so that the nearest fields are the ones that fit."""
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
