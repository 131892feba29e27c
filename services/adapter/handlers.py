"""A task's way through the adapter, from the gateway's raw result to the task's outcome.

`on_result` gives the steps in order. How a result is cut down is in `fit.py`.
"""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_reach.adapter.fit import Fitted, fit, unread
from agent_reach.adapter.profiles.summaries import long_texts, summaries_of
from agent_reach.adapter.query.dictionary import may_load_for
from agent_reach.adapter.sessions.seen_store import SeenStore
from agent_reach.adapter.whole import INLINE_WHOLE_BYTES, whole_json
from agent_reach.adapter.workers import ON_LOOP_BYTES, OutOfMemory, WorkerDied, Workers
from agent_reach.shared.bus import Record
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages import Call, Result
from agent_reach.shared.contracts.outcome import Code, Outcome
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.settling import Settler, elapsed_ms
from agent_reach.shared.models.llm import Llm
from agent_reach.shared.state.results import ResultStore

SERVICE = "adapter"
#: How long before its deadline a write's large answer stops waiting to be fitted.
LAST_MOMENT_S = 0.5


@dataclass(frozen=True)
class ResultHandler:
    catalog: Catalog
    results: ResultStore
    workers: Workers
    llm: Llm | None
    seen: SeenStore
    ledger: Ledger
    settler: Settler

    async def on_result(self, _record: Record, body: bytes) -> None:
        result = wire.decode(Result, body)
        call = result.call
        await self.catalog.reach(call.catalog_offset)
        began = time.perf_counter()

        # 1. Drop a task that is past its deadline: the sweeper settles it.
        is_small = result.body is not None and len(result.body) <= ON_LOOP_BYTES
        if (deadline := await self._deadline(call, exact=not is_small)) <= time.time():
            return

        # 2. Fit the result to the token budget.
        # To let a write's answer wait past the deadline would report as unknown what is known.
        must_answer = call.access != "read" and result.body is None
        size, fitted, whole = await self._size(result), None, dict[str, Any]()
        try:
            async with asyncio.timeout(None if is_small else deadline - time.time() - must_answer * LAST_MOMENT_S):
                fitted = await self._fit(result, size, deadline)
                whole = await self._whole(result, size) if call.whole else {}
        except TimeoutError:
            if not must_answer:
                return
            fitted = fitted or unread(result, size, "There was no time left to shorten them")
        except OutOfMemory:
            fitted = fitted or unread(result, size, "They hold too many values to be shortened")
        except WorkerDied as error:
            await self.settler.abort(call.task_id, Code.INTERNAL_ERROR, str(error), SERVICE)
            return
        outcome = Outcome(
            task_id=call.task_id,
            capability=call.capability,
            arguments=call.arguments,
            more=result.more if fitted.truncated else None,
            source=result.source,
            response=result.response,
            elapsed_ms=elapsed_ms(call.admitted_at),
            **vars(fitted),
        )

        # 3. Leave out what the session has already been shown.
        outcome = await self.seen.show_once(result, outcome)

        # 4. If anything was cut, store the raw result behind `more`. The gateway has stored a large one already.
        if outcome.truncated and result.body is not None:
            await self.results.put(result.more, result.body, principal=call.principal, content_type=result.content_type)

        # 5. Give a program its result uncut. Where nothing else is behind `more`, it leads to the first file.
        files = result.response.files if result.response else []
        if files or whole:
            outcome = outcome.model_copy(update={"more": outcome.more or (files[0].more if files else None), **whole})

        # 6. Record the outcome in the ledger, and publish it.
        took_ms = round((time.perf_counter() - began) * 1000, 1)
        sizes = {"raw_tokens": outcome.raw_tokens, "tokens": outcome.tokens}
        closing = step(SERVICE, "settled", status=outcome.status, summary=outcome.summary, ms=took_ms, **sizes)
        await self.settler.finish(result.version, outcome, [*result.steps, closing])

    async def _deadline(self, call: Call, *, exact: bool) -> float:
        """An approval or a provider can extend a deadline, so only the ledger knows it exactly."""
        deadline = call.admitted_at + call.timeout_s
        if not exact and deadline > time.time():
            return deadline
        entry = await self.ledger.get(call.task_id)
        return entry.deadline if entry and not entry.settled else 0

    async def _size(self, result: Result) -> int:
        if result.body is not None:
            return len(result.body)
        return (await self.results.describe(result.more, principal=result.call.principal)).size

    async def _whole(self, result: Result, size: int) -> dict[str, Any]:
        """The fields of an outcome that carry the uncut result."""
        principal, raw = result.call.principal, result.body
        async with self.workers.slot(size, urgent=True):  # it has been fitted, and should not queue again
            raw = await self.results.read(result.more, 0, size) if raw is None else raw
            if (encoded := await self.workers.run(partial(whole_json, raw, result.content_type), size)) is None:
                return {}
            if len(encoded) <= INLINE_WHOLE_BYTES:
                return {"result": wire.load_json(encoded), "truncated": False}
            handle = f"{result.more}-whole"
            await self.results.put(handle, encoded, principal=principal, content_type="application/json")
            return {"whole_result": handle}

    async def _fit(self, result: Result, size: int, deadline: float) -> Fitted:
        call, results, raw = result.call, self.results, result.body
        capability = self.catalog.get(call.capability)
        profile = capability.output if capability else OutputProfile()
        run, cost = partial(self.workers.run, may_block=may_load_for(call.text)), size + len(call.text)
        async with self.workers.slot(size, urgent=call.access != "read"):
            raw = await results.read(result.more, 0, size) if raw is None else raw
            summaries = None
            if self.llm and profile.summarise:
                texts = await run(
                    partial(long_texts, raw, result.content_type, profile, call.text, call.arguments), cost
                )
                summaries = await summaries_of(self.llm, texts, call.text, deadline=deadline)
            work = partial(
                fit,
                raw,
                summaries=summaries,
                content_type=result.content_type,
                capability=call.capability,
                request=call.text,
                arguments=call.arguments,
                profile=profile,
                budget_tokens=call.budget_tokens,
                more=result.more,
                wrote=call.access != "read",
                uncut_result=bool(call.whole),
                source=result.source,
                response=result.response,
            )
            return await run(work, cost)
