"""A registration's way through the registry: check it, plan the change, embed, and write the catalog.

Each registration is applied once and whole, by one replica at a time.
"""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from agent_reach.registry.changes.desired import DesiredCapabilities, check_alone, imported_from, listed_in, source_of
from agent_reach.registry.changes.feedback import relearned
from agent_reach.registry.changes.permissions import check_plan, check_request
from agent_reach.registry.changes.plan import Plan, differs_unseen, entries_of, plan_for
from agent_reach.registry.coordination import Replicas
from agent_reach.registry.sources.descriptions import Descriptions
from agent_reach.shared.auth.access import Access
from agent_reach.shared.auth.attestation import Attestations
from agent_reach.shared.auth.identity import Identity
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.search_text import embed_each, is_current, with_feedback
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.errors import Conflict, Forbidden, ReachError, Unavailable
from agent_reach.shared.contracts.messages import CatalogEntry, Receipt, Registration
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.models.embedding import Embedder
from agent_reach.shared.telemetry.logs import log

PROGRESS_EVERY_S = 0.5


@dataclass
class _Progress:
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class RegistrationHandler:
    identity: Identity
    attestations: Attestations
    access: Access
    catalog: Catalog
    descriptions: Descriptions
    embedder: Embedder
    replicas: Replicas
    bus: Bus
    auditor: Auditor
    publisher: Publisher
    refresh_s: float  # how often a source is fetched again, unless it says

    async def on_registration(self, record: Record, body: bytes) -> None:
        registration = await self.identity.request(Registration, record, body)
        if registration.expires_at and registration.expires_at < time.time():
            # Its sender was told that it failed, so it must not be applied, unless a crash left it half written.
            await self.catalog.catch_up()
            if self.catalog.last_change != registration.id:
                return
        place, progress, reporting = f"{record.offset}:{registration.id}", _Progress(), Background()
        reporting.spawn(repeat("report progress", partial(self._report, registration, progress)))
        answer: Receipt | ReachError
        try:
            if registration.files or registration.origin:
                await self.attestations.require(
                    self.publisher.topics.registrations, body, what="speak for a catalog file"
                )
                place = registration.id  # a client could publish the same bytes again
            answer = await self.replicas.answer_to(place) or await self._apply(registration, place, progress)
        except ReachError as error:
            if isinstance(error, Unavailable) and progress.done == progress.total:
                raise  # we may have begun to write
            if (
                isinstance(error, Forbidden) and registration.own_topic
            ):  # a gateway audits the refusals that it passes on
                await self.auditor.refused(error, "register", registration.caller.name)
            await self.replicas.answered(place, error)
            answer = await self.replicas.answer_to(place) or error  # another replica may have applied it meanwhile
        finally:
            await reporting.cancel()
        await self.publisher.answer(registration, answer)

    def is_stale(self, entry: CatalogEntry) -> bool:
        return not is_current(entry.vector, self.embedder.model, with_feedback(entry.capability, entry.learned))

    async def _report(self, registration: Registration, progress: _Progress) -> None:
        await asyncio.sleep(PROGRESS_EVERY_S)
        await self.publisher.answer(registration, None, progress=(progress.done, progress.total))

    async def _apply(self, registration: Registration, place: str, progress: _Progress) -> Receipt | ReachError:
        check_alone(registration)
        await self._catch_up()
        await self._check(registration)
        wanted = await self._wanted(registration)
        offset, plan = self.catalog.offset, await self._plan(registration, wanted)
        if registration.dry_run:
            return self._receipt(plan)

        # The slow part comes before the lease. Under it, only what has changed meanwhile is embedded again.
        embedded = await self._embedded(plan.entries, progress)
        served = [each.name for each in wanted.capabilities if isinstance(each.endpoint, ProviderEndpoint)]
        await self.bus.ensure([self.publisher.topics.agent(name) for name in served])

        async with self.replicas.writing() as confirm:
            if answer := await self.replicas.answer_to(place):
                return answer
            await self._catch_up()
            await self._check(registration)
            if self.catalog.offset != offset:
                plan = await self._plan(registration, wanted)
            records = await self._records(registration, plan, embedded)
            if (source := wanted.source) and not (registration.origin or registration.refresh):
                # Before the write: a replica that saw the source with no turn set would fetch it again at once.
                every_s = source.refresh_s or self.refresh_s
                await self.replicas.next_turn(source.namespace, every_s)
            await confirm()
            await self._write(registration, records)
            await self.replicas.set_catalog_end(self.catalog.offset)
            await self.replicas.declare(registration.files)
            await self.replicas.answered(place, receipt := self._receipt(plan))
        return receipt

    async def _catch_up(self) -> None:
        # Asking Kafka for the end takes up to a second, since the question waits behind the view's own long poll.
        end = await self.replicas.catalog_end()
        await (self.catalog.catch_up() if end is None else self.catalog.reach(end))

    async def _check(self, registration: Registration) -> None:
        check_request(registration, self.catalog.entries, self.access)
        source, origin = registration.load, registration.origin
        if source and origin and not await self.replicas.is_declared(origin, source.namespace, registration.digest):
            raise Conflict(f"The source {source.namespace} has been changed in {origin}, or removed, meanwhile.")

    async def _wanted(self, registration: Registration) -> DesiredCapabilities:
        if (source := registration.load) is None:
            return await asyncio.to_thread(listed_in, registration)
        document = await self.descriptions.text_of(source, registration)
        if source.overrides is None and not registration.origin:
            before = source_of(entries_of(source.namespace, self.catalog.entries).values())
            source = source.model_copy(update={"overrides": before and before.overrides})
        return await asyncio.to_thread(imported_from, source, document)

    async def _plan(self, registration: Registration, wanted: DesiredCapabilities) -> Plan:
        current = dict(self.catalog.entries)
        plan = await asyncio.to_thread(plan_for, registration, wanted, current)
        check_plan(registration, plan, current, self.access)
        return plan

    async def _records(
        self, registration: Registration, plan: Plan, embedded: dict[str, CatalogEntry]
    ) -> list[tuple[str, bytes | None]]:
        current, written, removed = self.catalog.entries, dict(plan.entries), set(plan.removed)
        if registration.reembed:
            written = {name: entry for name, entry in current.items() if self.is_stale(entry)} | written
        for name, lessons in relearned(registration, current, self.access).items():
            written[name] = written.get(name, current[name]).model_copy(update={"learned": lessons})
        # Removals go first, so that the last record of a write that was cut short names its registration.
        records: list[tuple[str, bytes | None]] = [(name, None) for name in plan.removed]
        stamped = {
            name: entry.model_copy(update={"vector": embedded.get(name, entry).vector, "change": registration.id})
            for name, entry in written.items()
        }
        for name, entry in (await self._embedded(stamped, _Progress())).items():
            if name not in removed and (
                name not in current or name in plan.changed or differs_unseen(entry, current[name])
            ):
                records.append((name, wire.dump_json(entry)))
        return records

    async def _write(self, registration: Registration, records: list[tuple[str, bytes | None]]) -> None:
        if not records:
            return
        await self.replicas.set_catalog_end(None)
        await self.catalog.reach(await self.bus.append(self.publisher.topics.catalog, records))
        removed = sum(value is None for _, value in records)
        log.info("catalog_changed", changed=len(records) - removed, removed=removed)
        names = [("+" if value else "-") + name for name, value in records[:2000]]
        names += [f"{verb}:{name}" for verb in ("disable", "enable") for name in getattr(registration, verb)[:2000]]
        await self.auditor.record("catalog_changed", registration.caller.name, detail=" ".join(names))

    async def _embedded(self, entries: dict[str, CatalogEntry], progress: _Progress) -> dict[str, CatalogEntry]:
        """Each is embedded again only if its search text or the model has changed."""
        embedded = dict(entries)
        stale = [with_feedback(each.capability, each.learned) for each in entries.values() if self.is_stale(each)]
        progress.total, progress.done = len(entries), len(entries) - len(stale)
        async for capability, vector in embed_each(self.embedder, stale):
            embedded[capability.name] = entries[capability.name].model_copy(update={"vector": vector})
            progress.done += 1
        return embedded

    def _receipt(self, plan: Plan) -> Receipt:
        return Receipt(
            catalog_offset=self.catalog.offset,
            registered=plan.registered,
            added=plan.added,
            changed=plan.changed,
            removed=plan.removed,
            skipped=plan.skipped,
        )
