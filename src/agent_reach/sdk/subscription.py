"""A provider's one subscription to all its functions: it keeps their lease, and hears which have calls waiting."""

import asyncio
import time
from collections.abc import Iterable
from typing import cast

from agent_reach.sdk.transport import Notified, Polled, ProviderTransport
from agent_reach.shared.background import first_of, wait_for_event
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.messages.providers import (
    HEARTBEAT_EVERY_S,
    MAX_WAIT_S,
    SUBSCRIBE,
    Heartbeat,
    HeartbeatReply,
    Running,
    Wait,
)

#: How long the next wait is put off for the claims that the last one began. Most have ended by then.
CLAIMS_END_WITHIN_S = 0.05
#: After this long with no call, every other heartbeat is left out.
QUIET_AFTER_S = 5


class Subscription:
    """A function is *busy* from the news of a call until a claim leaves none. It needs no more news meanwhile."""

    def __init__(self, gateway: ProviderTransport, provider: str, names: Iterable[str]) -> None:
        self._gateway = gateway
        self._provider = provider
        self._has_work = {name: asyncio.Event() for name in names}
        self._busy: set[str] = set()
        self._id = ""  # while the gateway knows none; one of release 458eae2 never does
        self._stale = asyncio.Event()  # set when the wait that is under way no longer asks for the right thing
        self._skipped: set[str] = set()
        self._woken: set[str] = set()
        self._claims_ended = asyncio.Event()
        self._heard_at = time.monotonic()

    @property
    def is_quiet(self) -> bool:
        """Whether the gateway would tell us of a call at once, and has had none to tell of lately."""
        return bool(self._id) and time.monotonic() > self._heard_at + QUIET_AFTER_S

    async def heartbeat(self, running: list[Running], *, leaving: bool) -> HeartbeatReply:
        """The functions are listed only until the gateway has given the list an id."""
        reply = None
        if self._id and not leaving:
            beat = Heartbeat(provider=self._provider, capabilities=[], running=running)
            reply = await self._gateway.heartbeat(beat, self._id)
        if reply is None or not reply.subscription:
            beat = Heartbeat(provider=self._provider, capabilities=[*self._has_work], running=running, leaving=leaving)
            reply = await self._gateway.heartbeat(beat, SUBSCRIBE)
        if (latest := reply.subscription or "") != self._id:
            self._id = latest
            self._stale.set()
        self._wake(reply.waiting)
        return reply

    async def work_for(self, name: str) -> None:
        """Return once a call of this function may be waiting."""
        await self._has_work[name].wait()

    def claiming(self, name: str) -> None:
        """News from here on is of calls that the claim may miss."""
        self._has_work[name].clear()

    def claimed(self, name: str, *, more_wait: bool) -> None:
        if more_wait:
            self._has_work[name].set()
        elif not self._has_work[name].is_set():
            self._busy.discard(name)
            if name in self._skipped:
                self._stale.set()
            if self._woken.isdisjoint(self._busy):
                self._claims_ended.set()

    async def listen(self) -> None:
        """One wait for news. Without an id there is only that of the heartbeats."""
        self._stale.clear()
        if not self._id:
            await self._stale.wait()
        elif isinstance(self._gateway, Notified):
            await first_of(self._gateway.notices(self._id, self._wake), self._stale.wait())
        else:
            await first_of(self._poll(cast(Polled, self._gateway)), self._stale.wait())

    async def _poll(self, gateway: Polled) -> None:
        self._skipped = set(self._busy)
        try:
            news = await gateway.wait(Wait(subscription=self._id, skip=[*self._skipped], wait_s=MAX_WAIT_S))
        except NotFound:  # the next heartbeat subscribes again
            await asyncio.sleep(HEARTBEAT_EVERY_S)
            return
        finally:
            self._skipped = set()
        self._woken = set(news.waiting)
        self._claims_ended.clear()
        self._wake(news.waiting)
        if news.waiting:
            await wait_for_event(self._claims_ended, CLAIMS_END_WITHIN_S)

    def _wake(self, names: Iterable[str]) -> None:
        for name in names:
            if has_work := self._has_work.get(name):
                self._heard_at = time.monotonic()
                self._busy.add(name)
                has_work.set()
