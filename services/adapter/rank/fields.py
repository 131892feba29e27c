"""Which fields a question is about, going by their names, and which ones identify a record."""

import math
from collections import Counter
from itertools import chain
from typing import TypeVar

from agent_reach.adapter.parse.shape import Column, Table, key_terms
from agent_reach.adapter.query.question import Question, highest
from agent_reach.shared.text.keywords import terms

T = TypeVar("T")
#: How surely each of the request's concepts, by number, names a field.
Naming = dict[int, float]

_IDS = frozenset(terms("id code key sku number uuid guid slug sha symbol 编号 代码"))
_NAMES = frozenset(terms("name title username subject label path filename 名称 标题 姓名"))
_LINKS = frozenset(terms("url uri href link self"))
_INFORMATIVE = frozenset(
    terms(
        "status state result error message description summary body text content total count amount price "
        "date time timestamp created value columns fields headers next cursor"
    )
)
_SHORT_BYTES, _KEY_BYTES = 100, 240


def weigh(columns: list[Column], question: Question) -> None:
    """Set each column's importance: about 0.3 for an ordinary one, and 1 or more for one that the request names."""
    asked: dict[str, list[tuple[int, float]]] = {}
    for number, senses in enumerate(question.concepts):
        for term, weight in senses.items():
            asked.setdefault(term, []).append((number, weight))

    # Each key and each path is judged once, however many columns share it.
    paths = [column.table.path + column.path or ("",) for column in columns]
    keys = Counter(path[-1] for path in paths)
    parents = Counter(path[:-1] for path in paths)
    named = {key: _named(key, asked) for key in {*keys, *chain.from_iterable(parents)}}
    around = {parent: _around(parent, named) for parent in parents}
    spread, inside = _tally(keys, named), _tally(parents, around)
    # A small object that the request names is wanted whole, and all in a large one gain a little.
    gains = {
        parent: (max((w / inside[n] for n, w in outer.items()), default=0.0), 1 + 1.5 * sum(outer.values()))
        for parent, outer in around.items()
    }
    for column, path in zip(columns, paths, strict=True):
        importance, parent = _base_importance(column), path[:-1]
        for number, weight in named[path[-1]].items():
            # In `order.order_url` the word is said twice, and was asked once.
            once = 0.4 if number in around[parent] else 1
            importance += weight * once / (1 + 0.25 * math.log(spread[number])) * (0.9 + min(importance, 0.6))
        added, times = gains[parent]
        column.importance = (importance + added) * times * 0.8 ** ((len(column.path) or 1) - 1)


def _named(key: str, asked: dict[str, list[tuple[int, float]]]) -> Naming:
    """A key with words that nobody asked for is named less surely."""
    words = key_terms(key)
    share = 0.55 + 0.45 * sum(each in asked for each in words) / max(len(words), 1)
    by_initials = asked.get("".join(word[0] for word in words).upper(), []) if len(words) > 1 else []
    return highest(
        [*by_initials, *((number, weight * share) for word in words for number, weight in asked.get(word, ()))]
    )


def _around(parent: tuple[str, ...], named: dict[str, Naming]) -> Naming:
    """The objects that lead to a field name it too, the nearest most."""
    keys = enumerate(reversed(parent))
    return highest((number, weight * 0.6**gap) for gap, key in keys for number, weight in named[key].items())


def _tally(counts: Counter[T], namings: dict[T, Naming]) -> Counter[int]:
    """How many columns each concept names."""
    tally: Counter[int] = Counter()
    for name, count in counts.items():
        for number in namings[name]:
            tally[number] += count
    return tally


def identifiers(table: Table) -> list[Column]:
    """The fields that say which record this is: its ids, or else its link, and a name.

    Failing those, they are the most distinctive short ones.
    """
    usual = [
        column
        for column in table.columns
        if column.path
        and column.sample
        and (table.parent or len(column.path) == 1)
        and 2 * len(column.rows) > len(table.records)
    ]
    short = [column for column in usual if column.mean_bytes <= _SHORT_BYTES]
    keys = [column for column in usual if column.mean_bytes <= _KEY_BYTES]

    def named(kind: frozenset[str], columns: list[Column]) -> list[Column]:
        found = (column for column in columns if not kind.isdisjoint(column.own_terms[-1:]) and column.variety > 0.5)
        return sorted(found, key=lambda each: (len(each.path), len(each.own_terms), -each.variety))

    ids = named(_IDS, keys) or named(_LINKS, keys)[:1]
    # An API may show one id and take another, as with an `id` and a `number`.
    ids = ids[:1] + [each for each in ids[1:3] if len(each.own_terms) == 1 and each.path[:-1] == ids[0].path[:-1]]
    chosen = ids + named(_NAMES, short)[:1]
    if chosen or table.keys is not None:
        return chosen
    return sorted(short, key=lambda each: (type(each.sample[0]) is not str, -each.variety, each.mean_bytes))[:2]


def _base_importance(column: Column) -> float:
    """A column's importance when the request does not name it."""
    if not column.sample:
        return 0.04
    first, words = column.sample[0], column.own_terms
    if type(first) is str and first.startswith(("http://", "https://", "data:")):
        return 0.02 if "{" in first else 0.08
    if (
        type(first) is str
        and len(first) > 19
        and first.isascii()
        and " " not in first[:80]
        and not column.scale.is_date
    ):
        importance = 0.2  # a hash or a token
    else:
        importance = 0.15 if type(first) is bool else 0.3
    if not (_NAMES.isdisjoint(words[-1:]) and _INFORMATIVE.isdisjoint(words)):
        importance *= 2 if len(words) == 1 or column.scale.is_date else 1.3
    elif not _IDS.isdisjoint(words[-1:]):
        importance *= 1.3 if len(words) == 1 else 0.7
    return importance * (0.5 if len(column.sample) > 3 and column.variety * len(column.sample) < 1.5 else 1)
