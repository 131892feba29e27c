"""The small words around a value that say how it is meant: "not", "from", "at least"."""

import re
from typing import Literal

from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.numbers import CURRENCY_AFTER
from agent_reach.router.language.spans import Mention
from agent_reach.router.language.units import MONEY

_QUOTE = r"\s*[$€£¥￥]?$"
_CURRENCY = "(?:.?[元币]|人民币)?[及或]?"
_NEGATED = re.compile(
    r"(?:(?:\b(?:not|no|non|never|except|excluding|exclude|without|but|outside|instead of"
    r"|(?:other|rather) than)|n['’]t)[ -](?:(?!more |less )\w+ ){0,2}"
    rf"|(?:不|(?<![删移清解扣消])除了?|(?<![南是])非|(?<![特分级类区性识])别|没有?|未)"
    rf"(?:包[含括]|[要是用含看在])?){_QUOTE}"
)
_NEGATED_AFTER = re.compile("以外|之外|除外")
_FROM = re.compile(rf"(?:\b(?:from|since|between|after|starting|leaving)(?: on)?(?: the)?|[从自由]){_QUOTE}")
_FROM_AFTER = re.compile(r"至今|到现在|以来|[以之]后|起|开始|出发| onwards?\b")
_TO = re.compile(
    r"(?:\b(?:to|into|until|till|through|before|ending(?: on)?)(?: the)?|\bbetween .{1,30} and"
    rf"|(?<![收得看查找])[到至]|[成去往飞寄兑换合~→]|->|[兑换合是于]多少){_QUOTE}"
)
_TO_AFTER = re.compile("[以之]前|为止")
_AT_LEAST = re.compile(
    rf"(?:(?<!no )(?<!not )\b(?:over|above|(?:more|greater|larger|higher|longer|older) than|exceeding)|\bat least"
    rf"|\bno less than|>=?|≥|(?<!不)(?:超过|[大高多]于)|至少|不[少低小]于){_QUOTE}"
)
_AT_LEAST_AFTER = re.compile(rf"(?: \w+)? (?:or (?:more|above|over|higher)|and (?:above|over|up))\b|\+|{_CURRENCY}以上")
_AT_MOST = re.compile(
    rf"(?:\b(?:under|below|(?:less|fewer|smaller|lower|cheaper|no more|not more) than|at most|up to|within)|<=?|≤"
    rf"|不超过|[小低少]于|最多|不到|不[高大多]于){_QUOTE}"
)
_AT_MOST_AFTER = re.compile(rf"(?: \w+)? (?:or (?:less|fewer|below|under)|and (?:below|under))\b|{_CURRENCY}以[下内]")
_CUE_BEFORE = re.compile(
    r"(?:\b(?:top|first|last|latest|only|since|after|before|until|till|through|between|during|starting|near|around|over"
    r"|above|under|below|within|at (?:least|most)|\w+ than|set to|(?:sorted|ordered) by|mentioning|containing|matching"
    r"|without|no|not)"
    r"(?: the)?|前|超过|[大小高低多少]于|至少|最多|不?包[含括]|含有|带有?|提到|[兑换折合成]+(?:多少)?)\s*[$€£¥￥]?$"
)
_CUE_AFTER = re.compile(r" or (?:more|less|above|below)| only\b|以[上下内来]|至今|到现在|[以之][前后]|出发")

Side = Literal["start", "end"]  # of a range or a journey


def is_negated(mention: Mention, mentions: Mentions) -> bool:
    return bool(_NEGATED.search(mentions.before(mention)[-32:]) or _NEGATED_AFTER.match(mentions.after(mention)))


def direction_of(mention: Mention, mentions: Mentions) -> Side | None:
    """Whether something goes from it, or to it."""
    before, after = mentions.before(mention), mentions.after(mention)
    if _TO.search(before) or _TO_AFTER.match(after):
        return "end"
    return "start" if _FROM.search(before) or _FROM_AFTER.match(after) else None


def bound_of(number: Mention, mentions: Mentions) -> Side | None:
    """Whether it is the least, or the most, that is wanted."""
    before, after = mentions.before(number), mentions.after(number)
    if _AT_MOST.search(before) or _AT_MOST_AFTER.match(after):
        return "end"
    return "start" if _AT_LEAST.search(before) or _AT_LEAST_AFTER.match(after) else None


def with_cues(place: Mention, mentions: Mentions) -> Mention:
    """The value with the words that say how it is meant, which it accounts for."""
    before, after = _CUE_BEFORE.search(mentions.before(place)[-20:]), _CUE_AFTER.match(mentions.after(place))
    currency = CURRENCY_AFTER.match(mentions.text, place.end) if place.unit == MONEY else None
    end = currency.end() if currency else place.end + (after.end() if after else 0)
    return Mention(place.start - (len(before[0]) if before else 0), end, None)
