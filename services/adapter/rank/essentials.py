"""Finds what the next call needs in a JSON result: an error's message, the way to the next page, ids and links."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from agent_reach.adapter.parse.shape import HEADERS, Key, is_flat, is_map, is_short
from agent_reach.shared.caching import word_cache
from agent_reach.shared.text.keywords import split_name


class Need(IntEnum):
    """The most pressing first."""

    ERROR = 0
    CURSOR = 1
    ID = 2
    STATUS = 3  # a message or a code, which may or may not report an error
    HEADER = 4  # the names of a table's columns
    POSITION = 5  # which page this is, and of how many
    LINK = 6


class Essential(NamedTuple):
    need: Need
    path: tuple[Key, ...]
    value: Any


# Each is matched against a whole key, in lower case and without separators.
_ERROR = re.compile(r"(\w*error|err|fault|exception|failure)s?(message|msg|description|details?|reason|text|code|no)?")
_CURSOR = re.compile(
    r"\w*(cursor(mark)?|continuation(token)?|(page|paging|pagination|sync|resumption)token|(next|delta)link)"
    r"|next(page)?(token|key|marker|offset|start|id|ur[il]|href|number|batch|recordsurl|openid)?|continue|scrollid"
    r"|(has|is)(more|next|truncated)\w*|more|(search)?after|marker|bookmark|last(evaluatedkey|id|key)|下一页|游标"
)
_POSITION = re.compile(
    r"total(count|pages?|results|items|records|size|elements|hits|rows)?|count|(current|per|last)?page"
    r"|pages|page(size|no|num|number|index|count)|offset|limit|start(at|index)|maxresults|prev(ious)?|总数|页码"
)
_STATUS = re.compile(r"(ret|return|result|status|sub)?(message|msg|code)|ok|success|status|detail|reason|warnings?")
_ID = re.compile(r"id|uu?id|guid|key|number|slug|sha|arn|etag|编号")
_LINK = re.compile(r"self(link)?|ur[il]|href|link|location|(status|poll|polling|result|download|upload)(ur[il]|link)")
_LINKS = re.compile(r"links")
_WRAPPER = re.compile(r"data|results?|response|body|payload|meta(data)?|responsemetadata|hits|status")
_PAGING = re.compile(r"paging|pagination|page(info)?|cursors")
_NAMED = ((Need.ERROR, _ERROR), (Need.CURSOR, _CURSOR))
_NAMED_AT_TOP = ((Need.ID, _ID), (Need.STATUS, _STATUS), (Need.POSITION, _POSITION), (Need.LINK, _LINK))
_DEEPEST, _WIDEST, _FIRST_ITEMS, _MOST_OF_A_KIND = 6, 300, 3, 8


def essentials(value: Any) -> list[Essential]:
    """Those that lie outside the result's records, most pressing first. A record's own id is kept with the record."""
    found = sorted(_in_object(value, (), at_top=True), key=lambda each: (len(each.path), not _is_message(each)))
    return [each for need in Need for each in islice((e for e in found if e.need is need), _MOST_OF_A_KIND)]


def _in_object(value: Any, path: tuple[Key, ...], *, at_top: bool) -> Iterator[Essential]:
    """`at_top` holds for the result itself and what merely wraps it, but not for an object that it embeds."""
    if type(value) is not dict or len(path) > _DEEPEST:
        return
    for key, inner in value.items():
        name, place = _plain(key[:80]), (*path, key)
        need = _need(name, at_top)
        if need in (Need.ERROR, Need.CURSOR):
            # "No error" need not be said, but "no next page" must be.
            if inner or need is Need.CURSOR:
                yield from _leaves(need, inner, place)
        elif _LINKS.fullmatch(name) and isinstance(inner, dict | list):
            yield from _links(inner, place, at_top=at_top)
        elif type(inner) is dict:
            wraps = at_top and (len(value) == 1 or bool(_WRAPPER.fullmatch(name)))
            if wraps or (len(value) <= _WIDEST and not is_map(value)):  # the members of a map are records
                yield from _in_object(inner, place, at_top=wraps or bool(_PAGING.fullmatch(name)))
        elif key in HEADERS and is_flat(inner) and len(inner) <= _WIDEST:
            yield Essential(Need.HEADER, place, inner)
        elif isinstance(inner, list) or inner in (None, ""):
            continue
        elif need is not None and (need is not Need.LINK or "/" in str(inner)):
            yield Essential(need, place, inner)
        elif at_top and split_name(key[-80:]).lower().endswith(" id"):
            yield Essential(Need.ID, place, inner)


def _links(links: Any, path: tuple[Key, ...], *, at_top: bool) -> Iterator[Essential]:
    """Links by relation: `{"next": ...}` as in HAL and JSON:API, or `[{"rel": "next", ...}]`."""
    for key, link in islice(links.items() if type(links) is dict else enumerate(links), _WIDEST):
        relation = link.get("rel", link.get("relation", key)) if type(link) is dict else key
        need = _need(_plain(str(relation)[:80]), at_top)
        if need is Need.CURSOR or (at_top and (need is not None or len(links) <= _FIRST_ITEMS)):
            yield from _leaves(need if need is Need.CURSOR else Need.LINK, link, (*path, key))


def _leaves(need: Need, value: Any, path: tuple[Key, ...]) -> Iterator[Essential]:
    if not isinstance(value, dict | list) or (type(value) is list and is_short(value)):
        yield Essential(need, path, value)
    elif type(value) in (dict, list) and len(path) <= _DEEPEST:
        members = islice(value.items(), 20) if type(value) is dict else enumerate(value[:_FIRST_ITEMS])
        for key, inner in members:
            yield from _leaves(need, inner, (*path, key))


def _is_message(essential: Essential) -> bool:
    return bool(_STATUS.fullmatch(_plain(str(essential.path[-1])[:80])))


@word_cache(4096)
def _need(name: str, at_top: bool) -> Need | None:
    return next((need for need, names in (*_NAMED, *(_NAMED_AT_TOP if at_top else ())) if names.fullmatch(name)), None)


def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, key)).lower()
