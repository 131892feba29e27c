"""Reads a stream of server-sent events into one result: the text that it spells, or else its events."""

import asyncio
import re
import time
from collections import defaultdict
from typing import Any, NamedTuple

import aiohttp
import httpx

from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult, attempt_deadline
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code, ResponseInfo
from agent_reach.shared.text.keywords import CJK
from agent_reach.shared.text.prompt_block import one_line

MOST_BYTES = 4 * limits.MB
#: Reading stops this long before the deadline, for the result to reach its caller: a quarter of the time, up to 1.5 s.
RESERVE_SHARE, RESERVE_S = 0.25, 1.5

_DONE = re.compile(rb"(?m)^data: ?\[DONE\][\r\n]")
_ENDINGS = ("done", "end", "close", "complete", "finish")
_NOTHING = ("", "{}", *_ENDINGS)
_LONGEST_WORD = 30
_PIECE_FIELDS = ("delta", "token", "word", "chunk", "text", "content", "answer", "response")
#: Where the streams of model APIs keep a piece of text, below the top.
_PIECE_PATHS: tuple[tuple[str | int, ...], ...] = (
    ("choices", 0, "delta", "content"),
    ("choices", 0, "text"),
    ("delta", "text"),
    ("token", "text"),
    ("candidates", 0, "content", "parts", 0, "text"),
)
_COUNTERS = ("i", "n", "id", "index", "seq", "sequence_number", "created", "created_at", "done")


class Event(NamedTuple):
    name: str
    data: str


async def read_events(name: str, response: httpx.Response, info: ResponseInfo, secrets: Secrets) -> RawResult | Failure:
    """What came until the stream ended, broke or grew too large, or the time ran out."""
    left_s = deadline - time.time() if (deadline := attempt_deadline.get()) else None
    body, cut = bytearray(), None
    try:
        async with asyncio.timeout(left_s and left_s - min(left_s * RESERVE_SHARE, RESERVE_S)):
            async for chunk in response.aiter_bytes():
                body += chunk
                if _DONE.search(body, max(0, len(body) - len(chunk) - 16)):
                    break
                if len(body) > MOST_BYTES:
                    cut = f"The stream was still open after {MOST_BYTES // limits.MB} MB"
                    break
    except (TimeoutError, httpx.TimeoutException):
        cut = "The stream was still open when the time ran out"
    except (httpx.RequestError, aiohttp.ClientError):
        cut = "The stream broke off"
    return await asyncio.to_thread(result_of, name, secrets.redact(bytes(body)), cut, info)


def result_of(name: str, body: bytes, cut: str | None, info: ResponseInfo) -> RawResult | Failure:
    events = events_in(body.decode("utf-8-sig", errors="replace"), ended=cut is None)
    errors = [each.data for each in events if _is_error(each)]
    events = [each for each in events if not _is_error(each)] if errors else events
    if errors and not events:
        return Failure(Code.UPSTREAM_ERROR, f"{name} sent an error event: {one_line(errors[0])}", blame="neither")
    if cut and not events:
        return Failure(Code.DEADLINE if "time" in cut else Code.UPSTREAM_ERROR, f"{name} sent no whole event. {cut}.")
    if cut or errors:
        why = (
            f"The stream reported an error: {one_line(errors[0])}" if errors else f"{cut}; this is what came until then"
        )
        info = info.model_copy(update={"incomplete": why})
    value = value_of(events)
    if isinstance(value, str):
        return RawResult(value.encode(), "text/plain; charset=utf-8", info)
    return RawResult(wire.dump_json(value), "application/json", info)


def events_in(stream: str, *, ended: bool) -> list[Event]:
    """As the HTML standard reads them, except that a stream which ended well may lack its last blank line."""
    events, name, data = [], "", list[str]()
    *lines, unfinished = re.split(r"\r\n|\r|\n", stream)
    for line in [*lines, unfinished, ""] if ended else lines:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            text = "\n".join(data)
            is_signal = name in ("ping", "heartbeat", "keepalive") or (name in _ENDINGS and text.lower() in _NOTHING)
            if data and text != "[DONE]" and not is_signal:
                events.append(Event("" if name == "message" else name, text))
            name, data = "", []
    return events


def value_of(events: list[Event]) -> Any:
    """Pieces of a text are joined, and any other events are kept beside it."""
    values = [_parsed(each.data) for each in events]
    if all(re.fullmatch('".*"', each.data) for each in events):  # each piece is written as a JSON string
        values = [_parsed(each.data, opening='"') for each in events]
    kinds = {each.name for each, value in zip(events, values, strict=True) if isinstance(value, str)}
    pieces = [value if isinstance(value, str) and len(kinds) == 1 else _piece(value) for value in values]
    listed = [
        {"event": each.name, "data": value} if each.name else value for each, value in zip(events, values, strict=True)
    ]
    texts = defaultdict[str, list[str]](list)  # by kind of event: a model's reasoning is no part of its answer
    for each, value, piece in zip(events, values, pieces, strict=True):
        if piece is not None:
            texts[each.name or (str(value.get("type", "")) if isinstance(value, dict) else "")].append(piece)
    has_ids = len({str(value["id"]) for value in values if isinstance(value, dict) and "id" in value}) > 1
    if not texts or (has_ids and any(map(_are_lines, texts.values()))):
        return listed
    joined: dict[str, Any] = {(len(texts) > 1 and kind) or "text": _joined(each) for kind, each in texts.items()}
    if others := [each for each, piece in zip(listed, pieces, strict=True) if piece is None]:
        joined["events"] = others
    return joined["text"] if joined.keys() == {"text"} else joined


def _is_error(event: Event) -> bool:
    """Model APIs send an error as an ordinary event that holds nothing else."""
    value = _parsed(event.data) if '"error"' in event.data else None
    is_bare = isinstance(value, dict) and value.get("error") and value.keys() <= {"error", "type"}
    return event.name == "error" or bool(is_bare)


def _parsed(data: str, opening: str = "{[") -> Any:
    """A word such as 42 or true is a word."""
    try:
        return wire.parse_json(wire.exact_result(data.encode())) if data.lstrip().startswith(tuple(opening)) else data
    except InvalidInput:
        return data


def _piece(value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    for path in _PIECE_PATHS:
        inner: Any = value
        try:
            for step in path:
                inner = inner[step]
        except (LookupError, TypeError):
            continue
        if isinstance(inner, str):
            return inner
    field = next((name for name in _PIECE_FIELDS if isinstance(value.get(name), str)), None)
    # With other facts beside it, such as an author or a level, a text is a record's own.
    is_piece = field == "delta" or (field and value.keys() <= {field, *_COUNTERS, "type", "event", "model"})
    return value[field] if is_piece else None


def _are_tokens(pieces: list[str]) -> bool:
    """A model's tokens bring their own spaces."""
    return any(each != each.strip() for each in pieces)


def _are_lines(pieces: list[str]) -> bool:
    return not _are_tokens(pieces) and any(" " in each or len(each) > _LONGEST_WORD for each in pieces)


def _joined(pieces: list[str]) -> str:
    """Whole lines get a line break between them, and bare words a space, where their script has spaces."""
    if _are_tokens(pieces):
        return "".join(pieces)
    if _are_lines(pieces):
        return "\n".join(pieces)
    if any(
        re.search(f"[{CJK}]", each) for each in pieces
    ):  # a space would split a number or an id that came in two tokens
        return "".join(pieces)
    return "".join(each if re.fullmatch("[,.;:!?]*", each) else f" {each}" for each in pieces).lstrip()
