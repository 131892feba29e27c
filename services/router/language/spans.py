"""A mention: a place in a request, and the value that stands there."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from agent_reach.shared.text.keywords import CJK

#: Of a script that separates its words. Folding the case of so large a class would take most of a second at each start.
LETTER = rf"(?-i:[^\W{CJK}])"


class Mention(NamedTuple):
    """Words that can be read in two ways, such as 03/04/2030, give two mentions at the same place."""

    start: int
    end: int
    value: Any
    unit: str = ""  # of a number

    def overlaps(self, other: "Mention") -> bool:
        return self.start < other.end and other.start < self.end


def positions(mentions: Iterable[Mention]) -> set[int]:
    return {position for each in mentions for position in range(each.start, each.end)}


def apart_from(taken: Iterable[Mention], mentions: Iterable[Mention]) -> list[Mention]:
    if not (mentions := list(mentions)):
        return []
    covered = positions(taken)
    return [each for each in mentions if covered.isdisjoint(range(each.start, each.end))]


def outermost(mentions: Iterable[Mention]) -> list[Mention]:
    """Without those that lie within a longer one, as `York` does in `New York`."""
    kept: list[Mention] = []
    for each in sorted(mentions, key=lambda each: (each.start, -each.end)):
        if not kept or each.end > kept[-1].end or each[:2] == kept[-1][:2]:
            kept.append(each)
    return kept
