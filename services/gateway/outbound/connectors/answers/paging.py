"""What an answer's headers and body say about its place in a longer list."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

from agent_reach.gateway.outbound.connectors.answers import field_names as names

_DEPTH = 3
_MOST_FIELDS = 30
_HOLDERS = frozenset(
    {"meta", "metadata", "responsemetadata", "pagination", "paging", "pager", "page", "pageinfo", "links", "cursors"}
)
_POSITION = (*names.PAGE_NUMBERS, *names.PAGE_SIZES, *names.OFFSETS, *names.PAGE_COUNTS, *names.HAS_NEXT, *names.NEXT)
_KNOWN = frozenset((*_POSITION, *names.TOTALS, *names.LOOSE_TOTALS, *names.CURSORS, *names.ENVELOPE, *_HOLDERS))
_ASIDES = frozenset((*_HOLDERS, *names.ERROR_MESSAGES, "warnings"))
_LISTINGS = ("results", "hits", "records", "list", "matches")
_LINK = re.compile(r'<([^<>]*+)>((?:[^,"<]|"[^"]*+")*+)')
_REL = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]+))', re.IGNORECASE)
_HEADER_PREFIX = re.compile("^x?(wp|pagination|paging|ms)?")


@dataclass(frozen=True, slots=True)
class PageFacts:
    records: list[Any] | None  # None if the body is not JSON
    fields: dict[str, tuple[str, Any]]  # by folded name: the name as written, and the value

    def first(self, wanted: tuple[str, ...], kind: type | tuple[type, ...]) -> tuple[str, Any]:
        found = (self.fields[name] for name in wanted if name in self.fields)
        kinds = kind if isinstance(kind, tuple) else (kind,)
        return next(((name, value) for name, value in found if type(value) in kinds and value != ""), ("", None))

    def number(self, wanted: tuple[str, ...]) -> int | None:
        found = (as_count(self.fields[name][1]) for name in wanted if name in self.fields)
        return next((each for each in found if each is not None), None)


def as_count(value: Any) -> int | None:
    if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value):
        return int(value)
    return value if type(value) is int and value >= 0 else None


def page_facts(value: Any, headers: Mapping[str, str], *, takes_position: bool) -> PageFacts | None:
    """`value` is the parsed body, or None. `takes_position` is whether the capability has a paging parameter."""
    stated = _in_headers(headers)
    if not isinstance(value, dict):
        return PageFacts(value if isinstance(value, list) else None, stated) if stated else None
    records, around = max(_lists(value, ()), key=_likelihood, default=(None, ()))
    if records is None:
        return None
    fields: dict[str, tuple[str, Any]] = {}
    for holder in around:
        fields |= _in_object(holder)
    if any(map(names.is_record, around)):  # only what leaves no doubt makes a list inside a record a page
        fields = {name: each for name, each in fields.items() if name not in (*names.LOOSE_TOTALS, "next")}
        if not fields.keys() & {*names.TOTALS, *names.HAS_NEXT, *names.NEXT}:
            return None
    beside = {names.folded(name) for name, each in around[-1].items() if each is not records}
    is_listing = not beside - _KNOWN - _ASIDES or any(around[-1].get(name) is records for name in _LISTINGS)
    is_paged = takes_position or bool(stated) or any(name in fields for name in _POSITION if name not in names.VAGUE)
    if not (is_paged or is_listing or _is_named_as_list(records, around[-1])):
        # A list of plain values among other facts is a property, such as a book's authors.
        doubtful = names.VAGUE if any(isinstance(each, dict) for each in records) else (*names.VAGUE, *names.TOTALS)
        fields = {name: each for name, each in fields.items() if name not in doubtful}
    for name in names.LOOSE_TOTALS:
        total = as_count(fields.get(name, ("", None))[1])
        if total is not None and not is_paged and (not is_listing or _adds_up_to(records, total)):
            del fields[name]
    return PageFacts(records, fields | stated)


def _in_headers(headers: Mapping[str, str]) -> dict[str, tuple[str, Any]]:
    found: dict[str, tuple[str, Any]] = {}
    for header, text in headers.items():
        name = _HEADER_PREFIX.sub("", names.folded(header))
        if name in names.HAS_NEXT:
            found[name] = "", text.lower() == "true"
        elif name in (*_POSITION, *names.TOTALS, *names.CURSORS, "total"):
            found["totalcount" if name == "total" else name] = name, text
    if span := re.fullmatch(r"(?!bytes)(?:\w+[ =])?(\d+)-\d+/(\d+|\*)", headers.get("content-range", "")):
        found |= {"offset": ("", span[1]), "totalcount": ("", span[2])}
    links = {
        relation.lower(): url
        for url, parameters in _LINK.findall(headers.get("link", ""))
        for quoted, bare in _REL.findall(parameters)[:1]
        for relation in (quoted or bare).split()
    }
    if links.keys() & {"next", "prev", "previous", "first", "last"}:
        found |= {"nextlink": ("", links.get("next")), "hasmore": ("", "next" in links)}
    return found


def _lists(holder: dict[str, Any], above: tuple[Any, ...]) -> Iterator[tuple[list[Any], tuple[dict[str, Any], ...]]]:
    """Each list that could be the page, with the objects around it from the outermost."""
    if len(holder) > _MOST_FIELDS:
        return
    for name, each in holder.items():
        if names.folded(name) in _ASIDES:
            continue
        if isinstance(each, list):
            yield each, (*above, holder)
        elif isinstance(each, dict) and len(above) < _DEPTH:
            yield from _lists(each, (*above, holder))


def _likelihood(found: tuple[list[Any], tuple[dict[str, Any], ...]]) -> tuple[int, int]:
    """Of being the page, rather than its columns or facets, which may be the longer list."""
    records, around = found
    has_records = any(isinstance(each, dict | list) for each in records[:1])
    return _is_named_as_list(records, around[-1]) + has_records, len(records)


def _is_named_as_list(records: list[Any], holder: dict[str, Any]) -> bool:
    return any(each is records and names.folded(name) in names.LISTS for name, each in holder.items())


def _in_object(holder: dict[str, Any]) -> dict[str, tuple[str, Any]]:
    found: dict[str, tuple[str, Any]] = {}
    for name, each in holder.items():
        key = names.folded(name)
        if key in names.HAS_NEXT and each in (0, 1, "true", "false"):
            found[key] = name, each in (1, "true")
        elif not isinstance(each, dict):
            found[key] = name, each
        elif key in _HOLDERS:
            found |= _in_object(each)
        elif key in ("next", "nextpage"):  # HAL's link, or an object that holds the cursor
            found[key] = (
                name,
                next((each[part] for part in ("href", "url", "uri", "link", "after") if part in each), ""),
            )
        elif key == "total":
            found[key] = name, each.get("value") if each.get("relation", "eq") == "eq" else None
    return found


def _adds_up_to(records: list[Any], total: int) -> bool:
    """Whether `total` is the sum of a column, or of a price times a quantity, as in a shopping cart."""
    if not records:
        return False
    records = [each if isinstance(each, dict) else {"": each} for each in records]
    columns = [[each.get(name) for each in records] for name in list(records[0])[:_MOST_FIELDS]]
    numeric = [each for each in columns if all(type(cell) in (int, float) and abs(cell) < 1e18 for cell in each)]
    pairs = combinations_with_replacement([[1] * len(records), *numeric[:6]], 2)
    sums = (sum(a * b for a, b in zip(one, other, strict=True)) for one, other in pairs)
    return len(records) != total < 1e18 and any(abs(each - total) < 0.005 for each in sums)
