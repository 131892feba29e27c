"""Reads the JSON Lines files that users write: documents, and evaluation sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.parsing.documents import Malformed, parse_json_document, unfenced
from agent_reach.shared.parsing.files import read_text


def objects_in(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object and its place, for messages. One JSON list of objects will do too. Raises `InvalidInput`."""
    text = unfenced(read_text(path)).replace("\r\n", "\n").replace("\r", "\n")
    for place, row in _items(path, text) if text.lstrip().startswith("[") else _lines(path, text):
        if not isinstance(row, dict):
            raise InvalidInput(f"{place}: each line must be a JSON object.")
        yield place, row


def _items(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    try:
        items = parse_json_document(text)
    except Malformed as error:
        raise InvalidInput(f"{path}, line {error.line or 1}: {error.cause}.") from error
    return ((f"{path}, item {number}", item) for number, item in enumerate(items, 1))


def _lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip().removesuffix(",")) and not line.startswith(("#", "//")):
            try:
                yield f"{path}, line {number}", parse_json_document(line)
            except Malformed as error:
                raise InvalidInput(f"{path}, line {number}: {error.cause}. Each line should be one object.") from error
