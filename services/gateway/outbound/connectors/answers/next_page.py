"""Works out whether a page has a next one, and the arguments with which its capability asks for that."""

import re
from typing import Any
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from agent_reach.gateway.outbound.connectors.answers import field_names as names
from agent_reach.gateway.outbound.connectors.answers.paging import PageFacts, as_count
from agent_reach.gateway.outbound.security.secrets import REDACTED
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.base import URL_FIELD
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint
from agent_reach.shared.contracts.outcome import Paging
from agent_reach.shared.parsing.parameters import parameters_of

_LONGEST_POINTER = 8000
_AFTER_ID = ("startingafter", "afterid")
_POSITIONS = (*names.PAGE_NUMBERS, *names.OFFSETS, *names.CURSORS, *_AFTER_ID, "before", "endingbefore")
#: What gives way to a new position. "start", "after" and "before" may as well be dates to filter by.
_MOVING = frozenset(_POSITIONS) - {"start", "after", "before", "current"}


class PagedCall:
    """The call that was answered with a page. `url` is the one that was requested, for an HTTP endpoint."""

    def __init__(self, capability: Capability, arguments: dict[str, Any], url: str = "") -> None:
        self._capability, self._arguments, self._url = capability, arguments, url
        self._schemas = parameters_of(capability.parameters)
        self._known = {names.folded(name): name for name in (*self._schemas, *arguments)}
        if (start := self._known.get("start")) and not self._is_offset(start):
            del self._known["start"]

    @property
    def takes_position(self) -> bool:
        return self._parameter(_POSITIONS) is not None

    @property
    def surely_pages(self) -> bool:
        return self._parameter((*_MOVING, "start")) is not None

    def paging(self, facts: PageFacts) -> Paging | None:
        """None if the answer holds the whole list, or nothing shows that it does not."""
        count = None if facts.records is None else len(facts.records)
        total = facts.number(names.TOTALS + names.LOOSE_TOTALS)
        if total is not None and count is not None and total <= count:
            is_whole = total == count and facts.number((*names.TOTALS, "total")) is not None
            total = total if is_whole else None
        name, pointer = self._pointer(facts)
        is_link = isinstance(pointer, str) and bool(
            name == "link"
            or re.match(r"https?://|[/?][^?]*\?.+=|\?.+=", pointer)
            or (pointer[0] == "/" and not re.search("(?i)cursor|token", name))
        )
        has_next = self._has_next(facts, pointer, count, total)
        if not has_next and (total is None or total == count):
            return None
        if has_next is False:
            return Paging(count=count, total=total, has_next=False)
        try:
            url = urljoin(self._url, pointer) if is_link else None
            changes = self._from_link(url) if url else self._from_position(facts, name, pointer)
        except ValueError:  # the link is no URL
            url, changes = None, None
        cursor = None if is_link or pointer is None else str(pointer)
        arguments = self._changed(changes) if changes else None
        return Paging(
            count=count, total=total, has_next=has_next, next_arguments=arguments, next_url=url, next_cursor=cursor
        )

    def _is_offset(self, start: str) -> bool:
        """A parameter called "start" may as well open a period, as a date or a timestamp."""
        is_number = self._schemas.get(start, {}).get("type") in ("integer", "number")
        is_number = is_number or type(self._arguments.get(start)) is int
        return is_number and not self._parameter(("end", *names.PAGE_NUMBERS))

    def _pointer(self, facts: PageFacts) -> tuple[str, Any]:
        """The link, cursor or number of the next page, and the name of its field."""
        name, pointer = "link", facts.first(("nextlink", "odatanextlink", "nexturl", "nextpageurl"), str)[1]
        if pointer is None:
            name, pointer = facts.first(names.NEXT + names.CURSORS, (str, int))
            is_echo = names.folded(name) not in names.NEXT and pointer in self._arguments.values()
            # A bare "next" or "after" beside a list may be anything, unless it is a link or the capability pages.
            is_vague = name in ("next", "after", "marker") and not self.takes_position and "?" not in str(pointer)
            pointer = None if is_echo or is_vague or pointer in (0, "0", -1) else pointer
        return name, pointer if len(str(pointer)) <= _LONGEST_POINTER else None

    def _has_next(self, facts: PageFacts, pointer: Any, count: int | None, total: int | None) -> bool | None:
        if (stated := facts.first(names.HAS_NEXT, bool)[1]) is not None:
            return bool(stated)
        if (is_last := facts.first(names.IS_LAST, bool)[1]) is not None:
            return not is_last
        if total is not None and total == count:
            return False
        if pointer is not None:
            return True
        if count == 0 or any(name in facts.fields for name in names.NEXT):
            return False
        earlier_pages = self._page(facts) - self._first_page(facts)
        if (pages := facts.number(names.PAGE_COUNTS)) is not None and self._offset(facts) is None:
            return earlier_pages + 1 < pages
        if total is None or count is None:
            return None
        if (offset := self._offset(facts)) is not None:
            return offset + count < total
        size = facts.number(names.PAGE_SIZES) or self._given(names.PAGE_SIZES)
        if (earlier_pages + 1) * count >= total:
            return False
        if size and earlier_pages * size + count == total:
            return False
        is_first = not earlier_pages and self._parameter(names.CURSORS + _AFTER_ID) not in self._arguments
        return True if is_first or (earlier_pages and size == count) else None

    def _from_position(self, facts: PageFacts, name: str, pointer: Any) -> dict[str, Any] | None:
        if pointer is not None:
            own = re.sub(r"^next[_-]?(.)", lambda match: match[1].lower(), name)  # nextPageToken goes in pageToken
            kinds = names.CURSORS if as_count(pointer) is None else (*names.CURSORS, *_POSITIONS)
            parameter = self._parameter((names.folded(own), names.folded(name), *kinds))
            parameter = parameter or (own if own != name and names.folded(own) in _POSITIONS else None)
            return {parameter: self._typed(parameter, pointer)} if parameter else None
        records = facts.records or []
        by_offset, by_page = self._parameter(names.OFFSETS), self._parameter(names.PAGE_NUMBERS)
        if not (by_offset or by_page):  # an answer that states its position names the parameter
            by_offset, by_page = facts.first(("offset", "skip"), int)[0], facts.first(names.PAGE_NUMBERS, int)[0]
        if by_page and by_offset not in self._arguments:
            return {by_page: self._typed(by_page, self._page(facts) + 1)}
        if by_offset and records:
            return {by_offset: self._typed(by_offset, (self._offset(facts) or 0) + len(records))}
        if (after := self._parameter(_AFTER_ID)) and records and isinstance(records[-1], dict) and "id" in records[-1]:
            return {after: records[-1]["id"]}
        return None

    def _from_link(self, url: str) -> dict[str, Any] | None:
        """How the link differs from the request, as arguments. The link itself is never requested."""
        endpoint = self._capability.endpoint
        if not isinstance(endpoint, HttpEndpoint):
            return None
        link, sent = urlsplit(url), urlsplit(self._url)
        template, _, fixed_query = endpoint.url.partition("?")
        changes: dict[str, Any] = {}
        if link.path != sent.path:
            pieces = URL_FIELD.split(urlsplit(template).path)
            if match := re.fullmatch("([^/]+)".join(map(re.escape, pieces[::2])), link.path):
                texts = dict(zip(pieces[1::2], map(unquote, match.groups()), strict=True))
                changes = {name: self._typed(name, text) for name, text in texts.items()}
            elif link.path.rstrip("/").rpartition("/")[2] != sent.path.rstrip("/").rpartition("/")[2]:
                return None  # some APIs link to the same list under another prefix, but this is another resource
        fixed, before = parse_qs(fixed_query), parse_qs(sent.query)
        renamed = {each.name: name for name, each in (endpoint.arguments or {}).items() if each.to == "query"}
        for key, values in parse_qs(link.query).items():
            if values == before.get(key) or REDACTED.decode() in values:  # a credential is added again anyway
                continue
            field = URL_FIELD.fullmatch(fixed[key][0]) if key in fixed else None
            if key in fixed and not field:
                return None
            name = field[1] if field else renamed.get(key, key)
            changes[name] = self._typed(name, values[0]) if len(values) == 1 else values
        repeated = (renamed.get(key, key) for key in parse_qs(link.query))
        return {name: self._arguments[name] for name in repeated if name in self._arguments} | changes

    def _changed(self, changes: dict[str, Any]) -> dict[str, Any] | None:
        """The call's conditions with the new position, if the capability accepts that."""
        fields = self._capability.endpoint.url_fields
        kept = {
            name: each for name, each in self._arguments.items() if names.folded(name) not in _MOVING or name in fields
        }
        # A link may spell out the server's default size, which the capability need not have a parameter for.
        needed = {
            n: each for n, each in changes.items() if n in self._schemas or names.folded(n) not in names.PAGE_SIZES
        }
        options = (kept | changes, kept | needed)
        valid = next((each for each in options if self._capability.validator.is_valid(each)), None)
        return None if valid in (self._arguments, kept) else valid

    def _parameter(self, wanted: tuple[str, ...]) -> str | None:
        return next((self._known[name] for name in wanted if name in self._known), None)

    def _given(self, wanted: tuple[str, ...]) -> int | None:
        return as_count(self._arguments.get(self._parameter(wanted) or ""))

    def _offset(self, facts: PageFacts) -> int | None:
        given = self._given(names.OFFSETS)
        return facts.number(names.OFFSETS) if given is None else given

    def _page(self, facts: PageFacts) -> int:
        stated = (self._given(names.PAGE_NUMBERS), facts.number(names.PAGE_NUMBERS), self._first_page(facts))
        return next(each for each in stated if each is not None)

    def _first_page(self, facts: PageFacts) -> int:
        schema = self._schemas.get(self._parameter(names.PAGE_NUMBERS) or "", {})
        from_zero = (schema.get("default", schema.get("minimum")), self._given(names.PAGE_NUMBERS))
        # Spring Data counts from 0, and calls the page "number".
        is_spring = "totalelements" in facts.fields and "number" in facts.fields
        return 0 if is_spring or 0 in (*from_zero, facts.number(names.PAGE_NUMBERS)) else 1

    def _typed(self, name: str, value: Any) -> Any:
        stated = self._schemas.get(name, {}).get("type") or ()
        if "string" in stated:
            return str(value)
        counts = stated or names.folded(name) in (*names.PAGE_NUMBERS, *names.PAGE_SIZES, *names.OFFSETS)
        if "boolean" in stated and value in ("true", "false"):
            return value == "true"
        return as_count(value) if counts and as_count(value) is not None else value
