"""The English and Chinese names of currencies, languages and countries, from Unicode's CLDR, and of major cities."""

import zoneinfo
from collections.abc import Sequence
from functools import cache

from babel import Locale

# What people say, where CLDR has only the formal name. A plain "dollar" is American unless it is said to be another.
_SPOKEN = {
    "USD": ["dollar", "buck", "$", "美金"],
    "CNY": ["RMB", "renminbi", "yuan"],
    "HKD": ["港币", "HK dollar", "HK$"],
    "JPY": ["yen", "日币"],
    "GBP": ["pound", "sterling", "£"],
    "EUR": ["€"],
    "GB": ["UK", "Britain"],
    "US": ["USA", "America"],
}


@cache
def _locales() -> list[Locale]:
    return [Locale("en"), Locale("zh")]


def are_currencies(values: Sequence[object]) -> bool:
    codes = [each.upper() for each in values if isinstance(each, str) and len(each) == 3]
    return 0 < len(codes) == len(values) and all(each in _locales()[0].currencies for each in codes)


def standard_names(values: Sequence[str], about: str) -> dict[str, list[str]]:
    """The other names of each value, if all are currencies, or languages or countries as `about` says they are."""
    about = about.lower()
    if are_currencies(values):
        spoken = {each: _SPOKEN.get(each.upper(), []) for each in values}
        return {each: [one.currencies.get(each.upper(), each) for one in _locales()] + spoken[each] for each in values}
    for table, signs in (("languages", ("lang", "locale", "语")), ("territories", ("country", "国家"))):
        if any(sign in about for sign in signs):
            tables = [getattr(one, table) for one in _locales()]
            codes = {spelling.lower(): code for code, name in tables[0].items() for spelling in (code, name)}
            found = {each: codes.get(each.lower()) or codes.get(each.lower().partition("-")[0]) for each in values}
            if all(found.values()):
                names = {each: [table.get(code, each) for table in tables] for each, code in found.items()}
                spoken = {each: _SPOKEN.get(code or "", []) for each, code in found.items()}
                return {each: [*some, some[1].replace("语", "文"), *spoken[each]] for each, some in names.items()}
    return {}


def other_names(value: str, about: str) -> list[str]:
    return standard_names([value], about).get(value, [])


@cache
def country_names() -> frozenset[str]:
    """In lower case, with the continents."""
    return frozenset(name.lower() for one in _locales() for name in one.territories.values())


@cache
def place_names() -> frozenset[str]:
    """In lower case: countries, and the cities that time zones are named after."""
    cities = (zone.rpartition("/")[2].replace("_", " ") for zone in zoneinfo.available_timezones() if "/" in zone)
    return country_names().union(map(str.lower, cities))
