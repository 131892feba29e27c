"""Units of measure, by the words for them, and conversion between those of one kind."""

import math
import re

from agent_reach.router.language.spans import LETTER

MONEY, COUNT, ORDINAL = "money", "count", "ordinal"

# Each unit's size in the first of its kind, and its spellings. Months, years and degrees convert to nothing else.
_KINDS: list[dict[str, float]] = [
    {
        "second sec 秒 秒钟": 1,
        "millisecond ms 毫秒": 0.001,
        "minute min 分钟": 60,
        "hour hr h 小时 个小时 钟头": 3600,
        "day 天": 86_400,
        "week 周 星期 个星期": 604_800,
    },
    {"month 个月": 1, "year yr 年 岁": 12},
    {
        "meter metre m 米": 1,
        "millimeter millimetre mm 毫米": 0.001,
        "centimeter centimetre cm 厘米": 0.01,
        "kilometer kilometre km 公里 千米": 1000,
        "inch inches 英寸": 0.0254,
        "foot feet ft 英尺": 0.3048,
        "mile 英里": 1609.344,
    },
    {"gram g 克": 1, "milligram mg 毫克": 0.001, "kilogram kg kilo 公斤 千克": 1000, "斤": 500, "lb": 453.59237},
    {"liter litre 升": 1, "milliliter millilitre ml 毫升": 0.001},
    *({alone: 1.0} for alone in ("percent %", "degree ° 度 celsius fahrenheit", "kb", "mb", "gb", "tb", "pixel px")),
]
_UNITS = {
    spelling: (spellings.split()[0], kind, size)
    for kind, sizes in enumerate(_KINDS)
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_SPELLINGS = "|".join(sorted(_UNITS, key=len, reverse=True))
UNIT = re.compile(rf"(?P<unit>{_SPELLINGS})(?:(?<=[a-z]{{2}})s)?(?:(?<!{LETTER})|(?!{LETTER}))", re.IGNORECASE)
_STATED = re.compile(rf"(?:(?<!{LETTER})(?=[a-z]{{2}})|(?![a-z])){UNIT.pattern}", re.IGNORECASE)


def unit_named(spelling: str) -> str:
    return _UNITS[spelling.lower()][0]


def unit_in(description: str) -> str:
    """The unit that a parameter's name or description states, if it states just one."""
    named = {unit_named(each["unit"]) for each in _STATED.finditer(description) if each["unit"] not in ("min", "度")}
    return named.pop() if len(named) == 1 else ""


def converted(value: float, unit: str, to: str) -> float | None:
    """None if the units measure different things, or the result would have to be rounded."""
    if unit not in _UNITS or to not in _UNITS or _UNITS[unit][1] != _UNITS[to][1]:
        return None
    exact = value * _UNITS[unit][2] / _UNITS[to][2]
    return whole_if_possible(round(exact, 6)) if math.isclose(exact, round(exact, 6), rel_tol=1e-12) else None


def in_every_unit(value: float, unit: str) -> set[float]:
    return {each for to in _UNITS if (each := converted(value, unit, to)) is not None}


def whole_if_possible(value: float) -> float:
    return int(value) if value == int(value) else value
