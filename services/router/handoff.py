"""Hand-off: a session is passed to a person, who is told the request and what came before it.

The caller asks for that in words or by name, or the loop guard decides it.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import cached

from agent_reach.router.arguments.extraction import Reading, read_arguments
from agent_reach.router.arguments.masking import mask_in_text, mask_secrets, masked
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.decision import Route
from agent_reach.router.index.entries import SearchIndex
from agent_reach.router.index.ranking import Match
from agent_reach.router.language.person_requests import asks_for_person, mentions_person, offers_person
from agent_reach.router.sessions import Session, SessionTurn
from agent_reach.router.tiers.choice import MAX_CANDIDATES, Choice, RoutingRequest
from agent_reach.router.tiers.similarity import by_similarity
from agent_reach.shared.caching import text_cache
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Refusal
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened, parameters_of
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.text.keywords import split_name
from agent_reach.shared.text.rewriting import clip

TAG = "handoff"

_HISTORY_BYTES = 8 * limits.KB
_HISTORY_BYTES_IN_URL = 2 * limits.KB  # escaping triples it, and servers refuse a request line over 8 KB
#: What a parameter is given, by its name.
_FACTS = {
    **dict.fromkeys(("request", "text", "message", "query", "question", "user message", "user request"), "request"),
    **dict.fromkeys(("history", "chat history", "conversation history", "session history"), "history"),
    **dict.fromkeys(("conversation", "transcript", "messages", "context"), "history"),
    **dict.fromkeys(("summary", "description", "details", "note", "notes", "issue", "problem"), "report"),
    **dict.fromkeys(("session", "session id", "conversation id"), "session"),
    **{name: name for name in ("reason", "capability", "arguments")},
}
_UNDECLARED: dict[str, Schema] = {"request": {}, "history": {}, "reason": {}, "session": {}}

Definition = Callable[[str | None], Awaitable[Capability | None]]


@dataclass(frozen=True)
class Briefing:
    """What the person is told. Nothing in it is sensitive."""

    request: str
    reason: str
    session: str | None
    history: list[dict[str, Any]]  # oldest first
    loop: dict[str, Any] = field(default_factory=dict)  # the `capability` and `arguments` that were repeated


async def by_hand_off(request: RoutingRequest, limit: int = MAX_CANDIDATES) -> Choice | None:
    """The hand-off, if the words ask for a person. Asking is the confirmation that a write otherwise needs."""
    asks = asks_for_person(request.text)
    if not (asks or mentions_person(request.text)):
        return None
    if not (offered := [each for each in _hand_offs(request) if request.tags_allow(each)]):
        return None
    if not asks:  # "do not transfer me to a human" is very like its description
        return await by_similarity(replace(request, ignored={each.name for each in offered}), limit)
    matches = [Match(each, 1.0, "the request asks for a person") for each in offered if request.usable(each)]
    if not matches:
        return Choice("handoff", "unavailable", [])
    return Choice("handoff", "close_call" if matches[1:] else "clear_match", matches[:limit])


async def with_briefing(request: RoutingRequest, session: Session, choice: Choice) -> Choice:
    """`choice`, with the request and the history among its arguments if it is a hand-off, whichever tier chose it."""
    if choice.reason != "clear_match" or not is_hand_off(choice.best, request.settings):
        return choice
    choice = await request.with_definitions(choice, 1)
    text = request.text if choice.text is None else choice.text
    briefing = await _briefing(choice.best, text, request.task.session, session, request.definition)
    is_settled = choice.tier in ("name", "session")
    given = choice.reading.arguments if choice.reading and is_settled else request.given | choice.arguments
    return replace(choice, reading=Reading(await _arguments(choice.best, briefing, given, request.now)))


async def after_loop(
    to: Capability, loop: Refusal, text: str, session_id: str, session: Session, definition: Definition
) -> Route | None:
    """A call that tells `to` about the loop. None if it needs more than is known, since nobody can be asked."""
    looping = SessionTurn(task_id="", text=text, capability=loop.capability, arguments=loop.arguments or {})
    briefing = await _briefing(to, text, session_id, Session((*session.turns, looping)), definition)
    *history, repeated = briefing.history
    facts = {"capability": loop.capability, "arguments": repeated["arguments"]}
    request = briefing.request or loop.error.message
    briefing = replace(briefing, request=request, reason=loop.error.message, history=history, loop=facts)
    arguments = await _arguments(to, briefing, {})
    return None if check_arguments(to, arguments) else Route(to, arguments)


async def history_for(to: Capability, session: Session, definition: Definition) -> list[dict[str, Any]]:
    """What a provider finds in its task's context, whatever parameters it declares."""
    return _latest((await _briefing(to, "", None, session, definition)).history, _HISTORY_BYTES)


def _hand_offs(request: RoutingRequest) -> Sequence[Capability]:
    """The one that is configured, or else those that say what they are, or else the loop guard's."""
    settings, searcher = request.settings, request.searcher
    if not settings.handoff and (evident := _evident_in(searcher.index)):
        return evident
    configured = searcher.get(settings.handoff or settings.loop_handoff)
    return [configured] if configured else []


@cached(WeakKeyDictionary(), key=lambda index: index)
def _evident_in(index: SearchIndex) -> list[Capability]:
    tagged = [each for each in index.capabilities if TAG in each.tags]
    return tagged or [each for each in index.capabilities if _describes_hand_off(each)]


def is_hand_off(capability: Capability, settings: RoutingSettings) -> bool:
    if capability.name in (settings.handoff, settings.loop_handoff) or TAG in capability.tags:
        return True
    return not settings.handoff and _describes_hand_off(capability)


def _describes_hand_off(capability: Capability) -> bool:
    return _offers_person(capability.name, capability.summary)


@text_cache(1_000_000)
def _offers_person(name: str, summary: str) -> bool:
    return offers_person(summary) or offers_person(split_name(name))


async def _briefing(
    to: Capability, text: str, session_id: str | None, session: Session, definition: Definition
) -> Briefing:
    # Earlier hand-offs are left out. Each holds a history of its own, and to ask again must look like the same call.
    turns = [turn for turn in session.turns if turn.capability != to.name]
    shown, hidden = [], []
    for turn in turns:
        called = await definition(turn.capability)
        arguments, secrets = masked(turn.arguments, called.parameters if called else {})
        # Without its definition, nothing says which of a capability's arguments are sensitive.
        shown.append(arguments if called else {})
        hidden += secrets if called else [each for each in turn.arguments.values() if isinstance(each, str)]

    def safe(words: str) -> str:
        return clip(mask_secrets(mask_in_text(words, hidden)))

    history = [
        {"task_id": turn.task_id, "text": safe(turn.text), "capability": turn.capability, "arguments": _each(safe, its)}
        for turn, its in zip(turns, shown, strict=True)
    ]
    request = safe(text)
    return Briefing(request, f"The caller asked for a person{f': {request}' if request else '.'}", session_id, history)


def _each(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _each(change, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_each(change, each) for each in value]
    return change(value) if isinstance(value, str) else value


async def _arguments(
    to: Capability, briefing: Briefing, given: dict[str, Any], now: datetime | None = None
) -> dict[str, Any]:
    """`given`, and the facts that `to` declares parameters for. If it declares none and takes any, it gets them all."""
    declared = parameters_of(to.parameters)
    if not (declared or given) and flattened(to.parameters, to.parameters).get("additionalProperties") is not False:
        declared = _UNDECLARED
    in_url = getattr(to.endpoint, "rest_goes_to", None) == "query"
    wanted = {name: _FACTS.get(split_name(name).lower()) for name in declared}
    if {"history", "report"}.isdisjoint(wanted.values()):  # the history goes with the reason, if nowhere else
        wanted = {name: "report" if fact == "reason" else fact for name, fact in wanted.items()}
    facts = {}
    for name, fact in wanted.items():
        schema = declared[name]
        value = _value(fact, briefing, schema, to.parameters, _HISTORY_BYTES_IN_URL if in_url else _HISTORY_BYTES)
        if value is not None and not any(error.instance_path for error in to.validator.iter_errors({name: value})):
            facts[name] = value
    return (await read_arguments(to, briefing.request, facts | given, now, text_is_input=True)).arguments


def _value(fact: str | None, briefing: Briefing, schema: Schema, root: Schema, room_bytes: int) -> Any:
    """A fact in the form that its parameter takes. Where the history is too long, its oldest turns go."""
    most = schema.get("maxLength")
    if fact not in ("history", "report"):
        facts = {"request": briefing.request, "reason": briefing.reason, "session": briefing.session} | briefing.loop
        value = facts.get(fact or "")
        return (value[:most] or None) if isinstance(value, str) else value
    turns = _latest(briefing.history[-schema.get("maxItems", 0) :], room_bytes)
    lines = [_line(turn) for turn in turns]
    if fact == "report":
        opening = [briefing.reason, *([] if briefing.request in briefing.reason else [briefing.request])]
        return "\n".join([*opening, *(["Before that:"] if lines else []), *lines])[:most]
    if schema.get("type") == "string":
        return "\n".join(lines)[-(most or 0) :]
    if schema.get("type") == "object":
        return {"request": briefing.request, "history": turns}
    item = flattened(schema.get("items"), root)
    if item.get("type") == "string":
        return lines
    if "content" in item.get("properties", ()) or item.get("additionalProperties") == {"type": "string"}:
        return [{"role": "user", "content": line} for line in lines]
    return turns


def _latest(turns: list[dict[str, Any]], room_bytes: int) -> list[dict[str, Any]]:
    while len(wire.dump_json(turns)) > room_bytes:
        turns = turns[1:]
    return turns


def _line(turn: dict[str, Any]) -> str:
    call = f"[{turn['capability']} {wire.dump_json(turn['arguments']).decode()}]" if turn["capability"] else ""
    return " ".join([*turn["text"].split(), call]).strip()
