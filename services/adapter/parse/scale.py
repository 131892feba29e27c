"""Reads the values of a column as numbers or dates. The column as a whole shows which notation they are in."""

import math
import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from agent_reach.adapter.parse.dates import has_year_last, is_day_first, moment_of
from agent_reach.adapter.parse.numerals import Amount, amount_of, decimal_mark_of, is_missing
from agent_reach.shared.text.prompt_block import one_line

_NUMERAL = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d+)?")
_READ_ROWS = 200
_MULTIPLES = frozenset(["k", "m", "mn", "b", "bn", "%", "千", "万", "万元", "亿", "亿元"])


class Scale:
    def __init__(self, values: list[Any], sample: list[Any], *, decimal_mark: str | None, named_date: bool) -> None:
        self._values, self._sample = values, sample
        self._table_mark, self._named_date = decimal_mark, named_date

    @cached_property
    def is_date(self) -> bool:
        return self._mostly(lambda value: not math.isnan(moment_of(value, day_first=self._day_first)))

    @cached_property
    def is_number(self) -> bool:
        if self._sample and set(map(type, self._sample)) <= {int, float}:
            return True
        return self._decimal_mark is not None and len(self._units) == 1 and self._has_numerals

    @property
    def unit(self) -> str:
        return next(iter(self._units), "")

    def number_of(self, value: Any) -> Decimal | None:
        amount = amount_of(value, self._decimal_mark or ".")
        return amount.number if amount and self._unit_of(amount, self.unit) == self.unit else None

    @cached_property
    def measures(self) -> NDArray[np.float64]:
        """Each value as a number or a timestamp, and NaN where it is none."""
        return np.fromiter(map(self._measure, self._values), np.float64, len(self._values))

    @cached_property
    def has_unread_dates(self) -> bool:
        """Whether it has dates that could mean two days, or a spreadsheet's counts of days since 1900 or 1904."""
        if self.is_number:
            return self._named_date and bool(np.all(abs(self.measures - 45_000) < 30_000))
        return not self.is_date and self._mostly(has_year_last)

    @cached_property
    def doubt(self) -> str:
        """Why some or all of its values cannot be compared, to follow its name. Empty if there is no such cause."""
        if self.has_unread_dates:
            cause = "is a number" if self.is_number else "may have the day or the month first"
            return f"was not read as dates: {self._sample[0]} {cause}"
        if self.is_date or self.is_number:
            unread = (self._values[at] for at in np.flatnonzero(np.isnan(self.measures)))
            odd = [value for value in unread if not is_missing(value)]
            return f"has {len(odd)} not read, such as {one_line(str(odd[0]), 30)}" if odd else ""
        if not self._has_numerals:
            return ""
        if self._decimal_mark is None:
            return f"was not read as numbers: the mark in {self._two_readings} may be for decimals or for thousands"
        return f"was not read as numbers: it mixes {' and '.join(unit or 'no unit' for unit in list(self._units)[:2])}"

    def _measure(self, value: Any) -> float:
        if self.is_date:
            return moment_of(value, day_first=self._day_first)
        kind = type(value)
        if kind is float or (kind is str and self._decimal_mark == "." and not self.unit and _NUMERAL.fullmatch(value)):
            return float(value)  # the usual cases, which need no Decimal
        number = value if kind is int and abs(value) < 1e300 else self.number_of(value)
        return math.nan if number is None else float(number)

    def _mostly(self, holds: Callable[[Any], Any]) -> bool:
        """Whether it holds for two thirds of the values. Most columns are ruled out by their first few."""
        first = list(islice((value for value in self._sample if not is_missing(value)), 3))
        if not any(map(holds, first)):
            return False
        present = [value for value in self._sample if not is_missing(value)]
        return 3 * sum(bool(holds(value)) for value in present) >= 2 * len(present)

    @cached_property
    def _has_numerals(self) -> bool:
        return self._mostly(lambda value: amount_of(value, self._decimal_mark or "."))

    @cached_property
    def _day_first(self) -> bool | None:
        return is_day_first(self._values) if any(map(has_year_last, self._sample[:3])) else None

    @cached_property
    def _decimal_mark(self) -> str | None:
        if not any(amount_of(value, ".") or amount_of(value, ",") for value in self._sample[:6]):
            return "."
        mark = decimal_mark_of(self._sample) or decimal_mark_of(self._values[:_READ_ROWS]) or self._table_mark
        return mark or (None if self._two_readings else ".")

    @cached_property
    def _two_readings(self) -> Any:
        return next((value for value in self._values if amount_of(value, ".") != amount_of(value, ",")), None)

    @cached_property
    def _units(self) -> Counter[str]:
        amounts = [amount for value in self._sample if (amount := amount_of(value, self._decimal_mark or "."))]
        first = next((amount.unit for amount in amounts if amount.unit), "")
        return Counter(self._unit_of(amount, first) for amount in amounts) or Counter([""])

    @staticmethod
    def _unit_of(amount: Amount, usual: str) -> str:
        """A bare number has its column's unit, unless that changes its size: 500 beside 2k is not 500k."""
        return amount.unit or ("" if amount.number and usual.casefold() in _MULTIPLES else usual)
