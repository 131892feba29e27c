"""The catalog as the similarity tier reads it: a vector, keywords and cues for each capability."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from agent_reach.router.index.cues import CueIndex, Traits
from agent_reach.shared.catalog.search_text import search_terms, vectors_of
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.models.embedding import Vectors
from agent_reach.shared.parsing.parameters import required_of
from agent_reach.shared.text.keywords import BM25


@dataclass(frozen=True, slots=True)
class IndexedCapability:
    capability: Capability
    packed: bytes  # its vector, as the catalog stores it
    terms: tuple[str, ...]
    required: int  # how many arguments a call needs
    traits: Traits

    @classmethod
    def of(cls, capability: Capability, packed: bytes) -> "IndexedCapability":
        terms = tuple(map(sys.intern, search_terms(capability)))
        return cls(capability, packed, terms, len(required_of(capability.parameters)), Traits.of(capability))


class SearchIndex:
    """Immutable: a change builds the next one aside, so that a search sees all of a change or none of it."""

    def __init__(self, entries: Iterable[IndexedCapability] = ()) -> None:
        # In order of name, so that every replica breaks a tie in the same way.
        self.entries = {each.capability.name: each for each in sorted(entries, key=lambda each: each.capability.name)}
        self.capabilities = [each.capability for each in self.entries.values()]
        self.keywords = BM25([each.terms for each in self.entries.values()])
        self.cues = CueIndex([each.traits for each in self.entries.values()])
        self.log_required = np.log([max(each.required, 1) for each in self.entries.values()], dtype=np.float32)
        self._tagged: dict[str, list[int]] = defaultdict(list)
        for row, capability in enumerate(self.capabilities):
            for tag in capability.tags:
                self._tagged[tag].append(row)

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def matrix(self) -> Vectors:
        return vectors_of([each.packed for each in self.entries.values()])

    def rows_of(self, names: Iterable[str]) -> list[int]:
        return [self._row_from(name) for name in names if name in self.entries]

    def in_namespace(self, namespace: str) -> list[Capability]:
        return self.capabilities[self._row_from(namespace) : self._row_from(namespace + "\uffff")]

    def _row_from(self, name: str) -> int:
        return bisect_left(self.capabilities, name, key=lambda each: each.name)

    def tagged(self, tags: Sequence[str]) -> NDArray[np.bool_]:
        """Which capabilities have any of `tags`."""
        mask = np.zeros(len(self), np.bool_)
        for tag in self._tagged.keys() & tags:
            mask[self._tagged[tag]] = True
        return mask
