"""Grounding: of the arguments that an LLM proposes, only those that come from the caller's words are kept.

A value may differ from its words, as a date does from "tomorrow". An identifier may not.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from agent_reach.router.arguments.evidence import Evidence
from agent_reach.router.arguments.extraction import MAX_CHARS, claims_in, read, valid_part
from agent_reach.router.arguments.leftovers import is_article
from agent_reach.router.arguments.slots import Slot, signature_of, slot_for
from agent_reach.router.language import units
from agent_reach.router.language.cues import is_negated
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.spans import Mention, apart_from
from agent_reach.router.language.standard_names import are_currencies, other_names
from agent_reach.router.language.vocabulary import Vocabulary
from agent_reach.router.language.words import is_function, words_of
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.text.keywords import split_name, terms

_MAX_VALUES = 200
_IN_A_LIST = re.compile(r"(?<=\d,)\d{1,2}\b|(?<![\w.,])\d+(?=,\d{1,2}\b)")  # 2,3,4
_ROUGH_NUMBER = re.compile(r"dozen|couple|pair|half|single|double|twice|\d|[半双俩仨打]")
_SOME_TIME = re.compile(r"(?i)day|night|hour|minute|noon|week|month|year|\d|[天日晚节时年月]")
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_CLOCK = re.compile(r"(?<!\d)(\d\d?):(\d\d)(?::\d\d(?:\.\d+)?)?(?: ?([AaPp])[Mm])?(?:Z|[-+]\d\d:?\d\d)?$")


def grounded(
    capability: Capability,
    proposed: dict[str, Any],
    sources: Sequence[str],
    now: datetime | None = None,
    quotes: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The declared, valid arguments that `sources`, the request first, bear out.

    `quotes` has, for any argument, the words that the model says it came from.
    """
    return _Grounds(capability, [Mentions(each[:MAX_CHARS], now) for each in sources]).keep(proposed, quotes or {})


class _Grounds:
    def __init__(self, capability: Capability, sources: list[Mentions]) -> None:
        self._capability = capability
        self._signature = signature_of(capability)
        self._sources = sources
        self._values_seen = itertools.count()

    def keep(self, proposed: dict[str, Any], quotes: Mapping[str, Any]) -> dict[str, Any]:
        root = self._capability.parameters
        known = {each.name: each for each in self._signature.slots}
        names = list(proposed)[:_MAX_VALUES]
        slots = {name: slot for name in names if (slot := known.get(name) or slot_for(name, root, root))}
        kept = {name: proposed[name] for name, slot in slots.items() if self._is_stated(slot, proposed[name])}
        kept = valid_part(self._capability, kept)
        if len(kept) == len(slots):
            return kept
        # What remains has to be the meaning of words that nothing else accounts for.
        request = self._sources[0]
        spare = read(self._capability, request.original, kept, request.now).unexplained
        meant = [
            name for name in slots.keys() - kept if self._is_meant(slots[name], proposed[name], quotes.get(name), spare)
        ]
        return valid_part(self._capability, {name: proposed[name] for name in slots if name in kept or name in meant})

    def _is_stated(self, slot: Slot, value: Any) -> bool:
        """Whether we can see for ourselves that the caller gave it."""
        if next(self._values_seen) > _MAX_VALUES or value in (None, [], {}):
            return False
        if value == slot.schema.get("const") or (not slot.required and value == slot.schema.get("default")):
            return True
        if isinstance(value, list):
            return all(self._is_stated(slot, each) for each in value)
        if isinstance(value, dict):
            return all(self._is_field_stated(slot, name, each) for name, each in value.items())
        if slot.name in self._readings and (
            ours := [plausible for each, plausible in self._readings[slot.name] if each == value]
        ):
            return any(ours)
        if isinstance(value, bool):
            return (
                any(word in slot.named_by and not word.is_function for word in self._sources[0].words)
                and not self._capability.writes
            )
        if isinstance(value, str):
            return bool(value.strip()) and any(_has_text(each, value, slot) for each in self._sources)
        return any(_has_number(each, value, slot) for each in self._sources)

    def _is_field_stated(self, parent: Slot, name: str, value: Any) -> bool:
        field = slot_for(name, parent.schema, self._capability.parameters)
        is_named = field or any(any(each.places(name)) for each in self._sources)
        return bool(is_named) and self._is_stated(field or Slot(name, {}), value)

    @cached_property
    def _readings(self) -> dict[str, list[tuple[Any, bool]]]:
        """By slot, each value that the words could give it, and whether nothing there speaks against that."""
        readings: dict[str, list[tuple[Any, bool]]] = {}
        slots = {each.name: each for each in self._signature.slots}
        for evidence in (Evidence(source, self._signature) for source in self._sources):
            for claim in claims_in(evidence):
                for name, value in claim.arguments.items():
                    plausible = bool(claim.weight) or not _is_ruled_out(slots[name], claim.place, evidence)
                    readings.setdefault(name, []).append((value, plausible))
        return readings

    def _is_meant(self, slot: Slot, value: Any, quote: Any, spare: list[str]) -> bool:
        """Whether the model may be trusted with what some words mean."""
        values = value if isinstance(value, list) else [value]
        if not values or not all(isinstance(each, str | int | float) and each != "" for each in values):
            return False
        is_ruled_out = any(each == value for each, _ in self._readings.get(slot.name, ()))
        if is_ruled_out or slot.identifies or slot.kind == "shaped":
            return False
        is_choice = slot.kind in ("enum", "boolean") and not are_currencies(slot.choices)
        if not (isinstance(quote, str) and any(any(each.places(quote.strip())) for each in self._sources)):
            return is_choice and bool(spare) and not (slot.required or self._capability.writes)
        words = Mentions(quote, self._sources[0].now)
        if not any(word.text in phrase for word in words.words if not word.is_function for phrase in spare):
            return False
        if is_choice:
            return True
        if slot.kind == "number" and words.numbers and not slot.unit:  # "five minutes" as 300
            return slot.role != "money" and any(
                value in units.in_every_unit(each.value, each.unit) for each in words.numbers
            )
        if self._capability.writes:
            return False
        # Where we can read the words ourselves, we have, and they say something else.
        if slot.kind == "number":
            return not words.numbers and bool(_ROUGH_NUMBER.search(words.lower))
        if slot.kind in ("date", "time"):
            return not any(each.value for each in words.periods) and bool(words.periods or _SOME_TIME.search(quote))
        return slot.role != "person" and not any(map(str.isdigit, str(value)))


def _is_ruled_out(slot: Slot, place: Mention, evidence: Evidence) -> bool:
    """A model reads more than we do, but an amount or an identifier is too costly to take from another's number."""
    if slot.kind == "boolean":
        return False
    if is_negated(place, evidence.mentions) and slot.kind in ("enum", "shaped"):
        return True
    if slot.kind != "number" or not (slot.role == "money" or slot.identifies):
        return False
    return is_article(place, evidence.mentions) or evidence.is_anothers(slot, place)


def _has_number(source: Mentions, value: float, slot: Slot) -> bool:
    """For a number inside an object, or one that is a percentage. A slot's own are among its readings."""
    numbers = source.numerals if slot.role == "year" else source.numbers
    is_costly = slot.role == "money" or slot.identifies
    plain = (each.value for each in numbers if not is_costly or each.unit in ("", units.MONEY))
    if value in plain:
        return True
    read = [*source.numerals, *source.periods, *source.times]
    listed = [Mention(*each.span(), float(each[0])) for each in _IN_A_LIST.finditer(source.text)]
    return any(each.value == value for each in apart_from(read, listed)) or any(
        each.unit == "percent" and round(each.value / 100, 9) == value for each in numbers
    )


def _has_text(source: Mentions, value: str, slot: Slot) -> bool:
    if any(source.places(value)):
        return not (slot.role in ("person", "name", "place") and value.islower() and is_function(value))
    if slot.identifies and slot.kind != "enum" and any(map(str.isdigit, value)):
        return False
    if _DAY.match(value) or _CLOCK.match(value):
        return _has_moment(source, value, slot)
    # "San Jose, CA" is in "San Jose", and "New York City" in "NYC".
    place, comma, region = value.partition(", ")
    if comma and not any(map(str.isdigit, region)) and len(region.split()) <= 3 and place[0].isupper():
        return _has_text(source, place, slot)
    spoken = split_name(value)
    keys = {word.key for word in words_of(spoken) if not word.is_function}
    if keys and keys <= {*terms(source.text), *(word.key for word in source.words)} and slot.kind != "shaped":
        return True
    if slot.kind == "enum" and not are_currencies(slot.choices):  # one word may be enough to tell it from the others
        others = Vocabulary(f"{slot.purpose} {' '.join(str(each) for each in slot.choices if each != value)}")
        return any(word.key in keys and len(word.text) > 2 and word not in others for word in source.words)
    if slot.kind == "text" and re.fullmatch("[A-Z]{2,3}", value):  # "CA" for "California"
        spelt_out = re.compile(f"(?<=[ ,]){value[0]}[a-z]*{'[a-z]*'.join(value[1:].lower())}")
        if spelt_out.search(source.text):
            return True
    initials = "".join(word[0] for word in spoken.split()).upper() if spoken.istitle() else ""
    if len(initials) > 1 and any(word.text in (initials, f"{initials}C") for word in source.words):
        return True
    return any(any(source.places(name)) for name in other_names(value, f"{slot.spoken_name} {slot.description}"))


def _has_moment(source: Mentions, value: str, slot: Slot) -> bool:
    """Whether the day and the time of day are ones that the words name, or that bound a period which they name."""
    day, clock = _DAY.match(value), _CLOCK.search(value)
    periods = [each.value for each in source.periods if each.value and (slot.side or each.value.grain == "day")]
    days = {each.timetuple()[:3] for period in periods for each in (period.first, period.last)}
    if day and tuple(map(int, day.groups())) not in days:
        return False
    if not clock:
        return day is not None and day.end() == len(value)
    hour = int(clock[1]) % 12 + 12 * (clock[3].lower() == "p") if clock[3] else int(clock[1])
    said = {(each.value.hour, each.value.minute) for each in source.times} or ({(0, 0), (23, 59)} if day else set())
    return (hour, int(clock[2])) in said
