import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.router.arguments.extraction import extract
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.shared.contracts.capability import Capability
from tests.router.small_catalogs import CURRENCY, ORDER_ID, tool

STRING, INTEGER, DATE = {"type": "string"}, {"type": "integer"}, {"type": "string", "format": "date"}
ORDER = tool("orders.get", "Get an order", {"order_id": ORDER_ID})
CONVERT = tool("fx", "Convert", {"amount": {"type": "number"}, "from": CURRENCY, "to": CURRENCY})
ISSUES = tool("issues", "List issues", optional={"state": {"enum": ["open", "in_progress", "on"]}, "limit": INTEGER})
STAY = tool("stay", "Find rooms", {"start_date": DATE, "end_date": DATE})
DAY = tool("day", "Forecast", {"date": DATE})


def one(name, schema, **fields):
    return tool("t", fields.pop("summary", "Do it"), {name: schema}, **fields)


def pattern(expression):
    return one("value", {"type": "string", "pattern": expression})


CASES = [
    (ORDER, "where is AB123456?", {"order_id": "AB123456"}),
    (ORDER, "查订单ＡＢ１２３４５６到哪了", {"order_id": "AB123456"}),
    (ORDER, "where is AB1234567 or XAB123456", {}),
    (ORDER, "order AB111111 or AB222222", {}),
    (ORDER, "not AB111111, I mean AB222222", {"order_id": "AB222222"}),
    (pattern(r"^[京沪][A-Z]\d{5}$"), "查京A12345的违章", {"value": "京A12345"}),
    (pattern(r"^[A-Z]{2}\d[A-Z] \d[A-Z]{2}$"), "deliver to SW1A 1AA.", {"value": "SW1A 1AA"}),
    (pattern(r"^cus_"), "show cus_9fK2 now", {"value": "cus_9fK2"}),
    (pattern(r"\d{4}"), "room 1234 now", {"value": "1234"}),
    (pattern(r"^[a-z]+$"), "Show status", {}),
    (pattern(r"^(?=a)(a+)+\1b$"), ("a" * 60 + " ") * 60, {}),
    (CONVERT, "convert 1,200.50 usd to EUR", {"amount": 1200.5, "from": "USD", "to": "EUR"}),
    (CONVERT, "change to JPY from USD: 5", {"amount": 5, "from": "USD", "to": "JPY"}),
    (CONVERT, "把100 USD换成EUR", {"amount": 100, "from": "USD", "to": "EUR"}),
    (CONVERT, "USD and EUR, 5 or 6", {}),
    (CONVERT, "convert 2 million", {}),
    (ISSUES, "issues in progress, limit 5", {"state": "in_progress", "limit": 5}),
    (ISSUES, "issues that are not open", {}),
    (ISSUES, "issues on 3 boards that were reopened", {}),
    (STAY, "from March 3rd, 2030 to 2030年3月5日", {"start_date": "2030-03-03", "end_date": "2030-03-05"}),
    (DAY, "on 3 March 2030", {"date": "2030-03-03"}),
    (DAY, "on 03/04/2030 or 2030-02-30", {}),
    (DAY, "next Friday; today is 2030-03-03", {}),
    (one("to", {"type": "string", "format": "email"}), "mail ana@example.com.", {"to": "ana@example.com"}),
    (one("url", STRING), "read https://example.com/a?b=1.", {"url": "https://example.com/a?b=1"}),
    (one("count", {"type": "integer", "maximum": 9}), "make 50", {}),
    (one("ticket_id", STRING), "show ticket #17", {"ticket_id": "17"}),
    (one("city", STRING), "what's the weather like?", {}),
    (one("city", STRING), "weather, city: Paris", {"city": "Paris"}),
    (one("city", STRING), "weather, city: New York", {}),
    (one("city", STRING), 'weather in "New York"', {"city": "New York"}),
    (one("city", "城市"), "查天气，城市：北京", {"city": "北京"}),
    (one("city", "城市"), "哪个城市的天气好", {}),
    (one("codes", {"type": "array", "items": CURRENCY}), "USD and JPY", {"codes": ["USD", "JPY"]}),
    (one("query", STRING), 'who wrote "Dune"?', {"query": 'who wrote "Dune"?'}),
    (one("query", "A SQL statement"), "count the users", {}),
    (one("text", STRING), "judge this: I love it", {"text": "I love it"}),
    (one("text", STRING), "judge this: great", {"text": "great"}),
    (one("text", STRING), 'judge this: the "deluxe" room was awful', {"text": 'the "deluxe" room was awful'}),
    (one("text", STRING), "judge this text: good, but slow", {"text": "good, but slow"}),
    (one("text", STRING), "judge 'I love it'", {"text": "I love it"}),
    (one("text", STRING), "judge a review for me", {}),
]


@pytest.mark.parametrize(("capability", "text", "arguments"), CASES, ids=[text[:40] for _, text, _ in CASES])
def test_only_what_the_text_clearly_gives_is_taken(capability, text, arguments):
    assert extract(capability, text, {}) == arguments


def test_given_arguments_stand_and_their_values_are_not_used_twice():
    given = {"amount": 7, "from": "USD"}
    assert extract(CONVERT, "5 USD, EUR", given) == given | {"to": "EUR"}


def test_parameters_are_found_behind_references():
    schema = {
        "$defs": {"Code": CURRENCY, "Loop": {"$ref": "#/$defs/Loop"}},
        "properties": {"code": {"anyOf": [{"$ref": "#/$defs/Code"}, {"type": "null"}]}, "any": True},
    }
    assert extract(tool("t", "Rate", parameters=schema), "rate of EUR", {}) == {"code": "EUR"}


PIECES = [
    "AB123456",
    "USD",
    "EUR",
    " to ",
    "from ",
    "not ",
    "'",
    '"',
    "2030-03-03",
    "５",
    "-",
    ":",
    " ",
    "İ",
    "天",
    "\n",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_no_text_yields_an_invalid_argument(text):
    for capability in (ORDER, CONVERT, ISSUES, STAY, one("text", STRING)):
        refusal = check_arguments(capability, extract(capability, text, {}))
        assert refusal is None or refusal.error.code == "missing_argument"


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
