"""What a step returned, as JSON for the journal, and back."""

import base64
import contextlib
import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, get_type_hints

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter

from agent_reach.sdk.files import File
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.files import FileContent
from agent_reach.shared.contracts.messages.jobs import JournalRecord

VALUE_BYTES = limits.JOURNAL_RECORD_BYTES - limits.KB
_SCALARS = frozenset({str, int, float, bool, type(None)})


def as_json(value: Any) -> tuple[Any, int]:
    """The value as JSON has it, and its size. Raises `InvalidInput`."""
    encoded = wire.dump_json([[[[value]]]])  # as deep as it will be in a request
    return wire.parse_json(encoded)[0][0][0][0], len(encoded)


def recorded(value: Any, function: Callable[..., Any]) -> dict[str, Any]:
    """The fields of a `JournalRecord`. Raises `InvalidInput` for a value that JSON cannot keep, or is too large."""
    encoding = None
    if isinstance(value, bytes):
        value, encoding = base64.b64encode(value).decode(), "bytes"
    elif isinstance(value, File):
        value, encoding = value.for_reply().model_dump(mode="json"), "file"
    try:
        plain, size = as_json(value)
    except InvalidInput as error:
        raise InvalidInput(f"A step's result has no JSON form; NaN and infinity have none. {error}") from error
    if size > VALUE_BYTES:
        limit = f"{limits.JOURNAL_RECORD_BYTES // limits.MB} MB"
        raise TooLarge(f"A step's result has {size:,} bytes, and the limit is {limit}; return where it is kept.")
    if _is_plain(value):
        return {"value": plain, "encoding": encoding}
    typed = {"type": name_of(type(value)), "json": plain}
    if _is_same(declared := _rebuilt(typed, function), value):
        return {"value": typed, "encoding": "typed"}
    if _is_same(_rebuilt(by_class := typed | {"by_class": True}, function), value):
        return {"value": by_class, "encoding": "typed"}
    if _has_lost_data(declared, value):
        causes = "a secret, an excluded or renamed field, a subclass's field, or a File inside another value"
        raise InvalidInput(f"Part of a step's {type(value).__name__} would be lost in its journal, such as {causes}.")
    return {"value": typed, "encoding": "typed"}


def restored(record: JournalRecord, function: Callable[..., Any]) -> Any:
    """The same in every run. JSON becomes what `function` is declared to return, or the class that it was made of."""
    if record.encoding == "bytes":
        return base64.b64decode(record.value)
    if record.encoding == "file":
        file = FileContent.model_validate(record.value)
        return File(file.content, name=file.name, media_type=file.media_type)
    return _rebuilt(record.value, function) if record.encoding == "typed" else record.value


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _rebuilt(typed: dict[str, Any], function: Callable[..., Any]) -> Any:
    encoded = wire.dump_json(typed["json"])
    if not typed.get("by_class"):
        with contextlib.suppress(Exception):
            return TypeAdapter(get_type_hints(function)["return"]).validate_json(encoded)
    with contextlib.suppress(Exception):
        return TypeAdapter(_class_named(typed["type"])).validate_json(encoded)
    return typed["json"]


def _is_plain(value: Any) -> bool:
    """By exact type: an enum's member or a `Counter` equals its JSON, and is more than that."""
    if type(value) is dict:
        return all(type(name) is str and _is_plain(each) for name, each in value.items())
    return all(map(_is_plain, value)) if type(value) is list else type(value) in _SCALARS


def _is_same(rebuilt: Any, value: Any) -> bool:
    with contextlib.suppress(Exception):  # an array, for one, does not compare as true or false
        return type(rebuilt) is type(value) and bool(rebuilt == value)
    return False


def _has_lost_data(rebuilt: Any, value: Any) -> bool:
    """A scalar may change its type, as a date does that is left as JSON. It may not vanish, or become another."""
    before, after = _scalars_in(value, []), _scalars_in(rebuilt, [])
    if len(after) < len(before) or any(type(each) is File for each in before):
        return True
    pairs = zip(before, after, strict=True) if len(after) == len(before) else ()  # a serializer may add fields
    return any(type(old) is type(new) and type(old) in _SCALARS and old != new for old, new in pairs)


def _scalars_in(value: Any, found: list[Any]) -> list[Any]:
    """Adds them to `found` in order, whatever a serializer would hide."""
    kind = type(value)
    if kind in _SCALARS or kind is File:
        found.append(value)
    elif isinstance(value, list | tuple | dict | deque):
        for each in value.values() if isinstance(value, dict) else value:
            _scalars_in(each, found)
    elif isinstance(value, set | frozenset):
        found += [None] * len(value)  # they have no order
    elif isinstance(value, Secret | SecretStr | SecretBytes):
        found.append(value.get_secret_value())
    elif isinstance(value, BaseModel):
        _scalars_in(dict(iter(value)), found)
    elif dataclasses.is_dataclass(kind):
        _scalars_in([getattr(value, each.name, None) for each in dataclasses.fields(kind)], found)
    elif isinstance(value, Iterator):
        _scalars_in(list(value), found)
    else:
        found.append(value)
    return found


def _class_named(name: str) -> Any:
    """Nothing is imported for it."""
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), sys.modules[module])
