import pytest

from agent_reach.router.arguments.validation import check_arguments
from agent_reach.shared.contracts.capability import Capability
from tests.router.small_catalogs import CURRENCY, ORDER_ID, tool

INTEGER, DATE = {"type": "integer"}, {"type": "string", "format": "date"}
ORDER = tool("orders.get", "Get an order", {"order_id": ORDER_ID})


def one(name, schema, **fields):
    return tool("t", fields.pop("summary", "Do it"), {name: schema}, **fields)


@pytest.mark.parametrize(
    "schema",
    [
        ORDER_ID,
        CURRENCY,
        DATE,
        {"type": "string", "pattern": r"^(?:INV|CRN)-[0-9a-f]{4,8}$"},
        {"type": "integer", "minimum": 10},
        {"type": "array", "items": {"type": "string", "format": "uuid"}},
        {"type": "object", "properties": {"a": INTEGER}, "required": ["a"]},
    ],
)
def test_a_missing_argument_comes_with_a_description_and_an_example_that_would_pass(schema):
    capability = one("value", schema)
    (missing,) = check_arguments(capability, {}).missing
    assert missing.name == "value"
    assert missing.description
    assert check_arguments(capability, {"value": missing.example}) is None


def test_a_nested_or_alternative_argument_is_named():
    nested = one("address", {"type": "object", "properties": {"zip": ORDER_ID}, "required": ["zip"]})
    assert [each.name for each in check_arguments(nested, {"address": {}}).missing] == ["address.zip"]
    either = tool("t", "Find", parameters={"anyOf": [{"required": ["id"]}, {"required": ["email"]}]})
    assert '"id" or "email"' in check_arguments(either, {}).error.message


def test_an_invalid_argument_is_named_briefly():
    error = check_arguments(ORDER, {"order_id": "x" * 100_000}).error
    assert error.code == "invalid_argument"
    assert '"order_id"' in error.message
    assert "does not match" in error.message
    assert len(error.message) < 500


def test_a_field_of_the_url_is_asked_for_although_the_schema_does_not_require_it():
    endpoint = {"type": "http", "url": "http://127.0.0.1:1/orders/{order_id}"}
    capability = Capability.model_validate({"name": "orders.get", "summary": "An order", "endpoint": endpoint})

    refusal = check_arguments(capability, {})

    assert refusal.error.code == "missing_argument" and [each.name for each in refusal.missing] == ["order_id"]
    assert check_arguments(capability, {"order_id": "AB1"}) is None
