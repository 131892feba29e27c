"""Applies registrations to the catalog. `registrations` has one partition, so one replica writes at a time."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from agent_reach.registry.changes import check_rights, differs, removed_by, wanted_by
from agent_reach.registry.lessons import relearned
from agent_reach.shared import wire
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Record
from agent_reach.shared.capability import Capability
from agent_reach.shared.cards import embed_capability, is_current, taught
from agent_reach.shared.embedding import Embedder
from agent_reach.shared.endpoints import ProviderEndpoint
from agent_reach.shared.errors import Forbidden, ReachError, Unavailable
from agent_reach.shared.logs import log
from agent_reach.shared.messages import CatalogEntry, Lesson, Receipt, Registration
from agent_reach.shared.runtime import Runtime

PROGRESS_EVERY_S = 0.5


@dataclass
class _Progress:
    done: int = 0
    total: int = 0


class Registrar:
    def __init__(self, runtime: Runtime, embedder: Embedder) -> None:
        self._runtime = runtime
        self._catalog = runtime.catalog
        self._embedder = embedder
        self._writing = asyncio.Lock()

    async def on_registration(self, record: Record, body: bytes) -> None:
        registration = await self._runtime.identity.request(Registration, record, body)
        if registration.expires_at and registration.expires_at < time.time():
            # Its sender was told that it failed, so it must not be applied, unless a crash left it half written.
            await self._catalog.catch_up()
            if self._catalog.last_change != registration.id:
                return
        progress, reporting = _Progress(), Background()
        report = partial(self._report, registration, progress)
        reporting.spawn(repeat("report progress", report))
        answer: Receipt | ReachError
        try:
            answer = await self._apply(registration, progress)
        except Unavailable as error:
            if progress.done == progress.total:
                raise  # we may have begun to write
            answer = error
        except ReachError as error:
            if isinstance(error, Forbidden) and registration.own_topic:  # a door audits the refusals that it passes on
                await self._runtime.auditor.refused(error, "register", registration.caller.name)
            answer = error
        finally:
            await reporting.cancel()
        await self._runtime.post.answer(registration, answer)

    def is_stale(self, entry: CatalogEntry) -> bool:
        return not is_current(entry.vector, self._embedder.model, taught(entry.capability, entry.learned))

    async def _report(self, registration: Registration, progress: _Progress) -> None:
        await asyncio.sleep(PROGRESS_EVERY_S)
        await self._runtime.post.answer(registration, None, progress=(progress.done, progress.total))

    async def _apply(self, registration: Registration, progress: _Progress) -> Receipt:
        access = self._runtime.access
        only_teaches = (registration.learn or registration.forget) and not (
            registration.capabilities or registration.load or registration.remove or registration.origin
        )
        if not only_teaches:  # who may teach depends on the capability
            access.require(registration.caller, "register")
        wanted = await asyncio.to_thread(wanted_by, registration)
        check_rights(registration, wanted, self._catalog.entries, access)
        progress.total = len(wanted.capabilities)
        entries = []
        for capability in wanted.capabilities:
            entries.append(await self._entry(capability, registration.origin, registration))
            progress.done += 1
        topics = self._runtime.topics
        served = [each.name for each in wanted.capabilities if isinstance(each.endpoint, ProviderEndpoint)]
        await self._runtime.bus.ensure([topics.agent(name) for name in served])

        async with self._writing:
            await self._catalog.catch_up()
            current = self._catalog.entries
            check_rights(registration, wanted, current, access)  # again: another may have taken a name meanwhile
            removed = removed_by(registration, wanted, current)
            written = {entry.capability.name: entry for entry in entries}
            if registration.reembed:
                written = {name: entry for name, entry in current.items() if self.is_stale(entry)} | written
            lessons = relearned(registration, current, access)
            written = {name: current[name] for name in lessons if name not in removed} | written
            changed = []
            for name, entry in written.items():
                old = current.get(name)
                # Read here, since feedback may have come in while the registration was being embedded.
                learned = lessons.get(name, old.learned if old else [])
                if entry is old or learned != entry.learned:
                    entry = await self._with_lessons(entry, learned, registration)
                changed += [entry] if differs(entry, old) else []
            records: list[tuple[str, bytes | None]] = [(name, None) for name in removed]
            records += [(entry.capability.name, wire.dump_json(entry)) for entry in changed]
            if records:
                await self._catalog.reach(await self._runtime.bus.append(topics.catalog, records))
                log.info("catalog_changed", changed=len(changed), removed=len(removed))
                names = " ".join(("+" if value else "-") + name for name, value in records[:2000])
                await self._runtime.auditor.record("catalog_changed", registration.caller.name, detail=names)
        return Receipt(
            catalog_offset=self._catalog.offset,
            registered=[capability.name for capability in wanted.capabilities],
            removed=removed,
            skipped=wanted.skipped,
        )

    async def _entry(self, capability: Capability, origin: str, registration: Registration) -> CatalogEntry:
        old = self._catalog.entries.get(capability.name)
        # An operator who corrects a capability does not take it from its owner.
        owner = old.registrant if old and not origin else registration.caller.name
        vector = old.vector if old else b""
        entry = CatalogEntry(capability=capability, origin=origin, registrant=owner, change="", vector=vector)
        return await self._with_lessons(entry, old.learned if old else [], registration)

    async def _with_lessons(self, entry: CatalogEntry, learned: list[Lesson], by: Registration) -> CatalogEntry:
        """The entry as `by` writes it, embedded again only if its card or the model has changed."""
        entry = entry.model_copy(update={"learned": learned, "change": by.id})
        if not self.is_stale(entry):
            return entry
        vector = await embed_capability(self._embedder, taught(entry.capability, learned))
        return entry.model_copy(update={"vector": vector})
