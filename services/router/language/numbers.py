"""The numbers in a text, in digits or in words, each with its unit."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import text_to_num  # type: ignore[import-untyped]

from agent_reach.router.language import units
from agent_reach.router.language.spans import LETTER, Mention, apart_from, outermost
from agent_reach.router.language.words import Word

CHINESE_NUMERAL = "[零〇一二两三四五六七八九十百千万亿]"

_SCALES = {"k": 10**3, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "bn": 10**9}
_DIGITS = re.compile(
    rf"""(?<!{LETTER})(?<![./:+])(?<!{LETTER}-)(?<!\d,)
         (?P<digits>-?(?:[1-9]\d{{0,2}}(?:,\d{{3}}){{1,5}}|0|[1-9]\d{{0,17}})(?:\.\d{{1,20}})?)
         (?!\d|[-.,/:]\d|[万亿千百])(?:\ ?(?P<scale>{"|".join(_SCALES)})(?!{LETTER})|(?P<ordinal>st|nd|rd|th)\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
_CHINESE = re.compile(
    rf"(?<![\d.])(?:\d{{1,12}}(?:\.\d{{1,8}})?(?=[万亿千百])|{CHINESE_NUMERAL})(?:{CHINESE_NUMERAL}|\d){{0,24}}"
    r"(?:点[零一二三四五六七八九]{1,8}[万亿]?(?![十刻分]))?"
)
_ROUGHLY = re.compile("[多几来余]")  # 三十多 is no number
_CLASSIFIER = re.compile(" ?[个条笔张件份位名家次页本间台人只首部项篇套辆]")
_CURRENCY_BEFORE = re.compile(r"(?:[$€£¥￥]|\b[A-Z]{3}|人民币|美元|欧元) ?$")
CURRENCY_AFTER = re.compile(
    r" ?(?:(?P<bare>元|块钱?)|[$€£]|[A-Z]{3}\b|[美欧日港韩澳加][元币金]|人民币|英镑"
    r"|(?i:dollars?|bucks|euros?|yen|yuan|rmb|usd|eur|gbp|cny|jpy)\b)"
)
_GAP = re.compile("[ -]?")


class _Token(NamedTuple):
    """A word, as text2num takes it."""

    spelling: str
    apart: bool

    def text(self) -> str:
        return self.spelling

    def nt_separated(self, previous: object) -> bool:
        return self.apart

    def not_a_number_part(self) -> bool:
        return False


def numbers_in(text: str, words: Sequence[Word]) -> list[Mention]:
    in_chinese = list(_in_chinese(text, words))
    in_digits = apart_from(in_chinese, _in_digits(text))
    found = [*in_chinese, *in_digits, *apart_from(in_digits, _in_english(text, words))]
    return outermost(filter(None, (_with_unit(each, text) for each in found)))


def number_of(numeral: str) -> float | None:
    """The value of `12`, `twelve` or `十二`."""
    try:
        if numeral.isascii():
            return int(numeral) if numeral.isdigit() else text_to_num.text2num(numeral.lower(), "en")
        import cn2an  # type: ignore[import-untyped]  # slow to load, and only Chinese needs it

        return units.whole_if_possible(round(cn2an.cn2an(numeral, "smart"), 8))
    except (ValueError, KeyError, IndexError):  # cn2an raises all three for what is no number
        return None


def _in_digits(text: str) -> Iterator[Mention]:
    for match in _DIGITS.finditer(text):
        exact = Decimal(match["digits"].replace(",", "")) * _SCALES.get((match["scale"] or "").lower(), 1)
        value = int(exact) if exact == int(exact) else float(exact)
        yield Mention(*match.span(), value, units.ORDINAL if match["ordinal"] else "")


def _in_english(text: str, words: Sequence[Word]) -> Iterator[Mention]:
    tokens = [
        _Token(each.text.lower(), text[before.end : each.start] != " ")
        for before, each in zip([*words[:1], *words], words, strict=False)
    ]
    for found in text_to_num.find_numbers(tokens, "en", threshold=0):
        first, last = words[found.start], words[found.end - 1]
        if first.text.lower() not in ("o", "oh") and not text[first.start : last.end].lower().startswith("second"):
            unit = units.ORDINAL if found.is_ordinal else ""
            yield Mention(first.start, last.end, units.whole_if_possible(found.value), unit)


def _in_chinese(text: str, words: Sequence[Word]) -> Iterator[Mention]:
    """Only where the words are numerals: 张三 and 五粮液 are names."""
    others = {
        position
        for word in words
        if word.tag
        and (word.text in ("一下", "一些", "一共", "千万", "万一", "十分") or word.tag[0] not in "mqt")
        and not re.fullmatch(f"[前第]?{CHINESE_NUMERAL}+(?:[元块天岁]|{_CLASSIFIER.pattern})?", word.text)
        for position in range(word.start, word.end)
    }
    for match in _CHINESE.finditer(text):
        whole = others.isdisjoint(range(*match.span())) and not _ROUGHLY.match(text, match.end())
        if whole and (value := number_of(match[0])) is not None:
            yield Mention(*match.span(), value)


def _with_unit(number: Mention, text: str) -> Mention | None:
    """A currency is left out of the mention, since it may be an argument itself. None for the 3 of `3D`."""
    if text.endswith("第", 0, number.start):
        return number._replace(start=number.start - 1, unit=units.ORDINAL)
    gap = _GAP.match(text, number.end)
    if not number.unit and gap and (unit := units.UNIT.match(text, gap.end())):
        if text.startswith("半", unit.end()):  # 两斤半
            return Mention(number.start, unit.end() + 1, number.value + 0.5, units.unit_named(unit["unit"]))
        return number._replace(end=unit.end(), unit=units.unit_named(unit["unit"]))
    if money := CURRENCY_AFTER.match(text, number.end):
        if money["bare"] and re.match(rf"\d|{CHINESE_NUMERAL}", text[money.end() : money.end() + 1]):
            return None  # 三块五 is not three
        if re.match(r" (?:and )?\w+ (?:cents?|pence)\b", text[money.end() : money.end() + 24]):
            return None
        return number._replace(end=money.end() if money["bare"] else number.end, unit=units.MONEY)
    if re.match(LETTER, text[number.end : number.end + 1]):
        return None
    if _CURRENCY_BEFORE.search(text, max(number.start - 4, 0), number.start):
        return number._replace(unit=units.MONEY)
    if classifier := _CLASSIFIER.match(text, number.end):
        return number._replace(end=classifier.end(), unit=units.COUNT)
    return number
