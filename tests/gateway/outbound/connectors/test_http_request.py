import json
from email import message_from_bytes
from urllib.parse import parse_qs, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.gateway.outbound.connectors.http.request import build_request, undescribed_arguments
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.wire import validate

HOST = "http://127.0.0.1:9000"


def endpoint(path="/things", **fields):
    return validate(HttpEndpoint, {"type": "http", "url": HOST + path, **fields})


def target(request):
    return request.url.raw_path.decode()


@pytest.mark.parametrize("method", ["GET", "head", "DELETE"])
def test_other_arguments_join_the_query_that_the_url_has(method):
    arguments = {"id": 7.0, "tag": ["a", "b"], "all": True, "none": None, "where": {"a": 1}}

    request = build_request(endpoint("/orders/{id}?v=2&flag", method=method), arguments)

    assert target(request) == "/orders/7?v=2&flag&tag=a&tag=b&all=true&where=%7B%22a%22%3A1%7D"
    assert (request.method, request.content) == (method.upper(), b"")


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
def test_other_arguments_of_a_write_are_its_json_body(method):
    request = build_request(endpoint("/orders/{id}", method=method), {"id": "A", "note": "茶", "gift": None})

    assert target(request) == "/orders/A"
    assert json.loads(request.content) == {"note": "茶", "gift": None}
    assert request.headers["content-type"] == "application/json"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("./%2eE?#&=+;{}\\ \n\x00茶😀", min_size=1))
def test_any_text_stays_text_in_a_path_and_a_query(text):
    if text in (".", ".."):
        return

    request = build_request(endpoint("/a/{x}/b?fixed={y}"), {"x": text, "y": text, "z": text})

    path, _, query = target(request).partition("?")
    assert [unquote(segment) for segment in path.split("/")] == ["", "a", text, "b"]
    assert parse_qs(query) == {"fixed": [text], "z": [text]}


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        *(({"path": "/a/{x}/b"}, value) for value in ("..", ".", "", [], None, "\ud800", "a" * 70_000)),
        ({"path": "/a/.{x}"}, "."),
        ({"path": "/a/{x}", "arguments": {"x": {"to": "path", "keep_slashes": True}}}, "b/../../c"),
        ({"path": "/a?x=fixed"}, "other"),
        ({"path": "/a?role=user", "arguments": {"x": {"to": "query", "style": "form"}}}, {"role": "admin"}),
        ({"arguments": {"x": {"to": "query", "style": "pipeDelimited"}}}, ["a|b"]),
        ({"arguments": {"x": {"to": "header"}}}, "a\r\nX-Admin: 1"),
        ({"arguments": {"x": {"to": "header"}}}, " a"),
        *(({"arguments": {"x": {"to": "cookie"}}}, value) for value in ("a; admin=1", "a;", "a\r\nX: 1", ["a", "b;"])),
        ({"arguments": {"x": {"to": "cookie", "explode": False}}}, ["a,b"]),
        ({"arguments": {"x": {"to": "cookie", "style": "form"}}}, {"a=1; admin": "1"}),
        ({"headers": {"Cookie": "a=1;role=user"}, "arguments": {"x": {"to": "cookie", "style": "form"}}}, {"role": 1}),
        ({"arguments": {"x": {"to": "query", "explode": False, "allow_reserved": True}}}, ["a,b"]),
        ({"method": "POST", "body": {"media_type": "application/json; charset=iso-8859-1"}}, "茶"),
        ({"method": "POST", "arguments": {"other": {"to": "body", "name": "x"}}}, 1),
        ({"method": "PUT", "body": {"media_type": "image/png", "argument": "x"}}, {"base64": "!"}),
    ],
    ids=lambda each: ascii(each)[:40],
)
def test_a_value_that_would_change_the_request_is_refused_by_name(fields, value):
    with pytest.raises(InvalidInput) as raised:
        build_request(endpoint(**fields), {"x": value})

    assert raised.value.field == "x"


def test_headers_and_cookies_carry_their_arguments():
    placements = {"who": {"to": "header", "name": "X-Who"}, "session": {"to": "cookie"}}
    fixed = {"accept": "text/csv", "Cookie": "a=1"}

    request = build_request(endpoint(headers=fixed, arguments=placements), {"who": "张三", "session": "YWJj+/9z=="})

    assert (b"X-Who", "张三".encode()) in request.headers.raw
    assert request.headers["cookie"] == "a=1; session=YWJj+/9z=="
    assert request.headers["accept"] == "text/csv"
    assert target(request) == "/things"


def test_a_multipart_body_carries_files_and_fields():
    upload = endpoint(
        method="POST", body={"media_type": "multipart/form-data"}, arguments={"file": {"to": "body", "file": True}}
    )

    request = build_request(upload, {"file": {"base64": "AP8=", "filename": "a.png"}, "meta": {"a": 1}, "n": [1, 2]})

    message = message_from_bytes(f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.content)
    assert [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part["content-type"])
        for part in message.get_payload()
    ] == [("file", "a.png", "image/png"), ("meta", None, "application/json"), ("n", None, None), ("n", None, None)]
    assert [part.get_payload(decode=True) for part in message.get_payload()] == [b"\x00\xff", b'{"a":1}', b"1", b"2"]


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("ftp://host/a", "http://"),
        ("/orders", "http://"),
        ("http://{tenant}.example.test/", "must be fixed"),
        ("http://host:{port}/", "must be fixed"),
        ("http://host{path}", "must be fixed"),
        ("http://user:secret@host/", "password"),
        ("http://host:99999/", "host and port"),
        ("http:///a", "host and port"),
        ("http://host/{a", "braces"),
        ("http://host/{{a}}", "braces"),
        ("http://host/a#b", "never sent"),
    ],
)
def test_an_unusable_url_is_refused_with_the_reason(url, why):
    with pytest.raises(InvalidInput, match=why) as raised:
        validate(HttpEndpoint, {"type": "http", "url": url})

    assert raised.value.field == "url"


@pytest.mark.parametrize(
    "fields",
    [{"headers": {"Host": "a"}}, {"headers": {"X-A": "a\nb"}}, {"arguments": {"Content-Length": {"to": "header"}}}],
)
def test_an_endpoint_cannot_write_headers_that_frame_the_request(fields):
    with pytest.raises(InvalidInput, match="header"):
        endpoint(**fields)


@pytest.mark.parametrize(
    ("parameters", "undescribed"),
    [
        ({"properties": {"branch": {}}}, ["ref"]),
        ({"properties": {"branch": {}}, "allOf": [{"properties": {"ref": {}}}]}, None),
        ({"properties": {"branch": {}}, "additionalProperties": {"type": "string"}}, None),
        ({"type": "object"}, None),
    ],
)
def test_an_argument_is_undescribed_if_the_schema_lists_others_and_is_silent_about_more(parameters, undescribed):
    arguments = {"id": 1, "branch": "a", "ref": "b"}

    assert undescribed_arguments(endpoint("/{id}", method="POST"), parameters, arguments) == undescribed


def test_a_plain_endpoint_dumps_as_it_was_written_and_lists_its_fields():
    plain = endpoint("/{a}/{b}?c={a}")

    assert plain.url_fields == ("a", "b")
    assert plain.model_dump(exclude_none=True) == {"type": "http", "method": "GET", "url": HOST + "/{a}/{b}?c={a}"}
