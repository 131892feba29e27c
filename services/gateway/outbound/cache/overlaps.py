"""Whether it is worth looking for an identical read under way, which takes two writes to the store."""

from collections.abc import Hashable

from cachetools import LRUCache

from agent_reach.shared.overload.durations import CAPABILITIES_KEPT

#: After this many reads of a capability in a row that overlapped no identical one, a gateway stops looking.
ALONE_IN_A_ROW = 100


class Overlaps:
    """It looks again once two identical reads overlap here. So a burst costs one more call for each gateway."""

    def __init__(self) -> None:
        self._under_way: set[Hashable] = set()
        self._alone_in_a_row = LRUCache[str, int](CAPABILITIES_KEPT)

    def begin(self, capability: str, read: Hashable) -> bool:
        """Whether this read should look for another to share."""
        alone = 0 if read in self._under_way else self._alone_in_a_row.get(capability, 0) + 1
        self._alone_in_a_row[capability] = alone
        self._under_way.add(read)
        return alone <= ALONE_IN_A_ROW

    def end(self, read: Hashable) -> None:
        self._under_way.discard(read)

    def note_shared(self, capability: str) -> None:
        """One of its reads has led or followed another, perhaps at another gateway."""
        self._alone_in_a_row[capability] = 0
