"""A capability's arguments as an HTTP request. A value is sent as the text it is, or refused."""

import base64
import binascii
import codecs
import mimetypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

import httpx

from agent_reach.gateway.outbound.connectors.http.styles import (
    as_text,
    cookie_pairs,
    escape,
    escape_keeping_reserved,
    header_text,
    named_values,
    path_text,
)
from agent_reach.shared.contracts.endpoints.base import CONTROL_CHARACTER, URL_FIELD
from agent_reach.shared.contracts.endpoints.http import Body, HttpEndpoint, Placement, encoding_of
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.wire import dump_json
from agent_reach.shared.parsing.parameters import parameters_of

_ACCEPT = "application/json, */*;q=0.5"
_URL_PUNCTUATION = "/?:@!$&'()*+,;=%[]"
_CHARSET = re.compile(r';\s*charset="?([\w-]+)', re.IGNORECASE)
_MAY_DESCRIBE_MORE = {"additionalProperties", "unevaluatedProperties", "patternProperties", "anyOf", "oneOf"}
_IN_PATH = Placement(to="path")
_REST = {"query": Placement(to="query"), "body": Placement(to="body")}
_JSON_BODY = Body()


class _Placed(NamedTuple):
    argument: str
    name: str
    value: Any
    placement: Placement


_Part = tuple[str | None, bytes, str | None]  # file name, content, media type


def build_request(endpoint: HttpEndpoint, arguments: dict[str, Any]) -> httpx.Request:
    """Raises `InvalidInput`, with the argument as its `field`, for a value that cannot be sent safely.

    The body is held in memory, so the request can be sent more than once.
    """
    arguments = _with_defaults(endpoint, arguments)
    placed = _place(endpoint, arguments)
    headers = _headers(endpoint, placed["header"], placed["cookie"])
    content = None
    if body := _body(endpoint, arguments, placed["body"]):
        media_type, content = body
        if "content-type" not in headers or encoding_of(media_type) == "multipart":
            headers["Content-Type"] = media_type
    url = _url(endpoint, arguments, placed["query"])
    try:
        return httpx.Request(endpoint.method, url, headers=headers, content=content)
    except httpx.InvalidURL as error:
        in_url = [*endpoint.url_fields, *(each.argument for each in placed["query"])]
        longest = max(in_url, key=lambda argument: len(as_text(arguments[argument])), default=None)
        field = longest if "too long" in str(error) else None
        raise InvalidInput(f"The request's URL cannot be sent: {error}.", field=field) from error


def undescribed_arguments(endpoint: HttpEndpoint, parameters: Schema, arguments: dict[str, Any]) -> list[str] | None:
    """Those that the schema lets pass only by its silence. An API is apt to ignore them, and still answer 200."""
    if not parameters.get("properties") or parameters.keys() & _MAY_DESCRIBE_MORE:
        return None
    if arguments.keys() <= parameters["properties"].keys():
        return None
    described = {*parameters_of(parameters), *endpoint.url_fields, *(endpoint.arguments or ())}
    if endpoint.body and endpoint.body.argument:
        described.add(endpoint.body.argument)
    return [name for name, value in arguments.items() if name not in described and value is not None] or None


@contextmanager
def _errors_of(argument: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, InvalidInput) as error:
        charset = error.encoding if isinstance(error, UnicodeEncodeError) else "utf-8"
        problem = "is not valid text or JSON" if charset == "utf-8" else "has a character that the API's charset lacks"
        raise InvalidInput(f'"{argument}" {problem}.', field=argument) from error
    except ValueError as error:
        raise InvalidInput(f'"{argument}" {error}.', field=argument) from error


def _with_defaults(endpoint: HttpEndpoint, arguments: dict[str, Any]) -> dict[str, Any]:
    return arguments | {
        argument: placement.default
        for argument, placement in (endpoint.arguments or {}).items()
        if placement.default is not None and arguments.get(argument) is None
    }


def _place(endpoint: HttpEndpoint, arguments: dict[str, Any]) -> dict[str, list[_Placed]]:
    placements = endpoint.arguments or {}
    rest = _REST[endpoint.rest_goes_to]
    taken = {*endpoint.url_fields, endpoint.body and endpoint.body.argument}
    # An undeclared argument must not pass for one that was declared, and so checked, under another name.
    renamed = {placement.name: argument for argument, placement in placements.items() if placement.to == rest.to}
    placed: dict[str, list[_Placed]] = {"path": [], "query": [], "header": [], "cookie": [], "body": []}
    for argument, value in arguments.items():
        placement = placements.get(argument, _IN_PATH if argument in taken else rest)
        if placement is rest and argument in renamed:
            raise InvalidInput(f'"{argument}" is called "{renamed[argument]}" here.', field=argument)
        if value is not None or placement.to == "body":
            placed[placement.to].append(_Placed(argument, placement.name or argument, value, placement))
    return placed


def _url(endpoint: HttpEndpoint, arguments: dict[str, Any], in_query: list[_Placed]) -> str:
    location, _, fixed_query = endpoint.url.partition("?")
    segments = location.split("/")
    for number in range(3, len(segments)):
        fields = URL_FIELD.findall(segments[number])
        segments[number] = _filled(segments[number], endpoint, arguments)
        # Escaping does not help: proxies and servers resolve %2E%2E too, and an empty id names the collection.
        if fields and not {"", ".", ".."}.isdisjoint(segments[number].split("/")):
            message = f'"{fields[0]}" is part of the URL\'s path, so it cannot be empty, "." or "..".'
            raise InvalidInput(message, field=fields[0])
    fixed_query = _filled(fixed_query, endpoint, arguments)
    reserved = {key for key, _ in parse_qsl(fixed_query, keep_blank_values=True)}
    query = "&".join(filter(None, [fixed_query, _urlencoded(in_query, reserved, _declared(endpoint, "query"))]))
    return "/".join(segments) + (f"?{query}" if query else "")


def _filled(template: str, endpoint: HttpEndpoint, arguments: dict[str, Any]) -> str:
    pieces = URL_FIELD.split(template)
    pieces[::2] = [quote(literal, safe=_URL_PUNCTUATION) for literal in pieces[::2]]
    for number in range(1, len(pieces), 2):
        argument = pieces[number]
        placement = (endpoint.arguments or {}).get(argument, _IN_PATH)
        with _errors_of(argument):
            if arguments.get(argument) is None:
                raise ValueError("is part of the URL, so it must be given")
            pieces[number] = path_text(placement.name or argument, arguments[argument], placement)
    return "".join(pieces)


def _declared(endpoint: HttpEndpoint, to: str) -> set[str]:
    return {each.name or argument for argument, each in (endpoint.arguments or {}).items() if each.to == to}


def _urlencoded(fields: list[_Placed], reserved: set[str], declared: set[str], charset: str = "utf-8") -> str:
    others = declared | {each.name for each in fields}
    pairs = []
    for argument, name, value, placement in fields:
        escaped = partial(escape_keeping_reserved if placement.allow_reserved else escape, charset=charset)
        with _errors_of(argument):
            for key, text in named_values(name, value, placement, escaped):
                if key in reserved or (key != name and key in others):
                    raise ValueError(f'would set "{key}", which the URL or another argument sets')
                pairs.append(f"{escape(key, charset)}={text}")
    return "&".join(pairs)


def _headers(endpoint: HttpEndpoint, in_header: list[_Placed], in_cookie: list[_Placed]) -> httpx.Headers:
    headers = httpx.Headers(endpoint.headers, encoding="utf-8")
    for argument, name, value, placement in in_header:
        with _errors_of(argument):
            if name in headers:
                raise ValueError(f'would replace the header "{name}"')
            headers[name] = header_text(value, placement)
    fixed = {pair.partition("=")[0].strip() for pair in headers.get("cookie", "").split(";")}
    declared = _declared(endpoint, "cookie")
    cookies = []
    for argument, name, value, placement in in_cookie:
        with _errors_of(argument):
            for key, text in cookie_pairs(name, value, placement):
                if key in fixed or (key != name and key in declared):
                    raise ValueError(f'would set the cookie "{key}", which the endpoint or another argument sets')
                cookies.append(f"{key}={text}")
    if cookies:
        headers["Cookie"] = "; ".join([*headers.get_list("cookie"), *cookies])
    headers.setdefault("Accept", _ACCEPT)
    return headers


def _body(endpoint: HttpEndpoint, arguments: dict[str, Any], fields: list[_Placed]) -> tuple[str, bytes] | None:
    """The media type and the bytes, if there is a body to send."""
    body = endpoint.body or _JSON_BODY
    encoding, charset = encoding_of(body.media_type), _charset_of(body.media_type)
    if body.argument:
        value = arguments.get(body.argument)
        if value is None:
            return None
        with _errors_of(body.argument):
            if encoding == "json":
                return body.media_type, _json(value, charset)
            if encoding == "raw" or not isinstance(value, dict):
                _, content, media_type = _file(value, charset)
                return media_type or body.media_type, content
        fields = [_Placed(body.argument, name, item, _REST["body"]) for name, item in value.items()]
    elif not fields and (body.optional or endpoint.rest_goes_to != "body"):
        return None
    if encoding == "form":
        given = [each for each in fields if each.value is not None]
        return body.media_type, _urlencoded(given, set(), _declared(endpoint, "body"), charset).encode()
    if encoding == "multipart":
        return _multipart(body.media_type, fields)
    for argument, name, value, _ in fields:
        with _errors_of(argument):
            _json({name: value}, charset)  # so that an error names its argument
    return body.media_type, _json({each.name: each.value for each in fields}, charset)


def _json(value: Any, charset: str) -> bytes:
    written = dump_json(value)
    return written if charset == "utf-8" else written.decode().encode(charset)


def _charset_of(media_type: str) -> str:
    """The one that the media type names, if it is known."""
    named = _CHARSET.search(media_type)
    try:
        "".encode(name := named[1] if named else "utf-8")  # refuses codecs that are no charset, such as "hex"
    except LookupError:
        return "utf-8"
    return codecs.lookup(name).name


def _multipart(media_type: str, fields: list[_Placed]) -> tuple[str, bytes] | None:
    parts: list[tuple[str, _Part]] = []
    for each in fields:
        if each.value is not None:
            with _errors_of(each.argument):
                parts += _parts(each)
    if not parts:
        return None
    encoded = httpx.Request("POST", "/", files=parts)
    boundary = encoded.headers["content-type"].partition(";")[2]
    return f"{media_type.partition(';')[0]};{boundary}", encoded.read()


def _parts(field: _Placed) -> list[tuple[str, _Part]]:
    _, name, value, placement = field
    items = [item for item in value if item is not None] if isinstance(value, list) else [value]
    if placement.file:
        return [
            (name, (filename or name, content, media_type or _type_of_file(filename, placement)))
            for filename, content, media_type in map(_file, items)
        ]
    if placement.style or placement.explode is not None:
        return [(key, (None, text.encode(), None)) for key, text in named_values(name, value, placement, str)]
    if placement.media_type and encoding_of(placement.media_type) == "json":
        items = [value]
    return [(name, (None, as_text(item).encode(), placement.media_type or _type_of_part(item))) for item in items]


def _type_of_file(filename: str | None, placement: Placement) -> str | None:
    """Of several that the API takes, the one that the file's name suggests, or else the first."""
    if not placement.media_type:
        return None
    taken = [each.strip() for each in placement.media_type.split(",")]
    suggested = mimetypes.guess_type(filename or "")[0]
    return suggested if suggested in taken else taken[0]


def _type_of_part(value: Any) -> str | None:
    return "application/json" if isinstance(value, dict | list) else None


def _file(value: Any, charset: str = "utf-8") -> _Part:
    """A string is the file's text. An object has `text` or `base64`, and may have `filename` and `media_type`."""
    if not isinstance(value, dict):
        return None, as_text(value).encode(charset), None
    if ("text" in value) == ("base64" in value) or not all(isinstance(item, str) for item in value.values()):
        raise ValueError('is a file: give its text, or an object of strings with either "text" or "base64"')
    media_type = value.get("media_type")
    if media_type and (CONTROL_CHARACTER.search(media_type) or not media_type.isascii()):
        raise ValueError('has a "media_type" that is not valid')
    if "text" in value:
        return (
            value.get("filename"),
            value["text"].encode(_charset_of(media_type) if media_type else charset),
            media_type,
        )
    try:
        content = base64.b64decode("".join(value["base64"].split()).encode(), validate=True)
    except binascii.Error as error:
        raise ValueError('has a "base64" that is not valid base64') from error
    return value.get("filename"), content, media_type
