"""Reads dates as people and spreadsheets write them: `31/01/2024`, `2024年1月31日`, `31 Jan 2024`."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from dateutil import parser  # type: ignore[import-untyped]

from agent_reach.adapter.query.question import timestamp_of
from agent_reach.shared.caching import word_cache

_TIME = r"(?:,? \d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?(?: GMT| UTC| ?[-+]\d\d:?\d\d)?)?"
_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|(?<=/)\d\d){_TIME}", re.IGNORECASE)
_ONE_READING = re.compile(
    rf"(?:\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?"
    rf"|(?:[a-z]{{3,9}}, )?(?:\d\d?[ -]{_MONTH}[ -](?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})){_TIME}",
    re.IGNORECASE,
)
_FROM_CHINESE = str.maketrans("年月", "--", "日")


def moment_of(value: Any, *, day_first: bool | None) -> float:
    """Seconds since 1970, or NaN. With `day_first` unknown, `01/02/2024` is not read."""
    seconds = timestamp_of(value)
    if type(value) is not str or not math.isnan(seconds):
        return seconds
    if _ONE_READING.fullmatch(value):
        return _parsed(value, False)
    return _parsed(value, day_first) if day_first is not None and has_year_last(value) else math.nan


def has_year_last(value: Any) -> bool:
    return type(value) is str and bool(_YEAR_LAST.fullmatch(value))


def is_day_first(values: Iterable[Any]) -> bool | None:
    """None if no date shows it, or if they disagree. Dates with dots have the day first wherever they are used."""
    orders = set()
    for found in (_YEAR_LAST.fullmatch(value) for value in values if type(value) is str):
        if found and (int(found[1]) > 12 or int(found[3]) > 12 or found[2] == "."):
            orders.add(int(found[3]) <= 12)
    return orders.pop() if len(orders) == 1 else None


@word_cache(4096)
def _parsed(text: str, day_first: bool) -> float:
    try:
        moment: datetime = parser.parse(text.translate(_FROM_CHINESE), dayfirst=day_first)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return math.nan
