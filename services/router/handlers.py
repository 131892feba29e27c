"""Turns tasks into calls or refusals, and answers queries."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from agent_reach.router.admission import SERVICE, admit, read_task
from agent_reach.router.arguments.masking import masked, without
from agent_reach.router.decision import Decision, Route
from agent_reach.router.engine import Engine
from agent_reach.router.sessions.loop_guard import LoopGuard, hand_off
from agent_reach.router.sessions.store import SessionStore, SessionTurn
from agent_reach.router.tiers.similarity import Usable
from agent_reach.router.tuning.lint import Findings, lint
from agent_reach.router.tuning.misses import Misses, miss_in
from agent_reach.shared.bus import Record
from agent_reach.shared.catalog.availability import has_fallback_or_stale
from agent_reach.shared.catalog.search_text import may_give_feedback
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput, ReachError, Unavailable
from agent_reach.shared.contracts.messages import Call, CatalogEntry, Query
from agent_reach.shared.contracts.outcome import Code, Outcome, Ranking, Refusal
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import Step, step
from agent_reach.shared.ledger.entry import Entry, kafka_watcher
from agent_reach.shared.ledger.session_usage import note_step
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.service import task_control
from agent_reach.shared.service.runtime import Runtime, origin_of
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.text.function_calling import SCHEMA_BYTES, schema_within


class Router:
    def __init__(self, runtime: Runtime, engine: Engine) -> None:
        self._runtime = runtime
        self._engine = engine
        self._sessions = SessionStore(runtime.store, idle_s=runtime.settings.routing.session_idle_s)
        self._loops = LoopGuard(runtime.store, runtime.ledger, runtime.settings.routing)
        self._misses = Misses(runtime.store, retention_s=runtime.settings.retention_s)

    async def on_catalog(self, changes: Mapping[str, CatalogEntry | None]) -> None:
        upserts = [(entry.capability, entry.vector) for entry in changes.values() if entry]
        lessons = {name: entry.learned for name, entry in changes.items() if entry and entry.learned}
        await self._engine.update(upserts, [name for name, entry in changes.items() if entry is None], lessons)
        # A provider takes its lease before it registers, so it is routable as soon as it is in the catalog.
        await self._runtime.availability.refresh()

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
            await self._runtime.publisher.send(
                self._runtime.topics.calls, entry.task_id, entry.call_json, wait_s=wait_s
            )

    async def on_query(self, record: Record, body: bytes) -> None:
        query = await self._runtime.identity.request(Query, record, body)
        if query.expires_at and query.expires_at < time.time():
            return
        answer: Ranking | Findings | Outcome | ReachError
        try:
            answer = await self._answer(query)
        except ReachError as error:
            if isinstance(error, Unavailable) and not query.search:
                raise
            if isinstance(error, Forbidden):
                await self._runtime.auditor.refused(error, f"{query.action} {query.task_id}", query.caller.name)
            answer = error
        await self._runtime.publisher.answer(query, answer)

    async def _route(self, record: Record, task: Task, entry: Entry) -> Entry | None:
        runtime = self._runtime
        caller, named = entry.caller, runtime.catalog.get(task.capability or "")
        if named and not runtime.access.allows(caller, named):
            refusal = Refusal.of(Code.FORBIDDEN, f"{caller.name} may not call {named.name}.", capability=named.name)
            await runtime.settler.refuse(entry, refusal, SERVICE)
            return None
        if named and not runtime.availability.available(named):
            await runtime.availability.refresh()  # its provider may have come back a moment ago
        usable = self._usable_by(caller, named)
        decision = await self._decide(task, entry, usable)
        verdict, steps = decision.verdict, [await self._step_for(decision)]
        if task.session and isinstance(verdict, Route):
            verdict = await self._guarded(entry, task.session, verdict, decision.text, usable, steps)
        if isinstance(verdict, Refusal):
            if named and verdict.error.code == Code.UNAVAILABLE:
                verdict = verdict.model_copy(update={"error": runtime.availability.explain(named)})
            if miss := miss_in(decision, caller.name):
                await self._misses.add(miss)
            await note_step(runtime, entry.task_id, principal=entry.principal, session=task.session)
            await runtime.settler.refuse(entry, verdict, SERVICE, task=task, origin=origin_of(record), steps=steps)
            return None
        call = Call(
            task_id=entry.task_id,
            principal=entry.principal,
            caller=caller,
            access=verdict.capability.access,
            capability=verdict.capability.name,
            arguments=verdict.arguments,
            text=decision.text,
            session=task.session,
            idempotency_key=task.idempotency_key,
            budget_tokens=entry.budget_tokens,
            admitted_at=entry.admitted_at,
            timeout_s=runtime.catalog.timeout_for(task, verdict.capability),
            catalog_offset=runtime.catalog.shown,
        )
        return await runtime.ledger.route(call, steps)

    async def _step_for(self, decision: Decision) -> Step:
        verdict, said = decision.verdict, decision.trace
        metrics.DECISIONS.labels(said["tier"]).inc()
        chosen = verdict.capability if isinstance(verdict, Route) else await self._definition(verdict.capability)
        if chosen:
            arguments, hidden = masked(verdict.arguments or {}, chosen.parameters)
            said = {name: without(value, hidden) if name == "query" else value for name, value in said.items()}
            said |= {"capability": chosen.name, "arguments": arguments}
        return step(SERVICE, "decided", **said)

    async def _decide(self, task: Task, entry: Entry, usable: Usable) -> Decision:
        """The session learns of the decision before the caller does, so that a follow-up finds it on any replica."""
        decide = partial(self._engine.decide, task, usable=usable, principal=entry.principal, deadline=entry.deadline)
        if not task.session:
            return await decide()
        while True:
            session = await self._sessions.before(entry.task_id, entry.caller, task.session)
            decision = await decide(session=session)
            turn = SessionTurn.of(entry.task_id, task, decision, session.waiting if decision.resumes else None)
            if await self._sessions.add(turn, entry.caller, task.session, resumes=decision.resumes):
                return decision

    async def _guarded(
        self, entry: Entry, session: str, route: Route, text: str, usable: Usable, steps: list[Step]
    ) -> Route | Refusal:
        loop = await self._loops.check(entry, session, route, text)
        if loop is None:
            return route
        helper = await self._definition(self._runtime.settings.routing.loop_handoff)
        if helper and helper.name != route.capability.name and usable(helper):
            handed = await asyncio.to_thread(hand_off, helper, loop, session, text)
            if handed and await self._loops.may_hand_off(entry, session, route, text):
                steps.append(step(SERVICE, "handed_off", loop=route.capability.name, to=helper.name))
                return handed
        return loop

    async def _lint(self, caller: Principal) -> Findings:
        """Of what the caller may see. Others' requests are quoted only to an operator."""
        access, finder = self._runtime.access, self._engine.finder
        entries = [each for each in finder.index.entries.values() if access.allows(caller, each.capability)]
        catalog = self._runtime.catalog.entries
        lessons = {name: each.learned for name, each in catalog.items() if may_give_feedback(access, caller, each)}
        operates = access.may(caller, "operate")
        misses = [each for each in await self._misses.latest() if operates or each.principal == caller.name]
        return await asyncio.to_thread(lint, entries, finder.scale, lessons, misses)

    def _usable_by(self, caller: Principal, named: Capability | None = None) -> Usable:
        """The one place that says what a caller's task may reach: every tier and the hand-off ask this."""
        access, availability = self._runtime.access, self._runtime.availability
        ailing = named and availability.absence(named) == "unhealthy"
        excused = (
            named.name if named and ailing and has_fallback_or_stale(named, self._runtime.settings.gateway) else None
        )
        return lambda each: (each.name == excused or availability.available(each)) and access.allows(caller, each)

    async def _definition(self, name: str | None) -> Capability | None:
        capability = self._runtime.catalog.get(name or "")
        return await self._engine.whole(capability) if capability else None

    async def _with_schemas(self, ranking: Ranking) -> Ranking:
        candidates = [
            each.model_copy(update={"parameters": schema_within(capability.parameters, SCHEMA_BYTES)})
            for each in ranking.candidates
            if (capability := await self._definition(each.name))
        ]
        return ranking.model_copy(update={"candidates": candidates})

    async def _answer(self, query: Query) -> Ranking | Findings | Outcome:
        runtime = self._runtime
        if query.search:
            await runtime.catalog.reach(query.catalog_offset)
            usable = self._usable_by(query.caller)
            ranking = await self._engine.search(query.search, usable=usable, principal=query.caller.name)
            return await self._with_schemas(ranking) if query.search.schemas else ranking
        if query.lint:
            await runtime.catalog.reach(query.catalog_offset)
            return await self._lint(query.caller)
        if query.task_id is None:
            raise InvalidInput('A query needs "search" or "task_id".')
        watcher = kafka_watcher(query.task_id, query.reply_partition)
        # Until it is routed, a task that has just come in may yet turn out to repeat one that holds its key.
        for pause_s in (0, 0.01, 0.05, 0.2, 0.5):
            await asyncio.sleep(pause_s)
            entry = await task_control.find(runtime, query.task_id, query.caller, watcher=watcher)
            if entry.settled or entry.call_json:
                break
        return outcome_so_far(await task_control.act(runtime, entry, query.action, query.caller, service=SERVICE))
