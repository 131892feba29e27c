import re

import pytest

from agent_reach import InvalidInput
from agent_reach.cli.catalog.imports import namespace_for
from agent_reach.cli.tasks.arguments import from_pairs
from agent_reach.shared.contracts.capability import NAME_PATTERN


@pytest.mark.parametrize(
    ("schema", "texts", "value"),
    [
        ({"type": "string"}, ["007"], "007"),
        ({"type": "string"}, ["true"], "true"),
        ({"type": "string"}, ["a=b 茶"], "a=b 茶"),
        ({"type": "string"}, [""], ""),
        ({"type": ["string", "null"]}, ["12"], "12"),
        ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, ["007"], "007"),
        ({"$ref": "#/$defs/Code"}, ["12"], "12"),
        ({"enum": ["1", "2"]}, ["1"], "1"),
        ({"enum": [1, 2]}, ["1"], 1),
        ({"type": "integer"}, ["007"], 7),
        ({"type": "integer"}, ["seven"], "seven"),
        ({"type": ["integer", "null"]}, ["null"], None),
        ({"type": "number"}, ["1.5"], 1.5),
        ({"type": "boolean"}, ["False"], False),
        ({"type": "object"}, ['{"a": 1}'], {"a": 1}),
        ({"type": "array", "items": {"type": "string"}}, ["12"], ["12"]),
        ({"type": "array", "items": {"type": "integer"}}, ["1", "02"], [1, 2]),
        ({"type": "array", "items": {"type": "integer"}}, ["[1, 2]"], [1, 2]),
        ({}, ["12"], 12),
        ({}, ["007"], "007"),
    ],
)
def test_a_value_gets_the_type_that_its_schema_wants(schema, texts, value):
    root = {"properties": {"x": schema}, "$defs": {"Code": {"type": "string"}}}

    got = from_pairs([f"x={text}" for text in texts], root)["x"]

    assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize(("pairs", "cause"), [(["x"], "key=value"), (["=1"], "key=value"), (["x=1", "x=2"], "2 times")])
def test_what_is_no_argument_is_refused(pairs, cause):
    with pytest.raises(InvalidInput, match=cause):
        from_pairs(pairs, {"properties": {"x": {"type": "integer"}}})


def test_every_file_gets_a_valid_namespace_of_its_own():
    stems = ["qdrant", "My API (2)", "café", "订单", "库存", "订单 api", "库存 api", "...", "x" * 200, "x" * 201]

    names = [namespace_for(stem) for stem in stems]

    assert names[:3] == ["qdrant", "My-API-2", "cafe"]
    assert all(re.fullmatch(NAME_PATTERN, name) for name in names) and len(set(names)) == len(stems)
