"""A queue that can tell how long a newcomer would wait, and whose tasks make it long. It does no I/O."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)

#: A queue that has only just formed shows little of its speed, so a forecast is at most this many times its age.
FORECAST_REACH = 4


class Waiter(NamedTuple):
    principal: str
    timeout_s: float
    since: float
    served_before: int


class Forecast(NamedTuple):
    wait_s: float
    heavy: list[str]  # the principals with at least an equal share of the queue
    others_timeout_s: float | None  # the shortest timeout among the tasks of the rest


class Backlog(Generic[K]):
    def __init__(self) -> None:
        self.waiting = OrderedDict[K, Waiter]()  # oldest first
        self._counts = Counter[str]()  # by principal
        self._served = 0

    def join(self, key: K, principal: str, timeout_s: float, now: float) -> None:
        if key not in self.waiting:
            self.waiting[key] = Waiter(principal, timeout_s, now, self._served)
            self._counts[principal] += 1

    def leave(self, key: K, *, served: bool) -> None:
        if waiter := self.waiting.pop(key, None):
            self._served += served
            self._counts[waiter.principal] -= 1

    def serve_before(self, moment: float) -> None:
        while self.waiting and self.waiting[key := next(iter(self.waiting))].since < moment:
            self.leave(key, served=True)

    def expected_wait_s(self, now: float) -> float:
        """Its length over its speed, which is measured since the oldest waiter joined."""
        if (oldest := next(iter(self.waiting.values()), None)) is None:
            return 0
        served = self._served - oldest.served_before
        return (now - oldest.since) * min(len(self.waiting) / (served + 1), FORECAST_REACH)

    def forecast(self, now: float) -> Forecast:
        counts = self._counts = +self._counts
        heavy = {name for name, count in counts.items() if count * len(counts) >= len(self.waiting)}
        waiters = self.waiting.values() if len(heavy) < len(counts) else ()
        timeouts = (each.timeout_s for each in waiters if each.principal not in heavy)
        return Forecast(self.expected_wait_s(now), sorted(heavy), min(timeouts, default=None))
