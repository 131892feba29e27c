"""A raw result in, what fits the budget out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from agent_reach.adapter.parse.formats import Form, media_type, read, records_of
from agent_reach.adapter.profiles import apply
from agent_reach.adapter.query.question import Question
from agent_reach.adapter.render.passages import fit_passages, is_passages
from agent_reach.adapter.render.shrink import Choices, choices_of
from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.contracts.outcome import Source, Status
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.contracts.wire import written
from agent_reach.shared.parsing.markup import text_of
from agent_reach.shared.text.prompt_block import ANSWER_FROM_IT, DONE, NOTHING_FOUND, OUT_OF_DATE, PromptBlock, one_line
from agent_reach.shared.text.tokens import count_tokens, is_within

_SUMMARY_CHARS = 80


@dataclass(frozen=True, slots=True)
class Fitted:
    status: Status
    summary: str
    result: Any
    context: str
    tokens: int
    raw_tokens: int
    truncated: bool

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


def fit(
    body: bytes,
    *,
    content_type: str,
    capability: str,
    request: str,
    arguments: dict[str, Any],
    profile: OutputProfile,
    budget_tokens: int,
    more: str,
    summaries: Mapping[tuple[str, int], str] | None = None,
    wrote: bool = False,
    source: Source = "live",
) -> Fitted:
    """The part of `body` that best answers `request`, with a context of at most `budget_tokens`.

    Any body gives an answer. The context names `more` only if something was left out. Safe to call from any thread.
    `summaries` are a model's, by the text and size that they stand for.
    """
    reading = read(body, content_type)
    raw_tokens = count_tokens(reading.text)
    value = reading.value

    def framed(status: Status, summary: str, note: str = "") -> PromptBlock:
        note = OUT_OF_DATE if source == "stale" else note
        return PromptBlock(status, capability, summary=summary, note=note, source=source)

    def fitted(frame: PromptBlock, result: Any, context: str, *, truncated: bool) -> Fitted:
        return Fitted(frame.status, frame.summary, result, context, count_tokens(context), raw_tokens, truncated)

    if reading.form is Form.BINARY:
        media = one_line(media_type(content_type), 100) or "application/octet-stream"
        summary = f"{len(body):,} bytes of {media} that cannot be read as text."
        frame = replace(framed(Status.OK, summary), omitted="the content", more=more)
        result = {"content_type": media, "bytes": len(body)}
        return fitted(frame, result, frame.clipped("", budget_tokens), truncated=True)
    if value in (None, [], {}):
        summary, note = ("Done.", DONE) if wrote else ("Nothing was found.", NOTHING_FOUND)
        frame = framed(Status.EMPTY, summary, note)
        return fitted(frame, value, frame.clipped("", budget_tokens), truncated=False)

    cut = ""
    if isinstance(value, dict | list) and apply.reshapes(profile):
        value = apply.apply(profile, value, request, arguments, lambda *field: (summaries or {}).get(field))
        if value != reading.value:
            cut = "what the output profile cuts" if value else "everything: the output profile keeps none of it"
            cut += "; long texts are a model's summary" if summaries else ""
    summary = apply.filled(profile, reading.value) if profile.summary else _described(value)
    frame = framed(Status.OK, f"{reading.caveat} {summary}".strip(), ANSWER_FROM_IT)
    frame = replace(frame, omitted=cut, more=more) if cut else frame
    if context := _whole(frame, value, budget_tokens):
        return fitted(frame, value, context, truncated=bool(cut))

    if is_passages(value, content_type):
        kept, context = fit_passages(
            replace(frame, more=more), value, Question(str(arguments.get("query") or request), {}), budget_tokens
        )
        return fitted(frame, kept, context, truncated=True)

    caveat = reading.caveat
    if reading.form is Form.TABLE:
        value = records_of(value) or value
    elif reading.form is Form.HTML:
        try:
            value, cut = (text, "HTML markup") if (text := text_of(value)) else (value, "")
        except TooLarge as error:
            caveat = str(error)
    choices = choices_of(value, Question(request, arguments), room_tokens=budget_tokens)
    summary = summary if profile.summary else choices.finding() or _described(value)
    frame = replace(frame, summary=f"{caveat} {summary}".strip(), more=more)
    count, context = _fill(frame, choices, cut, budget_tokens)
    result = choices.result(count)
    is_all = not cut and result == value  # written as tables, all of it may fit
    if is_all and (whole := _whole(replace(frame, more=None), choices.draft(count).body, budget_tokens)):
        return fitted(frame, value, whole, truncated=False)
    return fitted(frame, result, context, truncated=True)


def _described(value: Any) -> str:
    if isinstance(value, list):
        noun = "record" if value and isinstance(value[0], dict) else "item"
        return f"{len(value)} {noun}{'' if len(value) == 1 else 's'}."
    if isinstance(value, str) and len(value) > _SUMMARY_CHARS:
        title = value[:_SUMMARY_CHARS].partition("\n")[0]
        return title.strip("# \r") if title.startswith("# ") else "A text."
    if not isinstance(value, dict):
        return one_line(written(value), _SUMMARY_CHARS)
    facts = (
        f"{len(each)} {key}" if isinstance(each, list) else f"{key}: {one_line(written(each), _SUMMARY_CHARS)}"
        for key, each in value.items()
        if each is not None and not isinstance(each, dict)
    )
    if said := ", ".join(islice(facts, 3)):
        return one_line(said, _SUMMARY_CHARS)
    inner = next((each for each in value.values() if each), None)
    return _described(inner) if inner and len(value) < 4 else f"An object of {len(value)} fields."


def _whole(frame: PromptBlock, value: Any, budget_tokens: int) -> str | None:
    """The block with all of `value`. The frame gives way before the data does."""
    body = written(value)
    if not is_within(body, budget_tokens):
        return None
    blocks = (lean.around(body) for lean in frame.leaner() if lean.more == frame.more)
    return next((block for block in blocks if is_within(block, budget_tokens)), None)


def _fill(frame: PromptBlock, choices: Choices[Any], cut: str, budget_tokens: int) -> tuple[int, str]:
    """How many choices fit, and their block. The frame is the fullest that leaves the data two thirds of the budget."""

    def block(level: int, count: int) -> str:
        draft = choices.draft(count)
        full = replace(frame, omitted="; ".join(filter(None, [draft.omitted, cut])) or "repeats")
        return next(islice(full.leaner(), level, None)).around(draft.body)

    leanest = sum(lean.more == frame.more for lean in frame.leaner()) - 1
    for level in range(leanest + 1):
        empty_tokens = count_tokens(block(level, 0))
        if level == leanest or 3 * empty_tokens <= budget_tokens:
            count, context = choices.fill(partial(block, level), empty_tokens=empty_tokens)
            if count:
                return count, context
    return 0, replace(frame, omitted="all of it").clipped("", budget_tokens)
