"""Figures taken in pairs, and their ratios."""

import statistics
from collections import defaultdict
from collections.abc import Iterator


class Table:
    def __init__(self) -> None:
        self._pairs: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        self._notes: dict[str, str] = {}

    def add(self, measure: str, ours: float, beside: str, theirs: float) -> None:
        """One round's pair."""
        self._pairs[measure, beside].append((ours, theirs))

    def note(self, measure: str, said: str) -> None:
        self._notes[measure] = said

    def lines(self) -> Iterator[str]:
        for (measure, beside), pairs in self._pairs.items():
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            ratios = [one / other for one, other in pairs]
            spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
            yield f"| {measure} | {ours:,.1f} | {beside}: {theirs:,.1f} | {statistics.median(ratios):.2f}{spread} |"
        for measure, said in self._notes.items():
            yield f"| {measure} | {said} | | |"
