from datetime import UTC, datetime

import pytest

from agent_reach.router.arguments.grounding import grounded
from tests.router.small_catalogs import CURRENCY, tool

NOW = datetime(2030, 3, 1, tzinfo=UTC)
STRING, INTEGER, DATE = {"type": "string"}, {"type": "integer"}, {"type": "string", "format": "date"}
SAID = (
    "two seats from NYC 到北京 tomorrow at 3pm, 1,200 dollars, booking AB123456, it was 7 days late, Big Apple, comfy"
)


def kept(name, schema, value, *, quote=None, required=True, access="read"):
    capability = tool("book", "Book", *([{name: schema}] if required else [None, {name: schema}]), access=access)
    return grounded(capability, {name: value, "undeclared": "NYC"}, [SAID], NOW, {name: quote}) == {name: value}


@pytest.mark.parametrize("access", ["read", "full"])
@pytest.mark.parametrize(
    ("name", "schema", "value", "expected"),
    [
        ("city", STRING, "北京", True),
        ("city", STRING, "New York", True),
        ("city", STRING, "New York, NY", True),
        ("city", STRING, "Boston", False),
        ("city", STRING, "", False),
        ("booking_id", STRING, "ab123456", True),
        ("booking_id", STRING, "AB123", False),
        ("day", DATE, "2030-03-02", True),
        ("day", DATE, "2030-03-03", False),
        ("when", STRING, "2030-03-02 15:00", True),
        ("when", STRING, "2030-03-02 03:00", False),
        ("amount", INTEGER, 1200, True),
        ("amount", INTEGER, 7, False),
        ("seats", INTEGER, 2, True),
        ("seats", INTEGER, 123456, False),
        ("stops", {"type": "array"}, ["NYC", "Boston"], False),
        ("extra", {"type": "object"}, {"secret": "NYC"}, False),
        ("currency", CURRENCY, "USD", True),
        ("currency", CURRENCY, "EUR", False),
        ("cabin", {"enum": ["economy", "business"]}, "business", False),
        ("insured", {"type": "boolean"}, True, False),
    ],
)
def test_only_what_the_caller_said_is_kept(name, schema, value, expected, access):
    assert kept(name, schema, value, access=access) == expected


@pytest.mark.parametrize(
    ("name", "schema", "value", "quote", "expected"),
    [
        ("city", STRING, "Manhattan", "Big Apple", True),
        ("city", STRING, "Manhattan", "Gotham", False),
        ("city", STRING, "Manhattan", "it was", False),
        ("cabin", {"enum": ["economy", "business"]}, "business", "comfy", True),
        ("delay", INTEGER, 168, "7 days", True),
        ("delay", INTEGER, 8, "7 days", False),
        ("day", DATE, "2030-03-09", "tomorrow", False),
        ("booking_id", STRING, "AB999999", "booking AB123456", False),
        ("booking_id", STRING, "latest", "Big Apple", False),
        ("voucher", STRING, "XY-771", "Big Apple", False),
    ],
)
def test_a_value_may_differ_from_its_quoted_words_unless_it_identifies_something(name, schema, value, quote, expected):
    assert kept(name, schema, value, quote=quote) == expected


def test_an_optional_choice_of_a_read_may_be_what_spare_words_mean():
    cabin = {"enum": ["economy", "business"]}
    assert kept("cabin", cabin, "business", required=False)
    assert not kept("cabin", cabin, "business", required=False, access="full")
    assert grounded(tool("seats", "Show seats", None, {"cabin": cabin}), {"cabin": "business"}, ["show seats"]) == {}


@pytest.mark.parametrize(
    ("said", "name", "schema", "value"),
    [
        ("book it, I bought 2", "amount", INTEGER, 2),
        ("book it, my balance is $900", "amount", INTEGER, 900),
        ("book it for 3 kids", "guest_id", INTEGER, 3),
        ("book last week", "day", DATE, "2030-02-18"),
        ("book one that is not economy", "cabin", {"enum": ["economy", "business"]}, "economy"),
    ],
)
def test_a_value_that_the_words_give_to_something_else_is_dropped(said, name, schema, value):
    assert grounded(tool("book", "Book", None, {name: schema}), {name: value}, [said], NOW) == {}
