"""Values in the forms that models send them, against the schemas that tools declare."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.router.arguments.validation import check_arguments
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.parsing.coercion import MAX_VALUES, coerced

INTEGER, NUMBER, BOOLEAN, STRING, NULL = ({"type": each} for each in ("integer", "number", "boolean", "string", "null"))
DATE_TIME = {"type": "string", "format": "date-time"}


def array(items):
    return {"type": "array", "items": items}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def taking(parameters):
    return Capability(name="t", summary="Test fixture", parameters=parameters, endpoint={"type": "provider"})


@pytest.mark.parametrize(
    ("schema", "sent", "read"),
    [
        (INTEGER, "5", 5),
        (INTEGER, "-5.0", -5),
        (INTEGER, 5.0, 5),
        (INTEGER, "9007199254740993", 9007199254740993),
        (INTEGER, "18446744073709551615", 18446744073709551615),
        (NUMBER, "9007199254740993", 9007199254740993),
        (NUMBER, "19.90", 19.9),
        (NUMBER, 5.0, 5.0),
        (BOOLEAN, "true", True),
        (BOOLEAN, "False", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"const": True}, "true", True),
        ({"type": ["integer", "null"]}, "5", 5),
        ({"anyOf": [INTEGER, NULL]}, "5", 5),
        ({"anyOf": [INTEGER, NULL]}, 5.0, 5),
        ({"anyOf": [INTEGER, NULL]}, None, None),
        ({"anyOf": [INTEGER, STRING]}, "5", "5"),
        ({"oneOf": [INTEGER, BOOLEAN]}, "1", 1),
        ({"$ref": "#/$defs/count"}, "5", 5),
        (STRING, '["a"]', '["a"]'),
        (array(STRING), '["a","b"]', ["a", "b"]),
        (array(INTEGER), ["1", 2.0], [1, 2]),
        ({"anyOf": [array(INTEGER), NULL]}, '["1", 2]', [1, 2]),
        (record(n=INTEGER, note=STRING), '{"n": "5", "note": null}', {"n": 5}),
        (array(record(on=BOOLEAN)), ['{"on": "true"}'], [{"on": True}]),
        (DATE_TIME, "2025-03-01T10:00:00", "2025-03-01T10:00:00"),
        (DATE_TIME, "2025-03-01 10:00:00.5+08:00", "2025-03-01 10:00:00.5+08:00"),
        (DATE_TIME, "2025-03-01 10:00", "2025-03-01 10:00"),
    ],
)
def test_a_value_with_one_reading_is_read(schema, sent, read):
    capability = taking(record("value", value=schema) | {"$defs": {"count": INTEGER}})

    arguments = coerced(capability, {"value": sent})

    assert json.dumps(arguments) == json.dumps({"value": read})
    assert check_arguments(capability, arguments) is None


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        *[(INTEGER, each) for each in ("five", "5.5", "007", "1,000", "5 items", "", "true", "５", "9" * 5000)],
        *[(NUMBER, each) for each in ("NaN", "Infinity", "1e999", "1234.123456789012345678")],
        *[(BOOLEAN, each) for each in ("yes", "1", 1)],
        *[(array(STRING), each) for each in ("a,b", "['a']", '{"a": 1}', [None], "[" * 5000)],
        *[(DATE_TIME, each) for each in ("2025-03-01", "2025-02-30 10:00", "2025-03-01T25:00:00", "tomorrow 10:00")],
        (STRING, 2134),
        ({"enum": [1, 2]}, "true"),
        (record(n=INTEGER), '{"n": 1, "n": 2}'),
        ({"anyOf": [record(a=INTEGER, b=STRING), record(a=STRING, b=INTEGER)]}, {"a": "1", "b": "2"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_value_with_no_reading_or_several_is_refused_as_it_was_sent(schema, sent):
    capability = taking(record(value=schema))

    assert coerced(capability, {"value": sent}) == {"value": sent}
    assert check_arguments(capability, {"value": sent}).error.code == "invalid_argument"


def test_null_is_left_out_and_a_required_argument_is_then_asked_for():
    capability = taking(record("city", city=STRING, unit={"enum": ["C", "F"]}, days={"anyOf": [INTEGER, STRING]}))

    assert coerced(capability, {"city": "Oslo", "unit": None, "days": None}) == {"city": "Oslo"}
    refusal = check_arguments(capability, coerced(capability, {"city": None}))
    assert (refusal.error.code, [each.name for each in refusal.missing]) == ("missing_argument", ["city"])


def test_a_number_that_was_read_must_still_be_within_its_bounds():
    capability = taking(record(limit=INTEGER | {"maximum": 100}))

    assert "maximum of 100" in check_arguments(capability, coerced(capability, {"limit": "500"})).error.message


def test_too_many_values_are_not_read():
    capability = taking(record(ids=array(INTEGER)))

    assert coerced(capability, {"ids": ["1"] * MAX_VALUES}) == {"ids": [1] * MAX_VALUES}
    assert check_arguments(capability, coerced(capability, {"ids": ["1"] * (MAX_VALUES + 1)}))


@pytest.mark.parametrize(
    ("sent", "hint"),
    [
        ({"orderId": "a"}, '; did you mean "order_id"?'),
        ({"address": {"zipcode": "1"}}, '; did you mean "zip_code"?'),
        ({"order_id": "a", "order_ids": "b"}, "unexpected)."),
        ({"zip_code": "1"}, "unexpected)."),
    ],
)
def test_an_unknown_argument_is_offered_the_nearest_free_parameter_beside_it(sent, hint):
    capability = taking(record(order_id=STRING, address=record(zip_code=STRING)))

    assert check_arguments(capability, sent).error.message.endswith(hint)


_SCALARS = st.sampled_from([None, True, 5, 5.5, "5", "5.0", "true", "null", "x", "[1]", '["5"]', '{"a": "5"}'])
_VALUES = st.recursive(_SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner))
_SCHEMAS = st.recursive(
    st.sampled_from([INTEGER, NUMBER, BOOLEAN, STRING, NULL, {"enum": [5, "x"]}, {}]),
    lambda inner: (
        inner.map(array)
        | inner.map(lambda each: record(a=each))
        | st.dictionaries(st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=2))
    ),
    max_leaves=5,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(schema=_SCHEMAS, value=_VALUES)
def test_valid_arguments_are_kept_and_the_callers_own_are_never_changed(schema, value):
    capability, sent = taking(record(value=schema)), {"value": copy.deepcopy(value)}

    read = coerced(capability, sent)

    assert sent == {"value": value}
    assert read == sent or not capability.validator.is_valid(sent)
