"""Arguments read from a request's words, and what is left over. A value is taken only on evidence."""

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from agent_reach.router.arguments.calendar import calendar_claims
from agent_reach.router.arguments.claims import Claim, settled
from agent_reach.router.arguments.evidence import Evidence
from agent_reach.router.arguments.free_text import query_claim, split_off_material, whole_request
from agent_reach.router.arguments.leftovers import as_phrases, conditions, plain_conditions, unexplained
from agent_reach.router.arguments.options import CODE, Options
from agent_reach.router.arguments.slots import Signature, Slot, signature_of
from agent_reach.router.arguments.surroundings import NAMED, SURE, WEAK
from agent_reach.router.language.cues import with_cues
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.mood import is_question
from agent_reach.router.language.spans import Mention, apart_from, positions
from agent_reach.router.language.units import MONEY
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.parsing.coercion import coerced

MAX_CHARS = 4000  # a longer text is a document: a value somewhere in it is not clearly meant as an argument
_INLINE_CHARS = 300  # a longer text is read in a thread
_JOINS = re.compile(r"\s*(?:,? ?(?:and|or)|[,、和或，与及/&]|还是|或者)\s*")


@dataclass(frozen=True)
class Reading:
    arguments: dict[str, Any]  # with those that were given
    leftover: list[str] = field(default_factory=list)  # what could be a condition, and is in no argument
    unexplained: list[str] = field(default_factory=list)  # every word that neither the arguments nor the tool explain
    unsure: frozenset[str] = frozenset()  # the arguments that rest on weak evidence

    @property
    def sure(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name not in self.unsure}


async def read_arguments(
    capability: Capability, text: str, given: dict[str, Any], now: datetime | None, *, text_is_input: bool = False
) -> Reading:
    """`read`, without holding up the event loop."""
    reading = partial(read, capability, text, coerced(capability, given), now, text_is_input=text_is_input)
    return reading() if len(text) <= _INLINE_CHARS else await asyncio.to_thread(reading)


def read(
    capability: Capability,
    text: str,
    given: dict[str, Any],
    now: datetime | None = None,
    *,
    text_is_input: bool = False,
    asked: Collection[str] = (),
) -> Reading:
    """`given`, unchanged, with what `text` adds to it. `now` is in the caller's time zone.

    With `text_is_input`, the capability was not found by the text. All of the text may then be one argument, and little
    of it is left over: it may only say what the caller wants of the result. `asked` names the slots that it answers.
    """
    if not text:
        return Reading(given)
    signature = signature_of(capability)
    empty = [each for each in signature.slots if each.name not in given]
    found: dict[str, Any] = {}
    if material := next((each for each in empty if each.kind == "material"), None):
        # No other argument is read from material.
        if text_is_input and material.required:
            return Reading(valid_part(capability, {material.name: text.strip()}) | given)
        text, found[material.name] = split_off_material(text) or (text, None)
        found = {name: value for name, value in found.items() if value}
    if len(text) > MAX_CHARS:
        whole = {each.name: text.strip() for each in empty[:1] if each.kind in ("query", "question")}
        is_unread = not (text_is_input or whole) and len(empty) > len(found)
        return Reading(valid_part(capability, found | whole) | given, [f"{text[:60]}…"] if is_unread else [])

    mentions, known = Mentions(text, now), found | given
    needed = [each for each in empty if each.required]
    if text_is_input and len(needed) == len(mentions.words) == 1:
        asked = [needed[0].name]
    takes_it_all = text_is_input and any(each.kind in ("query", "question") for each in needed)
    optional_needs = NAMED if takes_it_all else SURE if text_is_input else WEAK
    claims = list(claims_in(Evidence(mentions, signature, asked), capability.endpoint.url_fields))
    accepted, rivals = _accepted(claims, known, mentions, signature, optional_needs)
    accepted += _free_text(mentions, signature, accepted, known, text_is_input)
    # What we read wrongly must not be blamed on the caller, who is asked for it instead.
    arguments = valid_part(capability, found | _arguments_of(accepted, signature)) | given
    accepted = [each for each in accepted if arguments.keys() >= each.arguments.keys()]
    unsure = frozenset(name for each in accepted if each.weight < SURE for name in each.arguments if name not in given)
    taken = [each.place for each in accepted]
    if text_is_input:
        stated = [] if given else plain_conditions(mentions, signature, arguments, claims)
        return Reading(arguments, as_phrases(apart_from(taken, stated), mentions), unsure=unsure)
    words = unexplained(mentions, signature, accepted, arguments)
    stated = [] if signature.takes_questions else conditions(mentions, signature, arguments, claims, words)
    cues = positions(with_cues(each, mentions) for each in taken)
    # A value's cues are accounted for with it. Its currency is not, if a slot could have taken that.
    stated = [each for each in apart_from(taken, stated) if each.start not in cues or each.unit == MONEY]
    loose = [Mention(each.start, each.end, None) for each in words]
    return Reading(arguments, as_phrases(stated + rivals, mentions), as_phrases(loose, mentions), unsure)


def valid_part(capability: Capability, found: dict[str, Any]) -> dict[str, Any]:
    if not found:
        return found
    try:
        wrong = {error.instance_path[0] for error in capability.validator.iter_errors(found) if error.instance_path}
    except ValueError:  # not JSON, such as a lone surrogate
        return {}
    return {name: value for name, value in found.items() if name not in wrong}


def claims_in(evidence: Evidence, url_fields: Sequence[str] = ()) -> Iterator[Claim]:
    """Every way to fill a slot from the text, with or without evidence."""
    slots, options = evidence.signature.slots, Options(evidence.mentions, evidence.signature)
    for slot in slots:
        last: Claim | None = None
        for option in options.of(slot):
            weight = evidence.weigh(slot, option)
            if slot.many and last and _JOINS.fullmatch(evidence.mentions.text, last.place.end, option.start):
                weight = last.weight  # a label marks only the first of a list
            yield (last := Claim(option, {slot.name: option.value}, weight))
    yield from calendar_claims(evidence)
    # `ana/shop` is an owner and a repository, if the URL has them side by side.
    textual = {each.name for each in slots if each.kind == "text"}
    if len(url_fields) > 1 and textual.issuperset(url_fields[:2]):
        for each in options.strings():
            if len(parts := each.value.split("/")) == 2 and all(parts) and " " not in each.value:
                yield Claim(each._replace(unit=CODE), dict(zip(url_fields, parts, strict=False)), 3 * NAMED)


def _accepted(
    claims: list[Claim], known: dict[str, Any], mentions: Mentions, signature: Signature, optional_needs: float
) -> tuple[list[Claim], list[Mention]]:
    """The claims that hold, and the places that compete for one slot, as in "order AB1 or AB2"."""
    slots = {each.name: each for each in signature.slots}
    held = [each for each in claims if all(_has(known.get(name), value) for name, value in each.arguments.items())]
    held += [
        Claim(Mention(*place, None), {name: each}, NAMED)
        for name, value in known.items()
        for each in (value[:100] if isinstance(value, list) else [value])
        if isinstance(each, str)
        for place in mentions.places(each)
    ]
    covered = positions(each.place for each in held)
    live = [
        each
        for each in claims
        if each.weight >= (WEAK if all(slots[name].required for name in each.arguments) else optional_needs)
        and covered.isdisjoint(range(each.place.start, each.place.end))
        and all(known.get(name, value) == value for name, value in each.arguments.items())
    ]
    won = settled(live, lists=[name for name, slot in slots.items() if slot.many])

    used = positions(each.place for each in won) | covered
    unused = [each for each in claims if used.isdisjoint(range(each.place.start, each.place.end))]
    holder = {name: each for each in won for name in each.arguments if not slots[name].many}
    disputes = [
        (holder[name], other)
        for other in unused
        for name, value in other.arguments.items()
        if name in holder and value != holder[name].arguments[name] and _competes(other, holder[name], mentions)
    ]
    rivals = [each.place for pair in disputes for each in pair]
    disputed = positions(rivals)
    return held + [each for each in won if each.place.start not in disputed], rivals


def _competes(other: Claim, winner: Claim, mentions: Mentions) -> bool:
    first, second = sorted((other.place, winner.place), key=lambda each: each.start)
    is_joined = _JOINS.fullmatch(mentions.text, first.end, second.start) and first.unit == second.unit
    return other.weight >= SURE or bool(is_joined and (other.weight or first is winner.place))


def _has(known: Any, value: Any) -> bool:
    return (
        value in known
        if isinstance(known, list)
        else known == value and isinstance(known, bool) == isinstance(value, bool)
    )


def _free_text(
    mentions: Mentions, signature: Signature, accepted: list[Claim], known: dict[str, Any], text_is_input: bool
) -> list[Claim]:
    """For the first slot that takes a query or a question, if the words have not filled it otherwise."""
    filled = {*known, *(name for each in accepted for name in each.arguments)}
    slot: Slot | None = next((each for each in signature.slots if each.kind in ("query", "question")), None)
    if slot is None or slot.name in known:
        return []
    if slot.kind == "question" or signature.takes_questions or text_is_input:
        wanted = slot.required or (not filled and (len(signature.slots) == 1 or slot.name == "q"))
        return [whole_request(slot, mentions)] if wanted else []
    if slot.name in filled and not (slot.required and is_question(mentions.text)):
        return []
    claim = query_claim(slot, mentions, signature, [each.place for each in accepted if slot.name not in each.arguments])
    return [claim] if claim and (slot.name not in filled or claim.place.start == 0) else []


def _arguments_of(claims: Sequence[Claim], signature: Signature) -> dict[str, Any]:
    lists = {each.name for each in signature.slots if each.many}
    arguments: dict[str, Any] = {}
    for name, value in (pair for each in claims for pair in each.arguments.items()):
        arguments[name] = list(dict.fromkeys([*arguments.get(name, ()), value])) if name in lists else value
    return arguments
