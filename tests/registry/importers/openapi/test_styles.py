"""From a description to the bytes of a request, for each location and style that the specifications define."""

import json
from email import message_from_bytes

import pytest

from agent_reach.shared.contracts.capability import Capability
from tests.registry.importers.openapi.descriptions import STRING, capability, request

LIST = {"type": "array", "items": STRING}
OBJECT = {"type": "object"}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def taking(location, *, version="3.0.3", **parameter):
    """An operation with the one parameter `c`, as it is read back from the catalog."""
    operation = {"parameters": [{"name": "c", "in": location, **parameter}]}
    made = capability(operation, path="/{c}" if location == "path" else "/", version=version)
    return Capability.model_validate(json.loads(json.dumps(made.as_json())))


def written(location, value, **parameter):
    return text_in(location, request(taking(location, **parameter), {"c": value}))


def text_in(location, sent):
    path, _, query = sent.url.raw_path.decode().partition("?")
    places = {"path": path[1:], "query": query, "header": sent.headers.get("c"), "cookie": sent.headers.get("cookie")}
    return places.get(location, sent.content.decode())


def posted(media_type, schema, value, encoding=None, version="3.0.3"):
    media = {"schema": {"properties": {"c": schema}}, "encoding": {"c": encoding} if encoding else {}}
    return request(capability({"requestBody": {"content": {media_type: media}}}, version=version), {"c": value})


def parts_of(sent):
    message = message_from_bytes(f"Content-Type: {sent.headers['content-type']}\r\n\r\n".encode() + sent.content)
    return [
        (part.get_filename(), part["content-type"], part.get_payload(decode=True)) for part in message.get_payload()
    ]


@pytest.mark.parametrize(
    ("location", "style", "explode", "of_string", "of_list", "of_object"),
    [
        ("path", None, None, "a", "a,b", "R,1,G,2"),
        ("path", "simple", True, "a", "a,b", "R=1,G=2"),
        ("path", "label", None, ".a", ".a,b", ".R,1,G,2"),
        ("path", "label", True, ".a", ".a.b", ".R=1.G=2"),
        ("path", "matrix", None, ";c=a", ";c=a,b", ";c=R,1,G,2"),
        ("path", "matrix", True, ";c=a", ";c=a;c=b", ";R=1;G=2"),
        ("query", None, None, "c=a", "c=a&c=b", "R=1&G=2"),
        ("query", "form", None, "c=a", "c=a&c=b", "R=1&G=2"),
        ("query", None, False, "c=a", "c=a,b", "c=R,1,G,2"),
        ("query", "spaceDelimited", None, "c=a", "c=a%20b", "c=R%201%20G%202"),
        ("query", "pipeDelimited", False, "c=a", "c=a%7Cb", "c=R%7C1%7CG%7C2"),
        ("query", "deepObject", True, "c=a", "c%5B0%5D=a&c%5B1%5D=b", "c%5BR%5D=1&c%5BG%5D=2"),
        ("header", None, None, "a", "a,b", "R,1,G,2"),
        ("header", "simple", True, "a", "a,b", "R=1,G=2"),
        ("cookie", None, None, "c=a", "c=a; c=b", "R=1; G=2"),
        ("cookie", "form", False, "c=a", "c=a,b", "c=R,1,G,2"),
    ],
)
def test_a_parameter_follows_its_style(location, style, explode, of_string, of_list, of_object):
    stated = {key: value for key, value in {"style": style, "explode": explode}.items() if value is not None}
    cases = [(STRING, "a", of_string), (LIST, ["a", "b"], of_list), (OBJECT, {"R": 1, "G": 2}, of_object)]

    for schema, value, expected in cases:
        assert written(location, value, schema=schema, **stated) == expected
        assert written(location, value, schema={"anyOf": [STRING, LIST, OBJECT]}, **stated) == expected
        if location == "query" and stated:
            assert posted(FORM, schema, value, stated).content.decode() == expected


@pytest.mark.parametrize(
    ("collection_format", "plain", "escaped"),
    [(None, "a,b", "a,b"), ("ssv", "a b", "a%20b"), ("tsv", "a\tb", "a%09b"), ("pipes", "a|b", "a%7Cb")],
)
def test_a_swagger_list_follows_its_collection_format_in_every_location(collection_format, plain, escaped):
    parameter = LIST | ({"collectionFormat": collection_format} if collection_format else {})

    sent = [written(each, ["a", "b"], version="2.0", **parameter) for each in ("path", "query", "header", "formData")]

    assert sent == [escaped, f"c={escaped}", plain, f"c={escaped}"]


@pytest.mark.parametrize("location", ["query", "formData"])
def test_a_swagger_list_repeats_its_name_for_multi_and_may_hold_lists(location):
    rows = {"type": "array", "collectionFormat": "multi", "items": LIST | {"collectionFormat": "pipes"}}

    assert written(location, ["a", "b"], version="2.0", **LIST, collectionFormat="multi") == "c=a&c=b"
    assert written(location, [["a", "b"], ["d"]], version="2.0", **rows) == "c=a%7Cb&c=d"


@pytest.mark.parametrize(
    ("location", "expected"),
    [("path", "%5B%22a%22%5D"), ("query", "c=%5B%22a%22%5D"), ("header", '["a"]'), ("cookie", "c=%5B%22a%22%5D")],
)
def test_a_parameter_with_json_content_is_sent_as_json(location, expected):
    assert written(location, ["a"], content={"application/json": {"schema": LIST}}) == expected


def test_allow_reserved_keeps_punctuation_but_cannot_add_a_parameter():
    value, kept = "a/b:c,d=e?%2F 5%&admin=1+#[茶]", "c=a/b:c,d=e?%2F%205%25%26admin=1%2B%23%5B%E8%8C%B6%5D"

    assert written("query", value, schema=STRING, allowReserved=True) == kept
    assert posted(FORM, STRING, value, {"allowReserved": True}).content.decode() == kept
    assert written("query", "a/%2F", schema=STRING) == "c=a%2F%252F"


@pytest.mark.parametrize("value", ["YWJj+/9z==", "s%3Aab.c|d", "a:b@c&d=e,f", '"quoted"', ""])
def test_a_cookie_goes_as_given(value):
    assert written("cookie", value, schema=STRING) == f"c={value}"


def test_a_text_that_no_cookie_can_hold_is_percent_encoded():
    assert written("cookie", "茶 admin=1", schema=STRING) == "c=%E8%8C%B6%20admin%3D1"


@pytest.mark.parametrize(("location", "start"), [("query", "c="), ("header", ""), ("cookie", "c=")])
@pytest.mark.parametrize(
    ("schema", "text"),
    [({"default": "v2"}, "v2"), ({"enum": ["v2"]}, "v2"), ({"const": 0}, "0"), ({"default": False}, "false")],
)
def test_a_required_parameter_whose_value_the_description_gives_need_not_be_given(location, start, schema, text):
    assert text_in(location, request(taking(location, required=True, schema=schema), {})) == start + text


def test_a_given_value_replaces_the_default_and_an_optional_default_is_left_to_the_api():
    schema = {"type": "integer", "default": 20}

    assert written("query", 0, required=True, schema=schema) == "c=0"
    assert text_in("query", request(taking("query", schema=schema), {})) == ""


@pytest.mark.parametrize(
    ("location", "schema"),
    [("path", {"default": "7"}), ("query", {"default": ""}), ("query", {"enum": ["a", "b"], "default": "other"})],
)
def test_a_default_in_the_path_or_one_that_is_no_value_is_still_asked_for(location, schema):
    assert taking(location, required=True, schema=schema).parameters["required"] == ["c"]


@pytest.mark.parametrize(
    ("schema", "value", "encoding", "expected"),
    [
        (OBJECT, {"R": 1}, None, "c=%7B%22R%22%3A1%7D"),
        (LIST, ["a", "b"], None, "c=a&c=b"),
        (LIST, ["a"], {"contentType": "application/json"}, "c=%5B%22a%22%5D"),
        (OBJECT, {"R": 1}, {"contentType": "application/json", "style": "deepObject"}, "c%5BR%5D=1"),
    ],
)
def test_a_form_field_follows_its_content_type_unless_it_has_a_style(schema, value, encoding, expected):
    assert posted(FORM, schema, value, encoding).content.decode() == expected


JPEG = {"base64": "AP8=", "filename": "a.jpg"}
BINARY = {"type": "string", "format": "binary"}


@pytest.mark.parametrize(
    ("schema", "value", "encoding", "expected"),
    [
        (OBJECT, {"R": 1}, None, [(None, "application/json", b'{"R":1}')]),
        (LIST, ["a", "b"], None, [(None, None, b"a"), (None, None, b"b")]),
        (LIST, ["a", "b"], {"explode": False, "contentType": "application/json"}, [(None, None, b"a,b")]),
        (STRING, "<a/>", {"contentType": "application/xml"}, [(None, "application/xml", b"<a/>")]),
        (BINARY, JPEG, {"contentType": "image/png, image/jpeg"}, [("a.jpg", "image/jpeg", b"\x00\xff")]),
        (BINARY, JPEG, {"contentType": "image/*"}, [("a.jpg", "image/jpeg", b"\x00\xff")]),
        ({"contentMediaType": "text/csv"}, "a,b", None, [("c", "text/csv", b"a,b")]),
        ({"type": "array", "items": {}}, [JPEG, JPEG], None, [("a.jpg", "image/jpeg", b"\x00\xff")] * 2),
    ],
)
def test_a_multipart_field_follows_its_encoding(schema, value, encoding, expected):
    assert parts_of(posted(MULTIPART, schema, value, encoding, version="3.1.0")) == expected


def test_a_body_is_written_in_the_charset_that_its_media_type_names():
    text = capability({"requestBody": {"content": {"text/plain; charset=GBK": {"schema": STRING}}}})

    assert request(text, {"body": "茶"}).content == "茶".encode("gbk")
    assert posted(f"{FORM}; charset=GBK", STRING, "茶").content == b"c=%B2%E8"
    assert posted("application/json;charset=gbk", STRING, "茶").content == '{"c":"茶"}'.encode("gbk")
    assert posted("application/json;charset=unheard-of", STRING, "茶").content == '{"c":"茶"}'.encode()
