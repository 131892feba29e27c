import pytest

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.wire import dump_json, parse_json
from tests.registry.importers.openapi.descriptions import BASE_URL, STRING, body, capability, import_openapi, ref

SCHEMAS = {"Colour": {"type": "string", "enum": ["red"]}, "Loop": ref("Loop"), "Self": {"allOf": [ref("Self")]}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "nullable": True, "enum": ["a"]}, ["a", None], ["b"]),
        ({"type": "integer", "x-nullable": True}, [1, None], ["a"]),
        ({**ref("Colour"), "nullable": True}, ["red", None], ["blue"]),
        ({"allOf": [ref("Colour")], "nullable": True}, ["red", None], ["blue"]),
        ({"type": "number", "minimum": "1", "exclusiveMinimum": True, "maximum": 5}, [2, 5], [1, 6]),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, [1, 1.5], ["a"]),
        ({"type": "string", "pattern": "(["}, ["a"], [1]),
        ({"type": "string", "pattern": "/^a+$/"}, ["aa"], ["b"]),
        ({"type": "string", "not": {"pattern": "(["}}, ["a"], [1]),
        ({"type": "Int", "enum": ["1", "2"]}, [1], ["1", 3]),
        ({"type": "string", "enum": [1, True]}, ["1", "true"], [1]),
        ({"type": "array", "items": STRING, "enum": ["a"]}, [["a"]], [["b"]]),
        ({"type": "Pet", "maxLength": -1, "enum": [], "required": "x", "properties": 3}, [1, "a", {}], []),
        ({"properties": {"a": {"type": "string", "required": True}}}, [{"a": ""}], [{}]),
        ({"properties": {"id": {"readOnly": True}}, "required": ["id", "a"]}, [{"a": 1}], [{}]),
        ({"properties": {"$ref": STRING, "nullable": STRING}}, [{"$ref": "a"}], [{"$ref": 1}, {"nullable": 1}]),
        (ref("Absent"), [1, "a"], []),
        (ref("Loop"), [1], []),
        (ref("Self"), [1], []),
        ({"$ref": "other.yaml#/Pet"}, [1], []),
    ],
)
def test_a_schema_accepts_what_its_author_meant(schema, good, bad):
    validator = capability(body({"properties": {"x": schema}}), schemas=SCHEMAS).validator

    assert [value for value in good + bad if validator.is_valid({"x": value})] == good


def test_rules_beside_a_ref_count_from_3_1():
    operation = body({"properties": {"x": {**ref("Text"), "maxLength": 1}}})

    assert capability(operation, schemas={"Text": STRING}).validator.is_valid({"x": "ab"})
    assert not capability(operation, schemas={"Text": STRING}, version="3.1.0").validator.is_valid({"x": "ab"})


def test_a_recursive_schema_carries_only_the_definitions_it_reaches():
    node = {"type": "object", "properties": {"name": STRING, "children": {"type": "array", "items": ref("Node")}}}

    tree = capability(body(ref("Node")), schemas={"Node": node, **SCHEMAS})

    assert list(tree.parameters["$defs"]) == ["Node"]
    assert tree.validator.is_valid({"children": [{"children": [{"name": "a"}]}]})
    assert not tree.validator.is_valid({"children": [{"children": [{"name": 1}]}]})


def test_an_arguments_enum_is_visible_without_following_references():
    parameter = {"name": "c", "in": "query", "description": "Which", "schema": {"allOf": [ref("Colour")]}}

    schema = capability({"parameters": [parameter]}, schemas=SCHEMAS).parameters

    assert schema["properties"] == {"c": {"type": "string", "enum": ["red"], "description": "Which"}}


def test_a_huge_web_of_definitions_is_cut_to_fit_and_the_nearest_still_check():
    schemas = {
        f"S{n}": {"type": "object", "description": "x" * 1000, "properties": {"n": STRING, "next": ref(f"S{n + 1}")}}
        for n in range(2000)
    }

    large = capability(body(ref("S0")), schemas=schemas)

    assert len(dump_json(large.as_json())) < limits.CAPABILITY_BYTES
    assert not large.validator.is_valid({"next": {"next": {"n": 1}}})


def test_a_huge_argument_is_reduced_to_its_type():
    huge = {"type": "string", "enum": [f"{n:020}" for n in range(60_000)]}

    large = capability(body({"properties": {"code": huge, "colour": ref("Colour")}}), schemas=SCHEMAS)

    assert large.validator.is_valid({"code": "any"})
    assert not large.validator.is_valid({"colour": "blue"})


def test_a_deep_schema_gives_a_capability_within_the_nesting_limit():
    schema = STRING
    for _ in range(40):
        schema = {"nullable": True, "allOf": [{}], "properties": {"a": schema}}

    assert parse_json(dump_json(capability(body(schema)).as_json()))["name"] == "api.post_things"


def test_yaml_values_keep_their_spelling():
    document = """
openapi: 3.0
info: {version: 1.10}
paths:
  /rates:
    get:
      parameters:
        - {name: of, in: query, schema: {type: string, enum: [NO, 1.10, 2024-05-06], example: 1.10}}
        - {name: n, in: query, required: yes, schema: {type: number, maximum: 1.50, enum: [1.50, 1]}}
      responses: {200: {content: {application/xml: {}, application/json: {}}}}
"""

    (rates,) = import_openapi(document, namespace="api", base_url=BASE_URL).capabilities

    assert rates.version == "1.10"
    assert rates.parameters["properties"]["of"]["enum"] == ["NO", "1.10", "2024-05-06"]
    assert rates.validator.is_valid({"n": 1.5})
    assert not rates.validator.is_valid({})
    assert rates.endpoint.headers == {"Accept": "application/json"}
