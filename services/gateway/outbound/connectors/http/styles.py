"""One argument as the text of a path, query, header or form, in OpenAPI's styles.

Every function raises `ValueError`, worded to follow the argument's name, for a value that the server would misread.
"""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from agent_reach.shared.contracts.endpoints.base import CONTROL_CHARACTER
from agent_reach.shared.contracts.endpoints.http import Placement, encoding_of
from agent_reach.shared.contracts.wire import dump_json

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}

Escape = Callable[[str], str]


def escape(text: str) -> str:
    return quote(text, safe="")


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
