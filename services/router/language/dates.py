"""The days, periods and times of day in a text. `today` is the caller's, and gives "tomorrow" its meaning."""

import itertools
import re
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from typing import Literal, NamedTuple

from dateutil.parser import parserinfo  # type: ignore[import-untyped]
from dateutil.relativedelta import relativedelta  # type: ignore[import-untyped]

from agent_reach.router.language.numbers import CHINESE_NUMERAL, number_of
from agent_reach.router.language.spans import LETTER, Mention, apart_from, outermost

Grain = Literal["day", "days", "week", "month", "quarter", "year"]


class Period(NamedTuple):
    first: date
    last: date
    grain: Grain
    has_year: bool = True  # if not, the year is only the likeliest one


_NAMES = parserinfo()
_LENGTHS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "year": relativedelta(years=1),
}
_GRAINS: dict[str, Grain] = {"day": "day", "week": "week", "month": "month", "quarter": "quarter", "year": "year"}
_GRAINS |= {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week"}
_GRAINS |= {"月": "month", "季度": "quarter", "年": "year"}
_STEPS = {
    **dict.fromkeys(("this", "current", "today", "tonight", "本", "这", "今", "当"), 0),
    **dict.fromkeys(("next", "tomorrow", "下", "明"), 1),
    **dict.fromkeys(("last", "previous", "yesterday", "上", "去", "昨"), -1),
    "day after tomorrow": 2,
    "后": 2,
    "大后": 3,
    "下下": 2,
    "day before yesterday": -2,
    "前": -2,
    "大前": -3,
    "上上": -2,
}

_N = rf"(?:\d{{1,4}}|{CHINESE_NUMERAL}{{1,4}})"
_COUNT = r"(?P<count>\d{1,4}|[a-z]+(?:-[a-z]+)?)"
_UNIT = "(?P<grain>day|week|month|quarter|year)"
_UNIT_ZH = "个?(?P<grain>天|日|周|星期|礼拜|月|季度|年)"
_MONTH = rf"(?P<month>{'|'.join(name for names in _NAMES.MONTHS for name in reversed(names))})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?:(?P<year>(?:19|20|21)\d\d)|(?P<years>this|last|next) year)"
_OF_YEAR = rf"(?:,? (?:of )?{_YEAR})?"
_YEAR_ZH = r"(?:(?P<year>\d{4}|[一二][零〇九][零〇一二三四五六七八九]{2}) ?|(?P<years>[今去明前后]))年度?的? ?"
_PREPOSITIONS = ("in", "for", "of", "since", "from", "to", "until", "before", "after", "during")
# By itself, "may" or "march" is more often a verb.
_LEADS_TO_A_MONTH = "|".join(rf"(?<=\b{each} )" for each in _PREPOSITIONS)
_WEEKDAY = rf"(?P<weekday>{'|'.join(names[-1] for names in _NAMES.WEEKDAYS)})"


def _around(day: date, grain: Grain, steps: int = 0) -> Period:
    """The week, month, quarter or year that is `steps` from the one that holds `day`. Weeks begin on Monday."""
    first = {
        "day": day,
        "week": day - timedelta(day.weekday()),
        "month": day.replace(day=1),
        "quarter": day.replace(month=(day.month - 1) // 3 * 3 + 1, day=1),
        "year": day.replace(month=1, day=1),
    }[grain] + _LENGTHS[grain] * steps
    return Period(first, first + _LENGTHS[grain] - timedelta(1), grain)


def _whole(numeral: str) -> int:
    if (value := 1 if numeral in ("a", "an") else number_of(numeral)) is None:
        raise ValueError(numeral)
    return int(value)


def _calendar(parts: dict[str, str], today: date) -> list[Period]:
    """Without its year, a date is this year's; or also the nearest such date, if that is another."""
    grain = _GRAINS[next((each for each in ("day", "quarter", "month") if each in parts), "year")]
    if quarter := parts.get("quarter"):
        month = 3 * {"first": 1, "second": 2, "third": 3, "fourth": 4}.get(quarter, 0) or 3 * _whole(quarter)
    else:
        month = _NAMES.month(parts.get("month", "jan")) or _whole(parts["month"])
    day = _whole(parts.get("day", "1"))
    if "year" in parts or "years" in parts:
        year = _whole(parts["year"]) if "year" in parts else today.year + _STEPS[parts["years"]]
        return [_around(date(year, month, day), grain)]
    this_year = date(today.year, month, day)
    nearest = min((this_year + relativedelta(years=step) for step in (0, -1, 1)), key=lambda each: abs(each - today))
    return [_around(each, grain)._replace(has_year=False) for each in dict.fromkeys((this_year, nearest))]


def _days_of_a_month(parts: dict[str, str], today: date) -> list[Period]:
    ends = [each._replace(last=each.last.replace(day=_whole(parts["until"]))) for each in _calendar(parts, today)]
    return [each._replace(grain="days") for each in ends if each.first < each.last]


def _either_order(parts: dict[str, str], today: date) -> list[Period]:
    pairs = dict.fromkeys([(int(parts["one"]), int(parts["other"])), (int(parts["other"]), int(parts["one"]))])
    return [_around(date(int(parts["year"]), month, day), "day") for month, day in pairs if month <= 12]


def _relative(parts: dict[str, str], today: date) -> list[Period]:
    period = _around(today, _GRAINS[parts.get("grain", "day")], _STEPS[parts["step"]])
    return [_around(period.first.replace(day=_whole(parts["day"])), "day") if "day" in parts else period]


def _counted(parts: dict[str, str], today: date) -> list[Period]:
    length = _LENGTHS[_GRAINS[parts["grain"]]] * _whole(parts["count"])
    return [_around(today - length if "ago" in parts else today + length, "day")]


def _rolling(parts: dict[str, str], today: date) -> list[Period]:
    """The last seven days include today, and so do the next seven."""
    length = _LENGTHS[_GRAINS[parts["grain"]]] * _whole(parts.get("count", "1")) - relativedelta(days=1)
    return [Period(today, today + length, "days") if "ahead" in parts else Period(today - length, today, "days")]


def _weekday(parts: dict[str, str], today: date) -> list[Period]:
    """In English, "next Friday" is the coming one to some people, and next week's to others."""
    name, step = parts["weekday"], parts.get("step")
    number = _NAMES.weekday(name) if name.isascii() else min("一二三四五六日天".index(name), 6)
    in_its_week = _around(today, "week", _STEPS.get(step or "this", 0)).first + timedelta(number or 0)
    coming = today + relativedelta(days=step == "next", weekday=number)
    gone = today + relativedelta(days=-7, weekday=number)
    if "week" in parts or (step and not step.isascii()):
        days = [in_its_week]
    else:
        days = [coming] if step == "coming" else [in_its_week, gone if step == "last" else coming]
    return [_around(each, "day") for each in dict.fromkeys(days)]


_Reader = Callable[[dict[str, str], date], list[Period]]
_FORMS: list[tuple[str, _Reader]] = [
    (r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})(?:(?=T\d)T)?", _calendar),
    (r"(?P<year>(?:19|20)\d\d)[-/](?P<month>0[1-9]|1[0-2])(?![/.]\d)", _calendar),
    (r"(?P<one>\d{1,2})[-/.](?P<other>\d{1,2})[-/.](?P<year>\d{4})", _either_order),
    (rf"{_MONTH} (?:the )?{_DAY}(?!:){_OF_YEAR}", _calendar),
    (rf"{_DAY} (?:of )?{_MONTH}{_OF_YEAR}", _calendar),
    (rf"{_MONTH} {_DAY} ?(?:[-–]|to) ?(?P<until>\d\d?)(?:st|nd|rd|th)?{_OF_YEAR}", _days_of_a_month),
    (rf"{_DAY} ?(?:[-–]|to) ?(?P<until>\d\d?)(?:st|nd|rd|th)? (?:of )?{_MONTH}{_OF_YEAR}", _days_of_a_month),
    (rf"(?:{_YEAR_ZH})?(?P<month>{_N})月(?P<day>{_N})[日号]?[-~到至](?P<until>{_N})[日号]", _days_of_a_month),
    (rf"{_MONTH},? (?:of )?{_YEAR}", _calendar),
    (rf"(?:{_LEADS_TO_A_MONTH}|^(?=\w+\W*$)){_MONTH}", _calendar),
    (rf"q(?P<quarter>[1-4]){_OF_YEAR}", _calendar),
    (rf"(?:{_YEAR})(?:'s)?[ -]?q(?P<quarter>[1-4])", _calendar),
    (rf"(?P<quarter>first|second|third|fourth|[1-4])(?:st|nd|rd|th)? quarter{_OF_YEAR}", _calendar),
    (r"(?:fy ?|(?<![$€£¥#.,]))(?P<year>(?:19|20)\d\d)(?![.,]\d)", _calendar),
    (rf"(?:{_YEAR_ZH})?(?P<month>{_N}) ?月份?(?: ?(?P<day>{_N}) ?[日号]?)?", _calendar),
    (rf"(?:{_YEAR_ZH})?(?:第?(?=.季度)|q)(?P<quarter>[一二三四1-4])(?:季度)?", _calendar),
    (rf"{_YEAR_ZH}(?:全年)?", _calendar),
    ("(?P<step>today|tonight|tomorrow|yesterday|day after tomorrow|day before yesterday)", _relative),
    ("(?P<step>this) (?:morning|afternoon|evening)", _relative),
    (f"(?P<step>this|current|last|previous|next) {_UNIT}", _relative),
    ("(?P<step>大?[前后]|[今明昨])(?:天|(?<=[今明昨])[日晚早])", _relative),
    (
        rf"(?P<step>上上|下下|[本这上下当])一?个?(?P<grain>周|星期|礼拜|月|季度)(?:(?<=月)(?P<day>{_N})[日号])?",
        _relative,
    ),
    (f"{_COUNT} {_UNIT}s? (?:(?P<ago>ago)|from (?:now|today))", _counted),
    (f"in {_COUNT} (?P<grain>day|week)s?", _counted),
    (f"(?P<count>{_N}){_UNIT_ZH}[以之]?(?:(?P<ago>前)|后)", _counted),
    (f"(?:last|past|previous|(?P<ahead>next|coming)) {_COUNT} {_UNIT}s", _rolling),
    (f"past {_UNIT}", _rolling),
    (f"(?:最近|过去|近|(?P<ahead>未来|接下来))的?(?P<count>{_N}){_UNIT_ZH}", _rolling),
    (f"(?:(?P<step>this|last|next|coming) (?P<week>week(?:'s| on)? )?)?{_WEEKDAY}", _weekday),
    (f"{_WEEKDAY} (?:of )?(?P<step>this|last|next) (?P<week>week)", _weekday),
    ("(?P<step>上上|下下|[本这上下])?个?(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天])", _weekday),
]
_EDGE = rf"(?!.(?<={LETTER}{{2}}))"  # not between two letters; the class is named once, since it is slow to compile
_DATES = [(re.compile(rf"{_EDGE}(?<![-/]){form}(?:(?<=t)(?=\d)|{_EDGE})(?!-\d)", re.I), read) for form, read in _FORMS]
# Most requests have no date, and one search shows it.
_MAY_BE_A_DATE = re.compile(
    rf"\d{{4}}|q[1-4]|day|week|month|quarter|year|tonight|tomorrow|this [ame]|\b{_MONTH}|[天日周月季年晚早期拜]",
    re.IGNORECASE,
)
_VAGUE = re.compile(
    r"\b(?:recent(?:ly)?|lately|earlier|ago|weekend|ytd|year.to.date|h[12]|half of|(?:end|start|beginning) of"
    r"|last night|fortnight|(?:early|late|mid)\b|\d\d?(?:st|nd|rd|th)|\d\d?/\d\d?"
    r"|spring|summer|autumn|winter|christmas|easter)\b"
    rf"|最近|近期|周末|[年月季][初中底末]|[上中下]旬|[上下]半[年月]|[前这]几[天周]|{_N}[日号](?![元币])|[春秋]节|国庆|元旦|五一"
)
RANGE = re.compile(r"\s*(?:to|until|till|through|[-–~到至])\s*", re.IGNORECASE)
_BARE_WEEKDAY = re.compile(f"{_WEEKDAY}|(?:周|星期|礼拜).", re.IGNORECASE)
_HAS_YEAR = re.compile(r"\d{4}")
_TODAY_IS = re.compile(r"\btoday(?:'s date)? is(?: \w+day,?)?|今天是", re.IGNORECASE)
_TIME = re.compile(
    rf"""(?<![\d:.])(?:(?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))?
                       (?:\ ?(?P<half>[ap])\.?m\b\.?
                        | \ (?:o'clock\ )?(?:in\ the|at|this)\ (?P<when>morning|afternoon|evening|night)
                        | (?<=:\d\d)(?![\d:]))
         | (?P<part>凌晨|早上|早晨|上午|中午|下午|傍晚|晚上|(?<=[今明昨])[晚早])?(?P<hour_zh>{_N})
           (?:[点时]|:(?=\d\d))(?:(?P<minute_zh>半|{_N})分?|[钟整])?)""",
    re.VERBOSE | re.IGNORECASE,
)


def periods_in(text: str, today: date) -> list[Mention]:
    """Each has a `Period`; or None, for words such as "recently", which limit the time without saying how."""
    found = _with_ranges_closed(text, _periods(text, today))
    dated = [each for each in found if each.value and each.value.grain == "day" and _HAS_YEAR.search(text, *each[:2])]
    stated = _TODAY_IS.search(text)
    if stated and (now := next((each for each in dated if 0 <= each.start - stated.end() <= 1), None)):
        return apart_from([Mention(stated.start(), now.end, None)], _periods(text, now.value.first))
    if len({each.value.first.year for each in dated}) != 1 or all(each.value.has_year for each in found if each.value):
        return found
    # In "28 December to 3 January 2031", the first date has its year from the second.
    nearest = {
        each[:2]: each for each in _periods(text, dated[0].value.first) if each.value and not each.value.has_year
    }
    return list(dict.fromkeys(nearest.get(each[:2], each) for each in found))


def _with_ranges_closed(text: str, found: list[Mention]) -> list[Mention]:
    """In 上周一到周五 and "March last year to May", the end is the first such time after the start."""
    readings = [list(same) for _, same in itertools.groupby(found, key=lambda each: each[:2])]
    for number, (starts, ends) in enumerate(itertools.pairwise(readings[:16])):
        start, end = starts[0], ends[0]
        if len(starts) == 1 and start.value and end.value and RANGE.fullmatch(text, start.end, end.start):
            is_open = not end.value.has_year or _BARE_WEEKDAY.fullmatch(text, end.start, end.end)
            again = (each for each in _periods(text, start.value.first) if each[:2] == end[:2] and each.value)
            later = [each for each in again if each.value.first >= start.value.first] if is_open else []
            readings[number + 1] = sorted(later, key=lambda each: each.value.first)[:1] or ends
    return [each for same in readings for each in same]


def _periods(text: str, today: date) -> list[Mention]:
    found = [Mention(*each.span(), None) for each in _VAGUE.finditer(text.lower())]
    for form, read in _DATES if _MAY_BE_A_DATE.search(text) else ():
        for match in form.finditer(text):
            parts = {name: part.lower() for name, part in match.groupdict().items() if part}
            try:
                periods = read(parts, today)
                found += [Mention(*match.span(), each if 1000 < each.first.year < 9000 else None) for each in periods]
            except (ValueError, OverflowError):  # such as 30 February, or "many days ago"
                found += [Mention(*match.span(), None)] if "day" in parts or "one" in parts else []
    return list(dict.fromkeys(outermost(found)))


def times_in(text: str) -> list[Mention]:
    return [Mention(*match.span(), each) for match in _TIME.finditer(text) for each in _times(match)]


def _times(match: re.Match[str]) -> Iterator[time]:
    """3点 may be morning or afternoon."""
    half, part, minutes = (match["half"] or "").lower(), match["part"] or "", match["minute"] or match["minute_zh"]
    half = half or {"": "", "morning": "a"}.get((match["when"] or "").lower(), "p")
    try:
        hour, minute = _whole(match["hour"] or match["hour_zh"]), 30 if minutes == "半" else _whole(minutes or "0")
        if half or (part and hour < 12):
            afternoon = half == "p" or part in ("下午", "傍晚", "晚上", "晚") or (part == "中午" and hour < 3)
            hour = hour % 12 + 12 * afternoon
        yield time(hour, minute, int(match["second"] or 0))
        if match["hour_zh"] and not part and 0 < hour < 12:
            yield time(hour + 12, minute)
    except ValueError:
        return
