"""Turns tasks into calls or refusals, and answers queries."""

import asyncio
import time
from collections.abc import Callable, Mapping

from agent_reach.router.admission import SERVICE, admit, read_task
from agent_reach.router.engine import Engine
from agent_reach.shared import control
from agent_reach.shared.bus import Record
from agent_reach.shared.capability import Capability
from agent_reach.shared.errors import Forbidden, InvalidInput, ReachError, Unavailable
from agent_reach.shared.ledger import step
from agent_reach.shared.ledger.entry import Entry, kafka_watcher
from agent_reach.shared.messages import Call, CatalogEntry, Query
from agent_reach.shared.outcome import Code, Outcome, Ranking, Refusal
from agent_reach.shared.principal import Principal
from agent_reach.shared.runtime import Runtime, origin_of
from agent_reach.shared.settling import outcome_so_far
from agent_reach.shared.task import Task


class Router:
    def __init__(self, runtime: Runtime, engine: Engine) -> None:
        self._runtime = runtime
        self._engine = engine

    async def on_catalog(self, changes: Mapping[str, CatalogEntry | None]) -> None:
        upserts = [(entry.capability, entry.vector) for entry in changes.values() if entry]
        await self._engine.update(upserts, [name for name, entry in changes.items() if entry is None])
        # A provider takes its lease before it registers, so it is routable as soon as it is in the catalog.
        await self._runtime.presence.refresh()

    async def on_task(self, record: Record, body: bytes) -> None:
        task, caller = read_task(self._runtime, record, body)
        await self._runtime.catalog.reach(task.catalog_offset)
        entry = await admit(self._runtime, record, task, caller)
        if entry is None or entry.deadline <= time.time():
            return  # a sweeper speaks for expired work
        if not entry.call_json:
            entry = await self._route(record, task, entry)
        # Sent on redelivery too: the previous owner may have died just after recording its decision.
        if entry and entry.state == "open" and entry.call_json and not entry.called:
            wait_s = entry.deadline - time.time()
            await self._runtime.post.send(self._runtime.topics.calls, entry.task_id, entry.call_json, wait_s=wait_s)

    async def on_query(self, record: Record, body: bytes) -> None:
        query = await self._runtime.identity.request(Query, record, body)
        if query.expires_at and query.expires_at < time.time():
            return
        answer: Ranking | Outcome | ReachError
        try:
            answer = await self._answer(query)
        except ReachError as error:
            if isinstance(error, Unavailable) and not query.search:
                raise
            if isinstance(error, Forbidden):
                await self._runtime.auditor.refused(error, f"{query.action} {query.task_id}", query.caller.name)
            answer = error
        await self._runtime.post.answer(query, answer)

    async def _route(self, record: Record, task: Task, entry: Entry) -> Entry | None:
        runtime = self._runtime
        caller, named = entry.caller, runtime.catalog.get(task.capability or "")
        if named and not runtime.access.allows(caller, named):
            refusal = Refusal.of(Code.FORBIDDEN, f"{caller.name} may not call {named.name}.", capability=named.name)
            await runtime.settler.refuse(entry, refusal, SERVICE)
            return None
        if named and not runtime.presence.available(named):
            await runtime.presence.refresh()  # its provider may have come back a moment ago
        decision = await self._engine.decide(task, usable=self._usable_by(caller))
        steps = [step(SERVICE, "decided", **decision.trace)]
        if isinstance(decision.verdict, Refusal):
            origin = origin_of(record)
            await runtime.settler.refuse(entry, decision.verdict, SERVICE, task=task, origin=origin, steps=steps)
            return None
        call = Call(
            task_id=entry.task_id,
            principal=entry.principal,
            caller=caller,
            access=decision.verdict.capability.access,
            capability=decision.verdict.capability.name,
            arguments=decision.verdict.arguments,
            text=task.text or "",
            session=task.session,
            idempotency_key=task.idempotency_key,
            budget_tokens=entry.budget_tokens,
            admitted_at=entry.admitted_at,
            timeout_s=runtime.catalog.timeout_for(task, decision.verdict.capability),
            catalog_offset=runtime.catalog.offset,
        )
        return await runtime.ledger.route(call, steps)

    def _usable_by(self, caller: Principal) -> Callable[[Capability], bool]:
        access, presence = self._runtime.access, self._runtime.presence
        return lambda capability: presence.available(capability) and access.allows(caller, capability)

    async def _answer(self, query: Query) -> Ranking | Outcome:
        runtime = self._runtime
        if query.search:
            await runtime.catalog.reach(query.catalog_offset)
            return await self._engine.search(query.search, usable=self._usable_by(query.caller))
        if query.task_id is None:
            raise InvalidInput('A query needs "search" or "task_id".')
        watcher = kafka_watcher(query.task_id, query.reply_partition)
        # Until it is routed, a task that has just come in may yet turn out to repeat one that holds its key.
        for pause_s in (0, 0.01, 0.05, 0.2, 0.5):
            await asyncio.sleep(pause_s)
            entry = await control.find(runtime, query.task_id, query.caller, watcher=watcher)
            if entry.settled or entry.call_json:
                break
        return outcome_so_far(await control.act(runtime, entry, query.action, query.caller, service=SERVICE))
