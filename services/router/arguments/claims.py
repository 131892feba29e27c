"""Claims: a place in a request, the arguments that it would give, and the evidence. Settling the ones that conflict."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from agent_reach.router.language.spans import Mention


class Claim(NamedTuple):
    place: Mention
    arguments: dict[str, Any]  # several, when "last month" gives a start and an end
    weight: float


def settled(claims: Iterable[Claim], lists: Collection[str]) -> list[Claim]:
    """The strongest claims first. A place gives one thing and a slot takes one, unless it is among `lists`.

    Where equal claims conflict none is taken, and neither is a weaker one on the same place or slot.
    """
    accepted: list[Claim] = []
    values: dict[str, Any] = {}
    closed: set[int | str] = set()  # positions, and slots

    def is_open(claim: Claim) -> bool:
        agrees = all(name in lists or values.get(name, value) == value for name, value in claim.arguments.items())
        return agrees and closed.isdisjoint([*_span(claim), *claim.arguments])

    for _, equals in itertools.groupby(sorted(claims, key=_strength), key=_strength):
        rivals = list({(each.place[:2], repr(each.arguments)): each for each in equals if is_open(each)}.values())
        crowding = Counter(position for each in rivals for position in _span(each))
        proposed = defaultdict(set)
        for name, value in (pair for each in rivals for pair in each.arguments.items()):
            proposed[name].add(repr(value))
        for claim in rivals:
            contested = [name for name in claim.arguments if name not in lists and len(proposed[name]) > 1]
            if contested or any(crowding[position] > 1 for position in _span(claim)):
                closed.update(claim.arguments)
            else:
                accepted.append(claim)
                values |= claim.arguments
            closed.update(_span(claim))
    return sorted(accepted, key=lambda each: each.place.start)


def _strength(claim: Claim) -> float:
    return -round(claim.weight, 3)


def _span(claim: Claim) -> range:
    return range(claim.place.start, claim.place.end)
