"""Dates and periods as arguments. A period is passed on whole or not at all: "last month" is no single date."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from agent_reach.router.arguments.claims import Claim
from agent_reach.router.arguments.evidence import Evidence
from agent_reach.router.arguments.options import MAX_OPTIONS, written
from agent_reach.router.arguments.slots import Slot
from agent_reach.router.arguments.surroundings import SURE
from agent_reach.router.language.cues import Side, direction_of, is_negated
from agent_reach.router.language.dates import RANGE, Period, periods_in
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.spans import Mention

_PARTS = ("year", "quarter", "month")
_EXCLUDES = re.compile(r"\b(?:before|after)\s*$")
_EXCLUDES_AFTER = re.compile("[以之][前后]")
_AT = re.compile(r"[\s,]*(?:at|on|的)?\s*")
_NEAR_DAYS = 60  # a day so near is the one that is meant, though it be in another year
_DAY_ENDS = time(23, 59, 59)

_Filling = dict[Slot, Any]


def takes_periods(slot: Slot) -> bool:
    return slot.kind == "date" or slot.role in _PARTS


def calendar_claims(evidence: Evidence) -> Iterator[Claim]:
    mentions, slots = evidence.mentions, evidence.signature.slots
    if not any(takes_periods(each) or each.kind == "enum" for each in slots):
        return
    periods = mentions.periods if len(mentions.periods) <= MAX_OPTIONS else []
    for number, mention in enumerate(periods):
        if (period := mention.value) is None or _is_qualified(mention, periods):
            continue
        side = direction_of(mention, mentions)
        if number and RANGE.fullmatch(mentions.lower, periods[number - 1].end, mention.start):
            side = "end"
        elif any(RANGE.fullmatch(mentions.lower, mention.end, each.start) for each in periods[number + 1 : number + 3]):
            side = "start"
        elif mentions.before(mention).endswith("from ") and period.last <= mentions.now.date() and len(periods) == 1:
            side = None  # "orders from last week"
        if _is_the_less_likely(mention, periods, slots, mentions):
            continue
        place, at = _with_time(mention, mentions)
        excluded = bool(_EXCLUDES.search(mentions.before(mention)) or _EXCLUDES_AFTER.match(mentions.after(mention)))
        fillings = list(_as_dates(period, at, side, excluded, slots, mentions.now))
        if not side:
            fillings += [*_as_parts(period, slots), *_as_choice(period, slots, mentions.now.date())]
        for filling in fillings:
            label = max(evidence.label(each, place) for each in filling)
            is_count = mentions.is_bare_number(mention) and any(
                each.unit for each in mentions.numbers if each.start == mention.start
            )
            against = (
                _is_of_another_event(mention, filling, mentions)
                or is_count
                or is_negated(mention, mentions)
                or (label < SURE and evidence.around.is_aside(place))
            )
            weight = 0 if against else SURE + label + 0.05 * sum(each.required for each in filling)
            has_time = any("%H" in each.date_layout for each in filling)
            yield Claim(place if has_time else mention, {each.name: value for each, value in filling.items()}, weight)


def _is_the_less_likely(mention: Mention, periods: list[Mention], slots: list[Slot], mentions: Mentions) -> bool:
    """Of the two readings of "January" or "Monday", a filter or "since" means the one that has begun."""
    today, others = mentions.now.date(), [each.value for each in periods if each[:2] == mention[:2] and each != mention]
    if not others:
        return False
    if not mention.value.has_year and mention.value.grain in ("day", "days"):
        distances = [abs(each.first - today).days for each in (mention.value, *others)]
        if min(distances) <= _NEAR_DAYS:
            return bool(distances[0] > min(distances))
    is_filter = not any(each.required for each in slots if takes_periods(each))
    looks_back = mentions.before(mention).endswith("since ") or (is_filter and not mention.value.has_year)
    return bool(looks_back and mention.value.first > today)


def _is_of_another_event(mention: Mention, filling: _Filling, mentions: Mentions) -> bool:
    """The day in "closed yesterday" is not that of `created_after`."""
    event = re.search(r"\b([a-z]{3,}ed) (?:(?:on|in|since|before|after|between|the) )*$", mentions.before(mention))
    own = {word for slot in filling for word in slot.spoken_name.split() if word.endswith("ed")}
    return event is not None and bool(own) and event[1] not in own


def _is_qualified(mention: Mention, periods: list[Mention]) -> bool:
    """As "last month" is in "the end of last month"."""
    return any(
        each.value is None and (0 <= mention.start - each.end <= 1 or each.start in (mention.end, mention.end - 1))
        for each in periods
    )


def _with_time(day: Mention, mentions: Mentions) -> tuple[Mention, list[time]]:
    """The day with the time that adjoins it, and each way to read that time."""
    text = mentions.lower
    beside = [
        each
        for each in mentions.times
        if each.overlaps(day)
        or (_AT.fullmatch(text, day.end, each.start) and each.start >= day.end)
        or (_AT.fullmatch(text, each.end, day.start) and day.start >= each.end)
    ]
    both = [day, *beside]
    return Mention(min(each.start for each in both), max(each.end for each in both), None), [
        each.value for each in beside
    ]


def _as_dates(
    period: Period, at: list[time], side: Side | None, excluded: bool, slots: list[Slot], now: datetime
) -> Iterator[_Filling]:
    dated = [each for each in slots if each.kind == "date" and (len(at) < 2 or "%H" not in each.date_layout)]

    def value(slot: Slot, day: date, otherwise: time) -> str:
        return written(datetime.combine(day, at[0] if at else otherwise, now.tzinfo), slot.date_layout)

    def bound(slot: Slot) -> str:
        """Both ends count, unless the slot's name says "before" or "after" and its description lets that stand."""
        first, last = period.first, period.last
        is_strict = bool(re.search(r"before|after|\b[gl]t\b", slot.spoken_name))
        is_strict &= not re.search(r"(?i)on or |inclusive|[<>]=|含", slot.description)
        if excluded and not at:  # "after March" begins where March ends
            first, last = last + timedelta(1), first - timedelta(1)
        if is_strict and "%H" not in slot.date_layout:
            first, last = first - timedelta(1), last + timedelta(1)
        return value(slot, first, time()) if slot.side == "start" else value(slot, last, _DAY_ENDS)

    for slot in dated:
        pair = _other_end(slot, dated) if slot.side else None
        # With the time of day, if the slot has one.
        is_one_value = period.grain == ("day" if "%d" in slot.date_layout else "month")
        is_one_value &= bool(at) or "%H" not in slot.date_layout
        if side:
            yield from [{slot: bound(slot)}] if slot.side == side else []
        elif pair and slot.side == "start":
            # One day of the past is a range. One to come, as in "a room on Friday", only says when something starts.
            only_starts = bool(at) or (period.grain == "day" and period.first > now.date() and slot.required)
            yield {slot: bound(slot)} | ({} if only_starts else {pair: bound(pair)})
        elif is_one_value and (not slot.side or slot.required or "departure" in slot.spoken_name):
            yield {slot: value(slot, period.first, time())}


def _other_end(slot: Slot, dated: list[Slot]) -> Slot | None:
    """`created_before` for `created_after`, among several pairs."""
    others = [each for each in dated if each.side not in (None, slot.side)]
    return max(
        others, key=lambda each: len(set(each.spoken_name.split()) & set(slot.spoken_name.split())), default=None
    )


def _as_parts(period: Period, slots: list[Slot]) -> Iterator[_Filling]:
    """For slots such as `year` and `month`. A year that was not said is not filled in."""
    by_part = {each.role: each for each in slots if each.role in _PARTS}
    if period.grain in by_part:
        parts = {"year": period.first.year, "quarter": (period.first.month + 2) // 3, "month": period.first.month}
        wanted = [period.grain, *(["year"] if period.has_year and "year" in by_part else [])]
        filling = {by_part[part]: _as_part(parts[part], by_part[part]) for part in wanted}
        if None not in filling.values():
            yield filling


def _as_part(number: int, slot: Slot) -> int | str | None:
    """A month or a quarter in free text could be written in many ways."""
    if slot.kind == "number" or number in slot.choices:
        return number
    return str(number) if str(number) in slot.choices or (slot.kind, slot.role) == ("text", "year") else None


def _as_choice(period: Period, slots: list[Slot], today: date) -> Iterator[_Filling]:
    """For an enum with values such as `last_week`, which 上周 means as well."""
    for slot in slots:
        for value in slot.choices[:50]:
            if isinstance(value, str) and re.search("(?i)day|week|month|quarter|year", value):
                spoken = value.replace("_", " ").replace("-", " ")
                if any(
                    each.value == period and each.end - each.start == len(spoken) for each in periods_in(spoken, today)
                ):
                    yield {slot: value}
