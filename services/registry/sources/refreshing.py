"""Imports the sources that files list, and fetches every source again when it is due, one replica at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from agent_reach.registry.changes.desired import source_of
from agent_reach.registry.store import RegistryStore
from agent_reach.shared.background import Background
from agent_reach.shared.bus.requests import Requests
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.errors import InvalidInput, ReachError
from agent_reach.shared.contracts.messages import CatalogEntry, Receipt
from agent_reach.shared.contracts.principal import OPERATOR, Principal
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.settings import SourceSettings
from agent_reach.shared.telemetry.logs import log

FIRST_RETRY_S, LONGEST_RETRY_S = 1, 300
#: A turn lasts this long if its replica dies during it.
TURN_S = 180


@dataclass
class _Kept:
    source: Import
    origin: str = ""
    digest: str = ""
    caller: Principal = OPERATOR
    settled: bool = False  # it has been imported, or found unsound, since this replica learned of it
    failures: int = 0
    notes: set[tuple[str, str]] = field(default_factory=set)  # what was skipped, and has been logged
    task: asyncio.Task[None] | None = None

    @property
    def turn(self) -> str:
        return f"{self.source.namespace} {self.digest}".strip()


class Refresher:
    def __init__(self, catalog: Catalog, settings: SourceSettings, requests: Requests, store: RegistryStore) -> None:
        self._catalog, self._settings = catalog, settings
        self._requests, self._store = requests, store
        self._listed: dict[str, _Kept] = {}  # in this replica's files
        self._imported: dict[str, _Kept] = {}  # through the API, as the catalog held them at `_offset`
        self._offset = -1
        self._imports = Background()

    @property
    def origins(self) -> set[str]:
        return {each.origin for each in self._listed.values()}

    def follow(self, sources: Iterable[tuple[str, Import, str]]) -> None:
        """Take each source's origin, definition and digest. Those that are new or changed are imported at once."""
        before, self._listed = self._listed, {}
        for origin, source, digest in sources:
            kept = before.get(source.namespace)
            if not kept or (kept.origin, kept.digest) != (origin, digest):
                kept = _Kept(source, origin, digest)
                self._begin(kept)
            self._listed[source.namespace] = kept

    async def wait_for_first_imports(self) -> None:
        """For a description that is at hand, and briefly for a server of which the catalog has nothing yet."""
        known = {each.imported.source.namespace for each in self._catalog.entries.values() if each.imported}
        tasks = [(each.source, each.task) for each in self._listed.values() if each.task]
        if new := [task for source, task in tasks if source.namespace not in known]:
            await asyncio.wait(new, timeout=self._settings.startup_wait_s)
        await asyncio.gather(*(task for source, task in tasks if source.document is not None))

    async def begin_those_due(self) -> None:
        self._read_catalog()
        for kept in (*self._listed.values(), *self._imported.values()):
            wanted = not kept.settled or self._every_s(kept)
            if wanted and (kept.task is None or kept.task.done()) and await self._store.claim_refresh(kept.turn, TURN_S):
                self._begin(kept)

    async def close(self) -> None:
        await self._imports.cancel()

    def _begin(self, kept: _Kept) -> None:
        kept.task = self._imports.spawn(self._import(kept))

    def _every_s(self, kept: _Kept) -> float:
        if kept.source.document is not None:
            return 0
        return self._settings.refresh_s if kept.source.refresh_s is None else kept.source.refresh_s

    async def _import(self, kept: _Kept) -> None:
        change = {"origin": kept.origin, "digest": kept.digest} if kept.origin else {"refresh": True}
        pause_s = self._every_s(kept)
        try:
            receipt = await self._requests.register(patience_s=60, load=kept.source, caller=kept.caller, **change)
        except ReachError as error:
            pause_s = min(FIRST_RETRY_S * 2 ** min(kept.failures, 16), pause_s or LONGEST_RETRY_S, LONGEST_RETRY_S)
            kept.failures += 1
            kept.settled |= kept.source.document is not None and isinstance(error, InvalidInput)
            log.warning("source_failed", source=kept.source.namespace, reason=str(error))
        else:
            kept.settled, kept.failures = True, 0
            _report(kept, receipt)
        await self._store.schedule_refresh(kept.turn, pause_s)

    def _read_catalog(self) -> None:
        if self._offset == self._catalog.offset:
            return
        grouped: defaultdict[str, list[CatalogEntry]] = defaultdict(list)
        callers = {}
        for entry in self._catalog.entries.values():
            if entry.imported and entry.imported.fetched and not (entry.origin or entry.withdrawn):
                grouped[entry.imported.source.namespace].append(entry)
                callers[entry.imported.source.namespace] = entry.imported.by
        before, self._imported, self._offset = self._imported, {}, self._catalog.offset
        for namespace, entries in grouped.items():
            if source := source_of(entries):
                kept = self._imported[namespace] = before.get(namespace) or _Kept(source, settled=True)
                kept.source, kept.caller = source, callers[namespace]


def _report(kept: _Kept, receipt: Receipt) -> None:
    namespace, notes = kept.source.namespace, {(each.operation, each.reason) for each in receipt.skipped}
    if receipt.added or receipt.changed or receipt.removed:
        counts = {"added": len(receipt.added), "changed": len(receipt.changed), "removed": len(receipt.removed)}
        log.info("source_imported", source=namespace, **counts)
    for operation, reason in sorted(notes - kept.notes):
        log.warning("operation_skipped", source=namespace, operation=operation, reason=reason)
    kept.notes = notes
