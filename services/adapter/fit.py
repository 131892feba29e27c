"""Cuts a raw result down to a token budget: parse it, apply its profile, rank its parts, and write the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from agent_reach.adapter.notices import summary_of, with_notice
from agent_reach.adapter.parse.formats import media_type, read
from agent_reach.adapter.parse.sheets import sheet_of
from agent_reach.adapter.profiles import apply
from agent_reach.adapter.query.question import Question, asks_for_total
from agent_reach.adapter.render.passages import fit_passages, is_passages
from agent_reach.adapter.render.shrink import Choices, choices_of
from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.contracts.messages import Result
from agent_reach.shared.contracts.outcome import ResponseInfo, Source, Status
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.contracts.wire import written
from agent_reach.shared.parsing.markup import text_of
from agent_reach.shared.text.prompt_block import ANSWER_FROM_IT, DONE, NOTHING_FOUND, OUT_OF_DATE, PromptBlock, one_line
from agent_reach.shared.text.tokens import count_tokens, is_within

_SUMMARY_CHARS, _NOTES_CHARS = 80, 160


@dataclass(frozen=True)
class Fitted:
    status: Status
    summary: str
    result: Any
    context: str
    tokens: int
    raw_tokens: int
    truncated: bool


def fit(
    body: bytes,
    *,
    content_type: str,
    request: str,
    budget_tokens: int,
    more: str,
    capability: str = "",
    arguments: Mapping[str, Any] = {},
    profile: OutputProfile | None = None,
    summaries: Mapping[tuple[str, int], str] | None = None,
    wrote: bool = False,
    uncut_result: bool = False,
    source: Source = "live",
    response: ResponseInfo | None = None,
) -> Fitted:
    """The part of `body` that best answers `request`, with a context of at most `budget_tokens`.

    Any body gives an answer. The context names `more` only if something was left out. Safe to call from any thread.
    `summaries` are a model's, keyed by the original text and the size asked for.
    With `uncut_result`, the caller also gets all of the result, so the summary does not send it to `more`.
    """
    parsed, profile = read(body, content_type), profile or OutputProfile()
    raw_tokens = count_tokens(parsed.text)
    value = parsed.value

    def framed(status: Status, summary: str, note: str = "") -> PromptBlock:
        note = OUT_OF_DATE if source == "stale" else note
        frame = PromptBlock(status, capability, summary=summary, note=note, source=source)
        return with_notice(frame, response, budget_tokens)

    def fitted(frame: PromptBlock, result: Any, context: str, *, truncated: bool) -> Fitted:
        summary = summary_of(frame, response, cut=truncated and not uncut_result)
        return Fitted(frame.status, summary, result, context, count_tokens(context), raw_tokens, truncated)

    if parsed.format == "binary":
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
    if isinstance(value, dict | list):
        value = apply.apply(profile, value, request, arguments, lambda *field: (summaries or {}).get(field))
        if value != parsed.value:
            cut = "what the output profile cuts" if value else "everything: the output profile keeps none of it"
            cut += "; long texts are a model's summary" if summaries else ""
    summary = apply.fill_summary(profile, parsed.value) if profile.summary else _described(value)
    is_table = parsed.format == "table"
    if not (profile.summary or cut) and asks_for_total(request) and is_within(parsed.text, 2 * budget_tokens):
        records = sheet_of(value, declared=is_table) if isinstance(value, str) else value
        summary = (
            choices_of(records or "", Question(request, arguments), room_tokens=budget_tokens).summary() or summary
        )
    frame = framed(Status.OK, f"{parsed.caveat} {summary}".strip(), ANSWER_FROM_IT)
    frame = with_notice(replace(frame, omitted=cut, more=more), response, budget_tokens) if cut else frame
    if context := frame.whole(written(value), budget_tokens):
        return fitted(frame, value, context, truncated=bool(cut))

    if isinstance(value, int | float):  # part of a number is another number
        frame = replace(frame, omitted="all of it", more=more)
        return fitted(frame, None, frame.clipped("", budget_tokens), truncated=True)
    if is_passages(value, content_type):
        question = Question(str(arguments.get("query") or request), {})
        kept, context = fit_passages(replace(frame, more=more), value, question, budget_tokens)
        return fitted(frame, kept, context, truncated=True)

    caveat = parsed.caveat
    if isinstance(value, str) and parsed.format != "html" and (sheet := sheet_of(value, declared=is_table)):
        value = sheet
        if sheet.notes:
            cut = f"lines that are no records ({len(sheet.notes)}): {one_line('; '.join(sheet.notes), _NOTES_CHARS)}"
    elif is_table:
        caveat = f"{caveat} Not a table of several columns with its quotes closed, so read as text."
    elif parsed.format == "html":
        try:
            value, cut = (text, "HTML markup") if (text := text_of(value)) else (value, "")
        except TooLarge as error:
            caveat = str(error)
    choices = choices_of(value, Question(request, arguments), room_tokens=budget_tokens)
    summary = summary if profile.summary else choices.summary() or _described(value)
    frame = with_notice(replace(frame, summary=f"{caveat} {summary}".strip(), more=more), response, budget_tokens)
    count, context = _fill(frame, choices, cut, budget_tokens)
    result = choices.result(count)
    is_all = not cut and result == value  # written as tables, all of it may fit
    if is_all:
        uncut = with_notice(replace(frame, more=None), response, budget_tokens)
        if whole := uncut.whole(choices.draft(count)[0], budget_tokens):
            return fitted(uncut, value, whole, truncated=False)
    return fitted(frame, result, context, truncated=True)


def unread(result: Result, size: int, why: str) -> Fitted:
    """For a result that could not be fitted. It says that the call was answered, and where the answer is."""
    call, media = result.call, one_line(media_type(result.content_type), 100) or "application/octet-stream"
    summary = f"The tool answered with {size:,} bytes of {media}. {why}; read them in pages."
    note = OUT_OF_DATE if result.source == "stale" else ""
    frame = PromptBlock(Status.OK, call.capability, summary=summary, note=note, source=result.source)
    frame = with_notice(replace(frame, omitted="the content", more=result.more), result.response, call.budget_tokens)
    context, summary = frame.clipped("", call.budget_tokens), summary_of(frame, result.response, cut=True)
    return Fitted(Status.OK, summary, {"content_type": media, "bytes": size}, context, count_tokens(context), 0, True)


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
    if listed := ", ".join(islice(facts, 3)):
        return one_line(listed, _SUMMARY_CHARS)
    inner = next((each for each in value.values() if each), None)
    return _described(inner) if inner and len(value) < 4 else f"An object of {len(value)} fields."


def _fill(frame: PromptBlock, choices: Choices[Any], cut: str, budget_tokens: int) -> tuple[int, str]:
    """How many choices fit, and their block.

    The tag is the fullest that leaves the data two thirds of the budget, and room for what the next call needs.
    """

    def block(level: int, count: int) -> str:
        body, omitted = choices.draft(count)
        full = replace(frame, omitted="; ".join(filter(None, [omitted, cut])) or "repeats")
        return next(islice(full.shorter_forms(), level, None)).around(body)

    def filled(level: int) -> tuple[int, str]:
        return choices.fill(partial(block, level), empty_tokens=count_tokens(block(level, 0)))

    shortest = len(list(frame.shorter_forms())) - 1
    lacking: dict[int, int] = {}
    for level in range(shortest + 1):
        if level == shortest or 3 * count_tokens(block(level, 0)) <= budget_tokens:
            count, context = filled(level)
            if count and not choices.unfitted(count):
                return count, context
            if count:
                lacking[level] = len(choices.unfitted(count))
    if lacking:
        return filled(min(lacking, key=lacking.__getitem__))
    return 0, replace(frame, omitted="all of it").clipped("", budget_tokens)
