"""Reads numbers as people and spreadsheets write them: `1.234,50 €`, `(12.00)`, `1.2E+03`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺]|[A-Z]{3} "
_NUMERAL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?P<prefix>{_CURRENCY})? ?(?P<late_sign>-)?"
    r"(?P<digits>(?!0\d)\d(?:[\d.,]|[ '’](?=\d{3}))*+|\.\d+)(?P<exponent>[eE][-+]?\d{1,2})?"
    r"(?P<minus>-)? ?(?P<suffix>[%$€£¥₹₩₽₺]|°?[^\W\d_]{1,5})?(?(open)\))"
)
_DIGITS = {
    mark: re.compile(rf"(\d*|\d{{1,3}}([{group} '’])(?:\d{{2,3}}\2)*\d{{3}})(?:[{mark}](\d+))?")
    for mark, group in (".,", ",.")
}
_NOT_DIGIT = re.compile(r"\D")
_MISSING = re.compile(r"[-–—?/ ]*|n/?a|nan|null|none|#[\w/]+[!?]?|无", re.IGNORECASE)
_LONGEST = 80


class Amount(NamedTuple):
    number: Decimal
    unit: str


def amount_of(value: Any, decimal_mark: str) -> Amount | None:
    """None if `value` is no number when read with that mark. A leading zero makes it a code."""
    if type(value) in (int, float):
        return Amount(Decimal(str(value)), "") if abs(value) < 1e300 else None
    found = _numeral(value)
    digits = found and _DIGITS[decimal_mark].fullmatch(found["digits"])
    if not (found and digits):
        return None
    sign = "-" if found["open"] or found["sign"] == "-" or found["late_sign"] or found["minus"] else ""
    number = f"{sign}{_NOT_DIGIT.sub('', digits[1])}.{digits[3] or ''}{found['exponent'] or ''}"
    return Amount(Decimal(number), (found["prefix"] or "").strip() + (found["suffix"] or ""))


def decimal_mark_of(values: Iterable[Any]) -> str | None:
    """The mark that most of `values` must be using. None if nothing shows it: `1,234` reads both ways."""
    votes: Counter[str] = Counter()
    for found in filter(None, map(_numeral, values)):
        marks = [mark for mark, digits in _DIGITS.items() if digits.fullmatch(found["digits"])]
        if found["digits"].startswith(("0.", "0,")):
            marks = [found["digits"][1]]
        votes.update(marks if len(marks) == 1 else ())
    return max(votes, key=votes.__getitem__, default=None)


def is_missing(value: Any) -> bool:
    """Whether it stands for no value, as `n/a` and `#DIV/0!` do."""
    return value is None or (type(value) is str and bool(_MISSING.fullmatch(value)))


def _numeral(value: Any) -> re.Match[str] | None:
    if type(value) is not str or len(value) > _LONGEST:
        return None
    return _NUMERAL.fullmatch(unicodedata.normalize("NFKC", value).replace("−", "-").strip())
