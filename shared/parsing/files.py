"""Loads the YAML and JSON files that users write, with errors that name the file, the line and the field."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.wire import M, first_problem
from agent_reach.shared.parsing.charsets import detect_charset
from agent_reach.shared.parsing.documents import Malformed, line_of, parse_document, spelling


def read_bytes(path: Path, limit: int = limits.DOCUMENT_BYTES) -> bytes:
    """Raises `InvalidInput` if the file is missing, unreadable or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)  # a pipe does not tell its size
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {(error.strerror or str(error)).lower()}.") from error
    if len(data) > limit:
        raise TooLarge(f"{path} is larger than the limit of {limit // limits.MB} MB.")
    return data


def read_text(path: Path) -> str:
    data = read_bytes(path, limits.DOCUMENT_BYTES)
    try:
        return data.decode(detect_charset(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8.") from error


def load_file(path: Path, model: type[M]) -> M:
    """Build `model` from a file; an empty one counts as `{}`. Raises `InvalidInput` for the first thing wrong."""
    text = read_text(path)
    try:
        value = parse_document(text)
    except Malformed as error:
        kind = TooLarge if isinstance(error, TooLarge) else InvalidInput
        raise kind(f"{_location(path, error.line)}: {error.cause}.") from error
    if value is None:
        value = {}
    try:
        return _validated(model, value, text)
    except ValidationError as error:
        steps, problem = first_problem(model, error, value)
        field = ".".join(map(str, steps))
        message = ": ".join(filter(None, [_location(path, line_of(text, steps)), field, problem]))
        raise InvalidInput(message, field=field or None) from error


def _validated(model: type[M], value: Any, text: str) -> M:
    """Where the model wants a string and finds a number, as in `version: 1.10`, it gets the digits as written."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        places = [
            each["loc"]
            for each in error.errors()
            if each["type"] == "string_type" and type(each["input"]) in (int, float)
        ]
        if not places:
            raise
    verbatim = parse_document(text, verbatim=True)
    for place in places:
        _restore_digits(value, verbatim, place)
    return model.model_validate(value)


def _restore_digits(value: Any, verbatim: Any, place: tuple[str | int, ...]) -> None:
    for step in place:
        if step not in (value if isinstance(value, dict) else range(len(value))):
            continue  # the label of a union's member
        if not isinstance(value[step], dict | list):
            value[step] = spelling(verbatim[step])
            return
        value, verbatim = value[step], verbatim[step]


def _location(path: Path, line: int | None) -> str:
    return f"{path}, line {line}" if line else str(path)
