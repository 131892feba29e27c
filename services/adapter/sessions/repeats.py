"""Replaces what an earlier block of the session already showed with a pointer to it."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from agent_reach.adapter.parse.layout import is_code
from agent_reach.adapter.query.term_search import fold
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.wire import written
from agent_reach.shared.text.keywords import CJK
from agent_reach.shared.text.prompt_block import parse_block
from agent_reach.shared.text.sentences import split_sentences
from agent_reach.shared.text.tokens import count_tokens, shorten

_SHORTEST_BYTES = 120  # a pointer would save little on less
_MOST_PIECES = 1000
_WORD = re.compile(rf"[-+]?\d+(?:[.,:/-]\d+)*|[{CJK}]|[^\W\d{CJK}]+|[^\w\s.,;:!'\"()‘’“”。、「」—–*#-]")
_FILLER = frozenset(["the", "an", "also", "的", "了"])


class Piece(NamedTuple):
    """A sentence, a record, or a whole text of code."""

    digest: str  # equal for pieces that differ only in case, spacing, punctuation or a filler word
    text: str


class Origin(NamedTuple):
    task_id: str
    capability: str


def pieces_of(outcome: Outcome) -> list[list[Piece]]:
    """The long texts and records that the block shows, each as its pieces in order."""
    body, found, room = parse_block(outcome)[1], [], _MOST_PIECES
    for texts in _candidates(outcome.result):
        if (room := room - len(texts)) < 0:
            break
        if _as_shown("".join(texts), body):
            found.append([Piece(_digest(text), text) for text in texts])
    return found


def without_repeats(outcome: Outcome, pieces: list[list[Piece]], origins: Mapping[str, Origin], more: str) -> Outcome:
    """Only `context` changes: a program that reads `result` has no earlier block to look back at."""
    frame, body = parse_block(outcome)
    sources: dict[Origin, None] = {}
    for series in pieces:
        for origin, run in groupby(series, lambda piece: origins.get(piece.digest)):
            text = "".join(piece.text for piece in run).strip()
            if origin and len(text.encode()) >= _SHORTEST_BYTES and (shown := _as_shown(text, body)):
                body = body.replace(shown, f"{_opening(shown)}… [repeats {origin.capability}]")
                sources[origin] = None
    if not sources:
        return outcome
    omitted = f"repeats of earlier results, first in task {next(iter(sources)).task_id}"
    context = replace(frame, omitted="; ".join(filter(None, [frame.omitted, omitted])), more=more).around(body)
    if (tokens := count_tokens(context)) >= outcome.tokens:
        return outcome
    return outcome.model_copy(update={"context": context, "tokens": tokens, "truncated": True, "more": more})


def _candidates(value: Any) -> Iterator[list[str]]:
    """A record comes before the texts in it, which count for themselves only where the record is new."""
    if isinstance(value, str) and len(value.encode()) >= _SHORTEST_BYTES:
        if is_code(value):
            yield [value]
        elif not (value.isascii() and " " not in value):  # the next call needs a link or a cursor spelt out
            yield split_sentences(value)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            if isinstance(value, list) and isinstance(each, dict) and len(record := written(each)) >= _SHORTEST_BYTES:
                yield [record]
            yield from _candidates(each)


def _digest(text: str) -> str:
    words = _WORD.findall(fold(text))
    wording = text if text.startswith("{") or is_code(text) else " ".join(word for word in words if word not in _FILLER)
    return hashlib.blake2b(wording.encode(errors="replace"), digest_size=10).hexdigest()


def _as_shown(text: str, body: str) -> str | None:
    return next((form for form in (text, json.dumps(text, ensure_ascii=False)[1:-1]) if form in body), None)


def _opening(text: str) -> str:
    """Enough to tell which sentence or record is meant, and not ending in half a word or number."""
    start = shorten(text.partition("\n")[0], 12).removesuffix("…")
    return re.sub(r"[A-Za-z0-9.\\-]*$", "", start).rstrip(" ,") or start
