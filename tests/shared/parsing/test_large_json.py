import json

import pytest

from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.parsing.large_json import KEPT, check_parsed_size, outline


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("value", [1, "a", [], {}, {"a": [[], {}, {"b": [[[[[1, None]]]]]}], "c]": ",}"}])
def test_the_outline_of_a_short_value_is_the_value(value, indent):
    assert outline(f" {json.dumps(value, indent=indent)}\n") == value


@pytest.mark.parametrize("count", [KEPT, KEPT + 1, 5000])
def test_a_long_list_keeps_its_length_its_ends_and_what_follows_it(count):
    found = outline(json.dumps({"items": [{"id": n} for n in range(count)], "next": "abc"}))

    assert (len(found["items"]), found["next"]) == (count, "abc")
    assert (found["items"][0], found["items"][-1]) == ({"id": 0}, {"id": count - 1})


@pytest.mark.parametrize(
    "text", ["", "[1,]", "[1 2]", "[1}", '{"a"}', "{1:2}", '{"a":1,}', "[1]]", "[NaN]", "[" * 9999]
)
def test_what_is_not_json_has_no_outline(text):
    with pytest.raises(InvalidInput):
        outline(text)


def test_values_count_towards_the_parsed_size_and_their_look_alikes_in_a_string_do_not():
    values = b"{}," * 1_500_000

    check_parsed_size(b'["%b"]' % values)
    with pytest.raises(TooLarge):
        check_parsed_size(b"[%b0]" % values)
