"""Answers what arrives on `queries`: a search, a lint of the catalog, or a Kafka caller's read or action."""

import asyncio
import time
from dataclasses import dataclass

from pydantic import BaseModel

from agent_reach.router.admission import SERVICE
from agent_reach.router.engine import Engine
from agent_reach.router.scope import Scope
from agent_reach.router.tiers.choice import SCHEMA_BYTES
from agent_reach.router.tuning.lint import lint
from agent_reach.router.tuning.misses import MissStore
from agent_reach.shared.auth.identity import Identity
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.search_text import may_give_feedback
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput, ReachError, Unavailable
from agent_reach.shared.contracts.messages import Query, ResultPage
from agent_reach.shared.contracts.messages.lint import LintReport
from agent_reach.shared.contracts.outcome import Outcome, Ranking
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Search
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.entry import kafka_watcher
from agent_reach.shared.ledger.jobs.streams import Streams
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.service.task_control import TaskControl
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.text.schema_shortening import schema_within


@dataclass(frozen=True)
class QueryHandler:
    identity: Identity
    scope: Scope
    engine: Engine
    misses: MissStore
    catalog: Catalog
    control: TaskControl
    results: ResultStore
    auditor: Auditor
    publisher: Publisher

    async def on_query(self, record: Record, body: bytes) -> None:
        query = await self.identity.request(Query, record, body)
        if query.expires_at and query.expires_at < time.time():
            return
        answer: BaseModel | ReachError
        try:
            await self.catalog.reach(query.catalog_offset)
            if query.search:
                answer = await self._search(query.search, query.caller)
            elif query.read:
                page = await self.results.page(query.read.more, query.read.offset, principal=query.caller.name)
                answer = ResultPage(**vars(page))
            elif query.upload:
                answer = await self.results.upload(query.upload, principal=query.caller.name)
            elif query.task_id and query.stream_from is not None:
                entry = await self.control.find(query.task_id, query.caller)
                answer = await Streams(self.control.ledger).page(entry, query.stream_from)
            else:
                answer = await (self._lint(query.caller) if query.lint else self._act(query))
        except ReachError as error:
            if isinstance(error, Unavailable) and not query.search:
                raise
            if isinstance(error, Forbidden):
                await self.auditor.refused(error, f"{query.action} {query.task_id}", query.caller.name)
            answer = error
        await self.publisher.answer(query, answer)

    async def _search(self, search: Search, caller: Principal) -> Ranking:
        ranking = await self.engine.search(search, usable=await self.scope.usable_by(caller), principal=caller.name)
        if not search.schemas:
            return ranking
        candidates = [
            each.model_copy(
                update={
                    "parameters": schema_within(capability.parameters, SCHEMA_BYTES),
                    "writes": capability.writes,
                    "idempotent": capability.idempotent,
                }
            )
            for each in ranking.candidates
            if (capability := await self.scope.definition(each.name))
        ]
        return ranking.model_copy(update={"candidates": candidates})

    async def _lint(self, caller: Principal) -> LintReport:
        """Covers what the caller may see. Others' requests are quoted only to an operator."""
        access, searcher, listed = self.scope.access, self.engine.searcher, self.catalog.entries
        entries = [each for each in searcher.index.entries.values() if access.allows(caller, each.capability)]
        feedback = {name: each.learned for name, each in listed.items() if may_give_feedback(access, caller, each)}
        operates = access.may(caller, "operate")
        misses = [each for each in await self.misses.latest() if operates or each.principal == caller.name]
        return await asyncio.to_thread(lint, entries, searcher.scale, feedback, misses)

    async def _act(self, query: Query) -> Outcome:
        if query.task_id is None:
            raise InvalidInput('A query needs "search", "read" or "task_id".')
        watcher = kafka_watcher(query.task_id, query.reply_partition)
        # Until it is routed, a task that has just come in may yet turn out to repeat one that holds its key.
        for pause_s in (0, 0.01, 0.05, 0.2, 0.5):
            await asyncio.sleep(pause_s)
            entry = await self.control.find(query.task_id, query.caller, watcher=watcher)
            if entry.settled or entry.call_json:
                break
        if query.answer:
            return outcome_so_far(await self.control.answer(entry, query.answer, query.caller))
        return outcome_so_far(
            await self.control.act(entry, query.action, query.caller, service=SERVICE, held_task_id=query.held_task_id)
        )
