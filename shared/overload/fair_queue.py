"""Tasks that wait to be let in. Principals take turns, and so do each one's capabilities. It does no I/O."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import Generic, NamedTuple, Self, TypeVar

from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.overload.backlog import Backlog

K = TypeVar("K", bound=Hashable)


class Flow(NamedTuple):
    """Whose tasks, and for what."""

    principal: str
    capability: str  # empty for a task in words, or one that names nothing in the catalog

    @classmethod
    def of(cls, principal: str, named: Capability | None) -> Self:
        return cls(principal, named.name if named else "")


class FairQueue(Generic[K]):
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = self._free_bytes = limit_bytes
        self._turns = OrderedDict[str, OrderedDict[str, Backlog[K]]]()
        self._places = dict[K, tuple[Flow, int]]()
        self._flow_bytes = Counter[Flow]()

    def __len__(self) -> int:
        return len(self._places)

    def backlog_of(self, flow: Flow) -> Backlog[K] | None:
        return self._turns[flow.principal][flow.capability] if flow in self._flow_bytes else None

    def has_room(self, flow: Flow, size: int) -> bool:
        """A flow may hold as many bytes as are still free, so heavy flows always leave room for a new one."""
        return self._flow_bytes[flow] + size <= self._free_bytes

    def is_heavy(self, flow: Flow) -> bool:
        """Whether it has at least an equal share of the waiting tasks."""
        backlog = self.backlog_of(flow)
        return backlog is not None and len(backlog.waiting) * len(self._flow_bytes) >= len(self)

    def has_few_bytes(self, flow: Flow) -> bool:
        """Whether it holds under half of an equal share of the limit, whatever the others hold."""
        return self._flow_bytes[flow] < self._limit_bytes / 2 / max(1, len(self._flow_bytes))

    @property
    def is_crowded(self) -> bool:
        return self._free_bytes < self._limit_bytes / 2

    def join(self, key: K, flow: Flow, size: int, timeout_s: float, now: float) -> None:
        backlogs = self._turns.setdefault(flow.principal, OrderedDict())
        backlogs.setdefault(flow.capability, Backlog()).join(key, flow.principal, timeout_s, now)
        self._places[key] = flow, size
        self._flow_bytes[flow] += size
        self._free_bytes -= size

    def serve(self) -> K:
        """Remove and return the one whose turn it is."""
        principal, backlogs = next(iter(self._turns.items()))
        capability, backlog = next(iter(backlogs.items()))
        self._turns.move_to_end(principal)
        backlogs.move_to_end(capability)
        self.leave(key := next(iter(backlog.waiting)), served=True)
        return key

    def leave(self, key: K, *, served: bool = False) -> None:
        if key not in self._places:
            return
        flow, size = self._places.pop(key)
        backlogs = self._turns[flow.principal]
        backlogs[flow.capability].leave(key, served=served)
        self._flow_bytes[flow] -= size
        self._free_bytes += size
        if not backlogs[flow.capability].waiting:
            del backlogs[flow.capability], self._flow_bytes[flow]
        if not backlogs:
            del self._turns[flow.principal]
