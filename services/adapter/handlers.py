"""Settles a task with its result, fitted to the budget."""

import asyncio
import contextlib
import dataclasses
import time

from agent_reach.adapter.fit import Fitted, fit
from agent_reach.shared import limits, wire
from agent_reach.shared.bus import Record
from agent_reach.shared.ledger import step
from agent_reach.shared.messages import Result
from agent_reach.shared.outcome import Outcome
from agent_reach.shared.profile import OutputProfile
from agent_reach.shared.runtime import Runtime
from agent_reach.shared.settling import elapsed_ms

SERVICE = "adapter"
#: A larger result is fitted in a thread, so that it does not hold up the small ones.
ON_LOOP_BYTES = 8 * limits.KB


class Adapter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stored_at_once = asyncio.Semaphore(2)  # each may take many times its 16 MB

    async def on_result(self, _record: Record, body: bytes) -> None:
        result = wire.decode(Result, body)
        call = result.call
        await self._runtime.catalog.reach(call.catalog_offset)
        began = time.perf_counter()
        async with self._stored_at_once if result.body is None else contextlib.nullcontext():
            fitted = await self._fit(result)
        if fitted.truncated and result.body is not None:
            await self._runtime.results.put(
                result.more, result.body, principal=call.principal, content_type=result.content_type
            )
        outcome = Outcome(
            task_id=call.task_id,
            capability=call.capability,
            arguments=call.arguments,
            more=result.more if fitted.truncated else None,
            source=result.source,
            elapsed_ms=elapsed_ms(call.admitted_at),
            **{field.name: getattr(fitted, field.name) for field in dataclasses.fields(fitted)},
        )
        took_ms = round((time.perf_counter() - began) * 1000, 1)
        sizes = {"raw_tokens": fitted.raw_tokens, "tokens": fitted.tokens}
        closing = step(SERVICE, "settled", status=outcome.status, summary=outcome.summary, ms=took_ms, **sizes)
        await self._runtime.settler.finish(result.version, outcome, [*result.steps, closing])

    async def _fit(self, result: Result) -> Fitted:
        call, results = result.call, self._runtime.results
        raw = result.body
        if raw is None:
            raw = await results.read(
                result.more, 0, (await results.describe(result.more, principal=call.principal)).size
            )
        capability = self._runtime.catalog.get(call.capability)

        def work() -> Fitted:
            return fit(
                raw,
                content_type=result.content_type,
                capability=call.capability,
                request=call.text,
                arguments=call.arguments,
                profile=capability.output if capability else OutputProfile(),
                budget_tokens=call.budget_tokens,
                more=result.more,
            )

        return work() if len(raw) + len(call.text) <= ON_LOOP_BYTES else await asyncio.to_thread(work)
