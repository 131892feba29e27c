"""One argument as the text of a path, query, header, cookie or form, in OpenAPI's styles.

Every function raises `ValueError`, worded to follow the argument's name, for a value that the server would misread.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from agent_reach.shared.contracts.endpoints.base import CONTROL_CHARACTER, HEADER_NAME
from agent_reach.shared.contracts.endpoints.http import Placement, encoding_of
from agent_reach.shared.contracts.wire import dump_json

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
# RFC 3986's reserved characters, less those that a query forbids (#[]) or that a form gives a meaning (&+).
_RESERVED = ":/?@!$'()*,;="
_PERCENT_ESCAPE = re.compile("(%[0-9A-Fa-f]{2})")
# RFC 6265's cookie-value, and the comma with which OpenAPI writes a list.
_COOKIE_VALUE = re.compile(r'("?)[!#-:<-\[\]-~]*\1')

Escape = Callable[[str], str]


def escape(text: str, charset: str = "utf-8") -> str:
    return quote(text, safe="", encoding=charset)


def escape_keeping_reserved(text: str, charset: str = "utf-8") -> str:
    """OpenAPI's `allowReserved`. What is percent-encoded already stays so."""
    pieces = _PERCENT_ESCAPE.split(text)
    pieces[::2] = [quote(piece, safe=_RESERVED, encoding=charset) for piece in pieces[::2]]
    return "".join(pieces)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # JSON Schema accepts 7.0 as an integer; a server's parser would not
    return dump_json(value).decode()


def path_text(name: str, value: Any, placement: Placement) -> str:
    value = _prepared(value, placement)
    if placement.keep_slashes:
        return quote(as_text(value), safe="/")
    if placement.style == "label":
        return "." + _joined(value, "." if placement.explode else ",", placement.explode, escape)
    if placement.style == "matrix":
        pairs = named_values(name, value, Placement(to="query", style="form", explode=bool(placement.explode)), escape)
        return "".join(f";{escape(key)}={text}" if text else f";{escape(key)}" for key, text in pairs)
    return _joined(value, _DELIMITERS.get(placement.style or "", ","), placement.explode, escape)


def header_text(value: Any, placement: Placement) -> str:
    text = _joined(_prepared(value, placement), _DELIMITERS.get(placement.style or "", ","), placement.explode, str)
    if CONTROL_CHARACTER.search(text):
        raise ValueError("goes in a header, which cannot hold a line break or control character")
    if text != text.strip(" \t"):
        raise ValueError("goes in a header, which cannot start or end with a space")
    return text


def cookie_pairs(name: str, value: Any, placement: Placement) -> list[tuple[str, str]]:
    pairs = named_values(name, value, placement, _cookie_text)
    if not all(HEADER_NAME.fullmatch(key) for key, _ in pairs):
        raise ValueError("is sent as one cookie for each key, so its keys must be valid cookie names")
    return pairs


def _cookie_text(text: str) -> str:
    """Most servers do not decode a cookie, so only a text that no cookie can hold is percent-encoded."""
    if ";" in text or CONTROL_CHARACTER.search(text):
        raise ValueError('goes in a cookie, which cannot hold ";", a line break or a control character')
    return text if _COOKIE_VALUE.fullmatch(text) else escape(text)


def named_values(name: str, value: Any, placement: Placement, escaped: Escape) -> list[tuple[str, str]]:
    """The pairs of a query, cookie or form. Values come back escaped, keys as they are."""
    value = _prepared(value, placement)
    style = placement.style
    if style == "deepObject":
        return [(key, escaped(text)) for key, text in _bracketed(name, value)]
    explode = style not in _DELIMITERS if placement.explode is None else placement.explode
    if not explode:
        return [] if value in ([], {}) else [(name, _joined(value, _DELIMITERS.get(style or "", ","), False, escaped))]
    # With no style an object keeps its name, and travels as JSON.
    members = value.items() if isinstance(value, dict) and style else [(name, value)]
    return [
        (key, escaped(as_text(item)))
        for key, member in members
        for item in (member if isinstance(member, list) else [member])
        if item is not None
    ]


def _prepared(value: Any, placement: Placement) -> Any:
    if placement.media_type and encoding_of(placement.media_type) == "json":
        return dump_json(value).decode()
    if placement.item_style and isinstance(value, list):
        return [_joined(item, _DELIMITERS.get(placement.item_style, ","), False, str) for item in value]
    return value


def _joined(value: Any, delimiter: str, explode: bool | None, escaped: Escape) -> str:
    written = delimiter if delimiter in ",." else escaped(delimiter)

    def item_text(item: Any) -> str:
        text = escaped(as_text(item))
        if written in text:
            raise ValueError(f"is sent as a list divided by {delimiter!r}, which an item therefore cannot hold")
        return text

    if isinstance(value, dict):
        between = "=" if explode else written
        return written.join(
            item_text(key) + between + item_text(item) for key, item in value.items() if item is not None
        )
    if isinstance(value, list):
        return written.join(item_text(item) for item in value if item is not None)
    return escaped(as_text(value))


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if "[" in str(key) or "]" in str(key):
                raise ValueError("is sent as name[key]=value, so its keys cannot hold brackets")
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, as_text(value)
