"""A follow-up: a task that builds on an earlier call of its session. It may correct it, refer to it or repeat it."""

import re
from dataclasses import replace
from typing import Any

from agent_reach.router.arguments.extraction import Reading, read, valid_part
from agent_reach.router.arguments.slots import Slot, signature_of
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.language.mood import is_question
from agent_reach.router.language.words import words_of
from agent_reach.router.sessions import Session, SessionTurn
from agent_reach.router.tiers.choice import Choice, RoutingRequest, clear_unless_it_writes, led_by
from agent_reach.router.tiers.write_guard import reason_not_to_call
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code

_MAX_CHARS = 200

_CORRECTS = re.compile(
    r"\b(?:sorry|oops|actually|wrong(?: one)?|typo|instead|rather|i meant?|should be|make (?:it|that)"
    r"|change (?:it|that) to|(?:what|how) about|same (?:thing )?for|try)\b|^\W*(?:no|and|only|just)\b(?=[ ,])"
    r"|^\W*(?=(?:under|over|since|before) )|^只[看要]"
    r"|不对|[说写打搞弄]?错了|不好意思|抱歉|应该是|我是说|[改换][成为]|^那么?|呢\W*$|(?<=[,，])是|^不[,，]",
    re.IGNORECASE,
)
_NEW_QUERY = re.compile(r"instead|(?:what|how) about|i meant?|[改换][成为]|我是说|呢\W*$", re.IGNORECASE)
_REFERS_BACK = re.compile(
    r"\b(?:it|its|that|this(?! \w*(?:ing|noon|week|month|year))|them|their|they|there|same|too|also)\b"
    r"|^\W*(?:and|what about|how about|now)\b"
    r"|[它他她该那]|这(?!个?[周月])|呢\W*$|^再|顺便",
    re.IGNORECASE,
)


async def as_follow_up(request: RoutingRequest, session: Session, alone: Choice) -> Choice | None:
    """`alone` is what the task means by itself, which stands if that is a whole call of something else."""
    if not session.turns or len(request.text) > _MAX_CHARS or alone.reason == "unavailable":
        return None
    return await _corrected(request, session) or await _referring_back(request, session.recent_turns, alone)


async def as_repeat(request: RoutingRequest, session: Session, alone: Choice) -> Choice | None:
    """The capability that the same request reached before, if it only reads and no feedback says otherwise."""
    earlier = await request.definition(session.chosen_for(request.task))
    if not earlier or earlier.writes or alone.tier == "feedback":
        return None
    plan = led_by(earlier, "chosen for the same request earlier in the session", alone.matches)
    return replace(alone, tier="session", reason="clear_match", matches=plan, reading=None)


async def _corrected(request: RoutingRequest, session: Session) -> Choice | None:
    """The last call again with other values, as after "sorry, I meant AB123457" or "and in Oslo?"."""
    last = next((turn for turn in session.recent_turns if turn.capability), None)
    capability = await request.definition(last.capability) if last and _CORRECTS.search(request.text) else None
    if not last or not capability or not request.tags_allow(capability):
        return None
    if not (arguments := _corrected_arguments(request, capability, last.arguments)):
        return None
    waiting = last if last is session.waiting else None
    # A write that has run is not undone by running it again, and one that was only proposed is still only that.
    goes_ahead = waiting and waiting.asks != Code.AMBIGUOUS and not is_question(request.text)
    reason = "clear_match" if goes_ahead else clear_unless_it_writes(capability)
    reading = Reading(arguments, last.leftover)
    text, plan = f"{last.text}\n{request.text}".strip(), led_by(capability, "corrects an earlier task")
    return Choice("session", reason, plan, reading=reading, text=text, resumes=waiting.task_id if waiting else None)


def _corrected_arguments(request: RoutingRequest, capability: Capability, old: dict[str, Any]) -> dict[str, Any] | None:
    """`old` with the request's values, if it has some and says nothing else."""
    signature, text, rejected = signature_of(capability), request.text, []
    for name, value in old.items():  # as in "not Oslo, Lisbon"
        text, count = re.subn(rf"(?i)(?:\bnot |不是){re.escape(str(value))}(?![a-z0-9])", " ", text)
        rejected += [name] * count
    text = _CORRECTS.sub(" ", text).rstrip("?？ ")
    # Any words at all make a query, so for one the request has to be plain.
    free = {each.name for each in signature.slots if each.kind in ("query", "question") or signature.takes_questions}
    may_change = not signature.takes_questions and _NEW_QUERY.search(request.text)
    fixed = {} if may_change else {name: value for name, value in old.items() if name in free}
    # A value that does not show whose it is most likely replaces one that the call had.
    for asked in (rejected, list(old), [each.name for each in signature.slots]):
        reading = read(capability, text, fixed | request.given, request.now, asked=asked)
        is_new_text = not may_change and bool(free & reading.arguments.keys() - fixed.keys())
        if old | reading.arguments != old and not (reading.unexplained or reading.leftover or is_new_text):
            return old | reading.arguments
    return None


async def _referring_back(request: RoutingRequest, turns: list[SessionTurn], alone: Choice) -> Choice | None:
    """For "and the invoice for it?": the candidate that those words describe, and that takes an earlier identifier."""
    words = [each for each in words_of(_REFERS_BACK.sub(" ", request.text)) if not each.is_function]
    is_one_word = len(words) == 1 and len(words_of(request.text)) <= 2  # "invoice please"
    if not (is_one_word or _REFERS_BACK.search(request.text)):
        return None
    fitting: list[tuple[tuple[int, int, bool], Capability, Reading]] = []
    for number, match in enumerate((await request.with_definitions(alone)).matches):
        capability, signature = match.capability, signature_of(match.capability)
        is_clear = number == 0 and alone.reason in ("clear_match", "writes")
        described = sum(each in signature.described_by for each in words)
        if not (described or is_clear) or reason_not_to_call(capability, request.text):
            continue
        reading = await request.read(capability)
        empty = [each for each in signature.slots if each.name not in reading.arguments]
        earlier = {slot.name: value for slot in empty if (value := _earlier_value(slot, capability, turns)) is not None}
        if earlier:
            reading = read(capability, request.text, earlier | request.given, request.now)
        is_whole = not (reading.unexplained or check_arguments(capability, reading.arguments))
        if earlier and (is_clear or is_whole) and not any(map(_names_another, reading.unexplained)):
            fitting.append(((is_clear, described, not capability.writes), capability, reading))
        elif is_clear and is_whole:
            return None  # it needs nothing from the session
    best = [each for each in fitting if each[0] == max(rank for rank, *_ in fitting)]
    return _choice(*best[0][1:], alone) if len(best) == 1 else None


def _choice(capability: Capability, reading: Reading, alone: Choice) -> Choice:
    plan = led_by(capability, "takes what the session last spoke of", alone.matches)
    return Choice("session", clear_unless_it_writes(capability), plan, alone.shortlist, reading=reading)


def _names_another(phrase: str) -> bool:
    """Neither "that other order" nor "that order, ZZ12" is the last one."""
    return bool(re.search(r"\d|[A-Z]|\b(?:an)?other|different|new|next|previous|[别另]|其他|[上下]一", phrase))


def _earlier_value(slot: Slot, capability: Capability, turns: list[SessionTurn]) -> Any:
    """The latest value that names the same thing: it had the slot's name, or has the shape that the slot wants."""
    if not (slot.identifies or slot.kind == "shaped" or slot.role in ("name", "place")):
        return None
    for number, turn in enumerate(turns):
        # A bare `id` or `name` means something else to each capability.
        same_name = slot.spoken_name not in ("id", "name", "number", "code") or turn.capability == capability.name
        is_its_id = (
            slot.identifies
            and slot.spoken_name.split()[0] in (turn.capability or "").lower()
            and " " in slot.spoken_name
        )
        values = [
            value
            for name, value in turn.arguments.items()
            if (name == slot.name and same_name) or (name == "id" and is_its_id) or slot.kind == "shaped"
        ]
        if slot.kind == "shaped" and not turn.capability:  # it was said, though nothing was called
            values += [value for name, value in read(capability, turn.text, {}).arguments.items() if name == slot.name]
        if fitting := [each for each in values if valid_part(capability, {slot.name: each})]:
            is_current = number == 0 or slot.required
            return fitting[0] if len(fitting) == 1 and is_current else None
    return None
