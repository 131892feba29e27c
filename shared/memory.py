"""Budgets of bytes, which work that holds large bodies waits on.

Whoever starts a piece of work gives it a `Hold`. Whoever is about to read a body for it calls `reserve`.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from typing import NamedTuple, Self

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import TooLarge

#: Work that holds no more than this is not counted, and never waits.
FREE_BYTES = limits.INLINE_BYTES

_current: ContextVar["Hold | None"] = ContextVar("memory_hold", default=None)


class NoRoom(TooLarge):
    """Other work kept the budget full for as long as this could wait."""


class _Waiter(NamedTuple):
    hold: "Hold"
    size: int
    granted: asyncio.Future[None]


class ByteBudget:
    """Its holds have `limit` bytes between them, and those of one owner `share` bytes.

    One hold at a time may go over both. So bodies of unknown length, each partly read, cannot wait on each other for
    ever. Work that waits for other work must not share a budget with it.
    """

    def __init__(self, limit: int, *, share: int) -> None:
        self._limit, self._share = limit, share
        self.used = 0
        self._used_by: Counter[Hashable] = Counter()
        self._over: Hold | None = None
        self._waiting: list[_Waiter] = []

    def hold(self, owner: Hashable, *, urgent: bool = False, until: float | None = None) -> "Hold":
        """An `urgent` hold goes first. One that still waits at the time `until` raises `NoRoom`."""
        return Hold(self, owner, urgent, until)

    async def grow(self, hold: "Hold", size: int) -> None:
        if self._grant(hold, size):
            return
        self._waiting.append(waiter := _Waiter(hold, size, asyncio.get_running_loop().create_future()))
        try:
            async with asyncio.timeout(hold.until and hold.until - time.time()):
                await waiter.granted
        except TimeoutError:
            raise NoRoom("Other large bodies took all the memory that is set aside for them.") from None

    def release(self, hold: "Hold") -> None:
        self._resize(hold, 0)
        if self._over is hold or (self._over and self._fits(self._over, 0)):
            self._over = None
        for waiter in sorted(self._waiting, key=self._turn):
            if not waiter.granted.done() and self._grant(waiter.hold, waiter.size):
                waiter.granted.set_result(None)
        self._waiting = [waiter for waiter in self._waiting if not waiter.granted.done()]

    def _turn(self, waiter: _Waiter) -> tuple[bool, int, int]:
        """Urgent work, then owners who hold little, then bodies of a smaller order of size, then the earliest."""
        return not waiter.hold.urgent, self._used_by[waiter.hold.owner], waiter.size.bit_length()

    def _grant(self, hold: "Hold", size: int) -> bool:
        if hold.closed or size <= hold.size:
            return True
        if not self._fits(hold, size - hold.size):
            if self._over not in (None, hold):
                return False
            self._over = hold
        self._resize(hold, size)
        return True

    def _fits(self, hold: "Hold", more: int) -> bool:
        return self.used + more <= self._limit and self._used_by[hold.owner] + more <= self._share

    def _resize(self, hold: "Hold", size: int) -> None:
        self.used += size - hold.size
        self._used_by[hold.owner] += size - hold.size
        hold.size = size
        if not self._used_by[hold.owner]:
            del self._used_by[hold.owner]


class Hold:
    """One piece of work's part of a budget. Inside its `with` block, it is the hold that `reserve` grows."""

    def __init__(self, budget: ByteBudget, owner: Hashable, urgent: bool, until: float | None) -> None:
        self._budget = budget
        self.owner, self.urgent, self.until = owner, urgent, until
        self.size = 0
        self.closed = False

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        _current.reset(self._token)

    async def reserve(self, size: int) -> None:
        """Wait until it may hold `size` bytes in all."""
        if size > FREE_BYTES:
            await self._budget.grow(self, size)

    def release(self) -> None:
        if self.size:
            self._budget.release(self)

    def close(self) -> None:
        self.closed = True
        self.release()


async def reserve(size: int) -> None:
    """Wait until the work that we are part of may hold a body of `size` bytes. Raises `NoRoom`."""
    if size > FREE_BYTES and (hold := _current.get()):
        await hold.reserve(size)


def release() -> None:
    """The work that we are part of has dropped its body, and may now wait for something that others hold."""
    if hold := _current.get():
        hold.release()


@contextlib.contextmanager
def uncounted() -> Iterator[None]:
    """For work that is bounded in another way. Inside this block, `reserve` never waits."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)
