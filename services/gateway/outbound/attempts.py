"""Running a task's call: one live attempt at a time, and never a second one of a call that is not idempotent."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.attempt import UNCLAIMED_S, Attempt
from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import Step, step
from agent_reach.shared.ledger.entry import PROVIDER, BeginResult
from agent_reach.shared.ledger.notifications import Notifications
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.ledger.starting import Starter
from agent_reach.shared.state.replica import Replica

T = TypeVar("T")

RECHECK_S = 0.25


class Attempts:
    def __init__(
        self,
        starter: Starter,
        settler: Settler,
        replica: Replica,
        notifications: Notifications,
        is_in_group: Callable[[str], Awaitable[bool]],
    ) -> None:
        """`is_in_group` says whether Kafka lists a replica among the gateways."""
        self._is_in_group = is_in_group
        self._starter, self._ledger = starter, starter.ledger
        self._settler = settler
        self._replica = replica
        self._notifications = notifications
        self._numbers = itertools.count()
        self._broken: dict[str, float] = {}  # our attempts that ended without reporting, with their deadlines

    async def run(
        self,
        call: Call,
        work: Callable[[Attempt], Awaitable[T]],
        report: Callable[[Attempt, T], Awaitable[None]],
        *,
        idempotent: bool,
        takes_over: str = "",
        is_quick_read: bool = False,
    ) -> None:
        """Do `work` if the ledger allows it, and pass what it gives to `report`, which must be safe to repeat.

        The work is aborted at the deadline, and when the task is cancelled. If another attempt is under way, this
        waits for it to end or die, so that the call's record stays uncommitted for as long as it may be needed.
        `takes_over` is the holder of a task that waits for its next attempt.

        A quick read only looks that its task is open. It is claimed if it turns out slow, or its work asks for that.
        Running it twice does no harm, and the ledger takes only one outcome.
        """
        holder = f"{self._replica.id}/{next(self._numbers)}"
        started = step(SERVICE, "call_started", capability=call.capability, replica=self._replica.id)
        attempt = Attempt(partial(self._claim, call, holder, idempotent, takes_over), started)
        deadline, timer = call.admitted_at + call.timeout_s, None
        try:
            with self._notifications.listening(call.task_id, attempt.on_outcome):
                if is_quick_read and await retry_while_unavailable(partial(self._ledger.is_unclaimed, call.task_id)):
                    timer = asyncio.get_running_loop().call_later(UNCLAIMED_S, attempt.claim_beside_work)
                else:
                    await attempt.claim()
                    deadline = attempt.begun.deadline if attempt.begun else 0
                # We may have been paused since the ledger said yes.
                if attempt.is_stopped or deadline <= time.time():
                    return
                try:
                    async with asyncio.timeout(deadline - time.time()) as attempt.limit:
                        done = await work(attempt)
                        await attempt.finish_claiming()
                except (TimeoutError, Conflict):
                    if not (attempt.is_stopped or (attempt.limit and attempt.limit.expired())):
                        raise
                    if attempt.is_stopped:
                        await attempt.finish_claiming()  # which may have stopped it by failing
                    await self._settler.abort(call.task_id, Code.DEADLINE, "", SERVICE)
                    return
                finally:
                    attempt.limit = None
                    if timer:
                        timer.cancel()
            # Past the deadline a sweeper has settled the task.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline + 1 - time.time()):
                    await retry_while_unavailable(partial(report, attempt, done))
        except BaseException:
            now = time.time()
            self._broken = {each: until for each, until in self._broken.items() if until > now}
            # With no answer from the ledger, it may have made us the holder all the same.
            self._broken[holder] = attempt.begun.deadline if attempt.begun else now + call.timeout_s
            raise
        finally:
            attempt.close()

    async def _claim(
        self, call: Call, holder: str, idempotent: bool, dead_holder: str, started: Step
    ) -> BeginResult | None:
        async def begin() -> BeginResult:
            return await self._starter.begin(
                call, holder=holder, idempotent=idempotent, dead_holder=dead_holder, steps=[started]
            )

        # Repeated under the same holder, so that an intent whose confirmation was lost is still ours.
        while (begun := await retry_while_unavailable(begin)).verdict == "held":
            await asyncio.sleep(RECHECK_S)
            started = started | {"at": round(time.time(), 4)}
            if await retry_while_unavailable(partial(self._is_lost, begun.holder, idempotent)):
                dead_holder = begun.holder
        if begun.verdict == "spent":
            cause = "An earlier attempt began the call, and did not report the result."
            await self._settler.abort(call.task_id, Code.INTERNAL_ERROR, cause, SERVICE)
        return begun if begun.verdict == "ok" else None

    async def _is_lost(self, holder: str, idempotent: bool) -> bool:
        """An attempt that has reported is not lost: its result may still be on its way to the adapter."""
        if holder.startswith(PROVIDER):  # the gateway's sweep of claims looks after those
            return False
        if holder in self._broken:
            return True
        replica = holder.partition("/")[0]
        if idempotent:
            return not await self._replica.is_working(replica)
        # A replica that is cut off from Redis or from Kafka may hold the only result that this call can ever have.
        return not (await self._replica.is_alive(replica) or await self._is_in_group(replica))
