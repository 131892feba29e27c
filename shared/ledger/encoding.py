"""An entry as the fields of a hash. This is a stored format, which replicas of the first release read and write too.

A settled read is packed into one compressed field, which takes a third of the memory. Those replicas cannot read that.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

from agent_reach.shared.contracts import wire
from agent_reach.shared.ledger.entry import Entry, State

Fields = Mapping[str, bytes]

PACKED = "packed"

_CODECS: dict[Any, tuple[Callable[[Any], bytes], Callable[[bytes], Any]]] = {
    State: (str.encode, bytes.decode),
    str: (str.encode, bytes.decode),
    bytes: (bytes, bytes),
    int: (lambda number: b"%d" % number, int),
    float: (lambda number: str(number).encode(), float),
    bool: (lambda _: b"1", lambda field: field == b"1"),
    tuple[str, ...]: (lambda words: f" {' '.join(words)} ".encode(), lambda field: tuple(field.decode().split())),
}
#: A suffix says how an attribute is encoded, and is not in the name of its field.
_FIELDS = [
    (attribute, attribute.removesuffix("_json").removesuffix("_lines"), *_CODECS[kind])
    for attribute, kind in list(Entry.__annotations__.items())[1:]
]
NAMES = {name for _, name, _, _ in _FIELDS}
#: Any other field is left out while it has its default.
_DEFAULTS = {attribute: value for attribute, value in Entry._field_defaults.items() if attribute != "version"}


def encode(entry: Entry) -> dict[str, bytes]:
    values = zip(_FIELDS, entry[1:], strict=True)
    return {name: write(value) for (attribute, name, write, _), value in values if value != _DEFAULTS.get(attribute)}


def decode(task_id: str, fields: Fields) -> Entry | None:
    if "state" not in fields:
        return decode(task_id, from_text(wire.load_json(zlib.decompress(fields[PACKED])))) if PACKED in fields else None
    values = {attribute: read(field) for attribute, name, _, read in _FIELDS if (field := fields.get(name))}
    return Entry(task_id, **values)


def pack(fields: Fields) -> dict[str, bytes]:
    # A small window and table make the compressor cheap to set up, which is most of its cost on a small entry.
    compressor = zlib.compressobj(wbits=13, memLevel=5)
    return {PACKED: compressor.compress(wire.dump_json(as_text(fields))) + compressor.flush()}


def as_text(fields: Fields) -> dict[str, str]:
    return {name: value.decode() for name, value in fields.items()}


def from_text(fields: Mapping[str, str]) -> dict[str, bytes]:
    return {name: value.encode() for name, value in fields.items()}
