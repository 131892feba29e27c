"""A reply: a task may answer an earlier one of its session that is `waiting` for input.

A reply that might be a new request is not taken for an answer.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from agent_reach.router.arguments.extraction import Reading, read, read_arguments, valid_part
from agent_reach.router.arguments.slots import signature_of
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.mood import is_question
from agent_reach.router.language.words import words_of
from agent_reach.router.sessions import SessionTurn
from agent_reach.router.tiers.choice import Choice, RoutingRequest, led_by
from agent_reach.router.tiers.similarity import LIKELY
from agent_reach.router.tiers.write_guard import reason_not_to_call
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import parameters_of
from agent_reach.shared.text.keywords import terms
from agent_reach.shared.text.rewriting import is_stop, keywords, rewrite

_MAX_REPLY_CHARS = 300

_LEAD_IN = re.compile(
    r"(?:(?:oh|sorry|ok|yes),? )?(?:it is|it['’]s|that is|that['’]s|i mean) |就?是(?!不是|否|的)", re.I
)
_DECLINES = re.compile(
    r"\b(?:no|not|nope|none|neither|never|nevermind|nothing|forget|unknown|dunno|wait)\b|n['’]t|不[是要用知对行]|别|算了|没",
    re.I,
)
_SMALL_TALK = re.compile(
    r"thanks?(?: you)?|hi|hello|hey|bye|cancel|stop|skip|why|谢谢|[你您]好|再见|取消|稍等|随便", re.I
)
_AGREES = re.compile(
    r"(?:(?:(?:yes|yep|ok|okay|sure|confirm|go ahead|do it)\b|是的?|对|好的?|确[认定]|可以),? ?)+", re.I
)
_ORDINAL = re.compile(
    r"(?:(?:use|take|pick) )?(?:the |number |option |#)?(first|second|third|fourth|fifth|[1-5])(?:st|nd|rd|th)?"
    r"(?: one)?|[选用]?第([一二三四五1-5])个?",
    re.I,
)
_POSITIONS = {
    word: place
    for row in ("first second third fourth fifth", "1 2 3 4 5", "一 二 三 四 五")
    for place, word in enumerate(row.split())
}
_FILLER_WORDS = frozenset(terms("use take pick call try one mean meant tool yes ok sorry oh 用 选 那 这 就"))


class _Answer(NamedTuple):
    reading: Reading  # with the arguments that were known
    sure: bool  # the reply can be nothing else


async def as_reply(request: RoutingRequest, waiting: SessionTurn | None, alone: Choice) -> Choice | None:
    """The waiting task, taken further by this one, if this one is a reply. `alone` is what it means by itself."""
    if waiting is None:
        return None
    if alone.tier == "name":
        return await _named_reply(request, waiting, alone)
    if alone.tier == "rule":
        # A rule for a whole source or principal also matches the reply to its own question.
        asked_by_rule = alone.matches and alone.best.name == waiting.capability and waiting.asks != Code.AMBIGUOUS
        return await _missing_arguments(request, waiting, alone) if asked_by_rule else None
    if waiting.asks == Code.AMBIGUOUS and (picked := await _picked_candidate(request, waiting)):
        return picked
    return await _missing_arguments(request, waiting, alone)


async def _named_reply(request: RoutingRequest, waiting: SessionTurn, named: Choice) -> Choice | None:
    if not named.reading or named.best.name not in (waiting.capability, *waiting.candidates):
        return None
    refusal = check_arguments(named.best, named.reading.arguments)
    if refusal and refusal.error.code == Code.MISSING_ARGUMENT:
        earlier = await _earlier_reading(request, waiting, named.best)
        return _resumed(request, waiting, named, Reading(earlier.arguments | named.reading.arguments))
    # A call that lacks nothing takes no arguments from an earlier one.
    resumes = waiting.task_id if waiting.capability is None else None
    return replace(named, text=request.text or waiting.text, resumes=resumes)


async def _picked_candidate(request: RoutingRequest, waiting: SessionTurn) -> Choice | None:
    proposed = await request.definition(waiting.capability)
    offered = [await request.definition(name) for name in waiting.candidates]
    if not (picked := _candidate_in(request.text, offered, proposed)):
        return None
    choice = Choice("session", "clear_match", led_by(picked, "picked from an earlier task's candidates"))
    earlier = await _earlier_reading(request, waiting, picked)
    return _resumed(request, waiting, choice, replace(earlier, arguments=earlier.arguments | request.given))


async def _missing_arguments(request: RoutingRequest, waiting: SessionTurn, alone: Choice) -> Choice | None:
    capability = await request.definition(waiting.capability)
    if not capability or not (answer := _answer_in(request, capability, waiting)):
        return None
    new_request = alone.shortlist and alone.shortlist.relevance >= LIKELY and alone.best.name != capability.name
    if (not answer.sure and (new_request or capability.writes)) or reason_not_to_call(capability, request.text):
        return None
    arguments, leftover = answer.reading.arguments | alone.arguments, answer.reading.leftover
    if waiting.leftover:  # it stays, unless the reply has given it a place
        still = (await read_arguments(capability, waiting.text, arguments, request.now)).leftover
        leftover = [each for each in still if any(each in earlier for earlier in waiting.leftover)] + leftover
    choice = Choice(
        "rule" if alone.tier == "rule" else "session", "clear_match", led_by(capability, "completes an earlier task")
    )
    return _resumed(request, waiting, choice, Reading(arguments, leftover))


def _resumed(request: RoutingRequest, waiting: SessionTurn, choice: Choice, reading: Reading) -> Choice:
    return replace(choice, reading=reading, text=f"{waiting.text}\n{request.text}".strip(), resumes=waiting.task_id)


async def _earlier_reading(request: RoutingRequest, waiting: SessionTurn, capability: Capability) -> Reading:
    """What the waiting task has for a call of `capability`. A proposed call is agreed to as it was shown."""
    if waiting.capability == capability.name:
        return Reading(waiting.arguments)
    # Those that were read for the capability that it proposed may mean something else to another.
    return await read_arguments(capability, waiting.text, {} if waiting.capability else waiting.arguments, request.now)


def _answer_in(request: RoutingRequest, capability: Capability, waiting: SessionTurn) -> _Answer | None:
    """What the request adds to a call that lacks arguments or has something left over, if anything."""
    text, given, schemas = request.text, request.given, parameters_of(capability.parameters)
    valid = valid_part(capability, waiting.arguments)
    refusal = check_arguments(capability, valid)
    needed = [each.name for each in refusal.missing] if refusal else []
    needed += [name for name in waiting.arguments if name not in valid and name not in needed]
    wanted = needed or [name for name in schemas if waiting.leftover and name not in valid]
    if any(name.partition(".")[0] in given for name in wanted):
        return _Answer(Reading(valid | given), sure=True)
    if not wanted or len(text) > _MAX_REPLY_CHARS:
        return None

    reply = rewrite(text)
    reading = read(capability, text, valid | given, request.now, asked=wanted)
    by_itself = read(capability, text, {}, request.now).sure
    added = {name: value for name, value in reading.arguments.items() if name not in valid}
    if any(
        valid.get(name, value) != value and value not in (*added.values(), text.strip())
        for name, value in by_itself.items()
    ):
        return None  # it has its own value for something that was settled
    if not added.keys().isdisjoint(wanted):
        # A parameter for free text takes any reply, which proves nothing.
        free = any(_is_free_text(name, capability) for name in added)
        if free and (_DECLINES.match(reply) or _SMALL_TALK.fullmatch(reply.rstrip(".!。"))):
            return None
        if reading.unexplained and not free and not by_itself.keys() >= added.keys():
            return None  # "I joined in 2019" has a number, and is no answer
        return _Answer(reading, sure=not (free or reading.unexplained or is_question(reply)))
    if len(needed) != 1 or needed[0] not in schemas or _DECLINES.search(reply) or is_question(reply):
        return None
    return _bare_value(reply, needed[0], schemas[needed[0]], capability, reading.arguments)


def _is_free_text(name: str, capability: Capability) -> bool:
    return any(each.name == name and each.kind in ("query", "question") for each in signature_of(capability).slots)


def _bare_value(reply: str, name: str, schema: Schema, capability: Capability, valid: dict[str, Any]) -> _Answer | None:
    """A reply such as `Paris`, `it is Paris` or `the city is New York`, when one argument was asked for."""
    labelled = re.match(r"(?i:the |my )?(.{1,40}?)(?: is |是)", reply)
    if labelled and not (keywords(labelled[1]) and _says_only(labelled[1], f"{name} {schema.get('description', '')}")):
        labelled = None
    lead_in = labelled or _LEAD_IN.match(reply)
    value = reply[lead_in.end() if lead_in else 0 :].strip(" .!。")
    words = terms(value)
    if schema.get("type", "string") != "string" or not words or len(value.split()) > 4 or len(words) > 23:
        return None
    if any(map(is_stop, words)) or _SMALL_TALK.fullmatch(value) or _AGREES.fullmatch(value):
        return None
    if not lead_in and not valid_part(capability, {name: value}):
        return None
    is_a_name = any(each.is_proper or (not each.text.islower() and not each.tag) for each in words_of(value))
    slot = next((each for each in signature_of(capability).slots if each.name == name), None)
    if slot and slot.role in ("place", "person") and not (is_a_name or labelled):
        return None
    return _Answer(Reading(valid | {name: value}), sure=bool(labelled or (lead_in and is_a_name)))


def _candidate_in(text: str, candidates: Sequence[Capability | None], proposed: Capability | None) -> Capability | None:
    """The one that `text` picks by name, by position, by agreeing to `proposed` or, if it only reads, by summary."""
    reply = rewrite(text).rstrip(".!。")
    if len(reply) > _MAX_REPLY_CHARS or _DECLINES.search(reply) or reply.endswith("?"):
        return None
    agreed = _AGREES.match(reply)
    if agreed and proposed and _says_only(reply[agreed.end() :], f"{proposed.name} {proposed.summary}"):
        return proposed
    if ordinal := _ORDINAL.fullmatch(reply):
        place = _POSITIONS[(ordinal[1] or ordinal[2]).lower()]
        return candidates[place] if place < len(candidates) else None
    offered, mentions = [each for each in candidates if each], Mentions(reply)
    meant = [each for each in offered if any(mentions.places(each.name)) and _says_only(reply, each.name)]
    if not meant and set(keywords(reply)) - _FILLER_WORDS:
        meant = [each for each in offered if _says_only(reply, f"{each.name} {each.summary}")]
        return meant[0] if len(meant) == 1 and not meant[0].writes else None
    return max(meant, key=lambda each: len(each.name), default=None)  # "orders.get" is within "orders.get.v2"


def _says_only(reply: str, about: str) -> bool:
    """Whether `reply` is no question, and has no keyword that `about` lacks."""
    known = {*terms(about), *_FILLER_WORDS}
    # Pairs of CJK characters are left out: one may straddle two words.
    words = (term for term in keywords(reply) if term.isascii() or len(term) != 2)
    return not reply.endswith("?") and known.issuperset(words)
