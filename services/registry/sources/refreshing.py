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
#: How long a replica's claim on a refresh lasts, if it dies during it.
CLAIM_S = 180


@dataclass
class _Tracked:
    source: Import
    origin: str = ""
    digest: str = ""
    caller: Principal = OPERATOR
    settled: bool = False  # it has been imported, or found unsound, since this replica learned of it
    failures: int = 0
    logged_skips: set[tuple[str, str]] = field(default_factory=set)
    task: asyncio.Task[None] | None = None

    @property
    def key(self) -> str:
        return f"{self.source.namespace} {self.digest}".strip()


class Refresher:
    def __init__(self, catalog: Catalog, settings: SourceSettings, requests: Requests, store: RegistryStore) -> None:
        self._catalog, self._settings = catalog, settings
        self._requests, self._store = requests, store
        self._listed: dict[str, _Tracked] = {}  # in this replica's files
        self._imported: dict[str, _Tracked] = {}  # through the API, as the catalog held them at `_offset`
        self._offset = -1
        self._imports = Background()

    @property
    def origins(self) -> set[str]:
        return {each.origin for each in self._listed.values()}

    def follow(self, sources: Iterable[tuple[str, Import, str]]) -> None:
        """Take each source's origin, definition and digest. Those that are new or changed are imported at once."""
        before, self._listed = self._listed, {}
        for origin, source, digest in sources:
            tracked = before.get(source.namespace)
            if not tracked or (tracked.origin, tracked.digest) != (origin, digest):
                tracked = _Tracked(source, origin, digest)
                self._begin(tracked)
            self._listed[source.namespace] = tracked

    async def wait_for_first_imports(self) -> None:
        """For a description that is at hand, and briefly for a server of which the catalog has nothing yet."""
        known = {each.imported.source.namespace for each in self._catalog.entries.values() if each.imported}
        tasks = [(each.source, each.task) for each in self._listed.values() if each.task]
        if new := [task for source, task in tasks if source.namespace not in known]:
            await asyncio.wait(new, timeout=self._settings.startup_wait_s)
        await asyncio.gather(*(task for source, task in tasks if source.document is not None))

    async def begin_those_due(self) -> None:
        self._read_catalog()
        for tracked in (*self._listed.values(), *self._imported.values()):
            idle = tracked.task is None or tracked.task.done()
            wanted = not tracked.settled or self._every_s(tracked)
            if idle and wanted and await self._store.claim_refresh(tracked.key, CLAIM_S):
                self._begin(tracked)

    async def close(self) -> None:
        await self._imports.cancel()

    def _begin(self, tracked: _Tracked) -> None:
        tracked.task = self._imports.spawn(self._import(tracked))

    def _every_s(self, tracked: _Tracked) -> float:
        if tracked.source.document is not None:
            return 0
        return self._settings.refresh_s if tracked.source.refresh_s is None else tracked.source.refresh_s

    async def _import(self, tracked: _Tracked) -> None:
        change = {"origin": tracked.origin, "digest": tracked.digest} if tracked.origin else {"refresh": True}
        pause_s = self._every_s(tracked)
        try:
            receipt = await self._requests.register(patience_s=60, load=tracked.source, caller=tracked.caller, **change)
        except ReachError as error:
            pause_s = min(FIRST_RETRY_S * 2 ** min(tracked.failures, 16), pause_s or LONGEST_RETRY_S, LONGEST_RETRY_S)
            tracked.failures += 1
            tracked.settled |= tracked.source.document is not None and isinstance(error, InvalidInput)
            log.warning("source_failed", source=tracked.source.namespace, reason=str(error))
        else:
            tracked.settled, tracked.failures = True, 0
            _report(tracked, receipt)
        await self._store.schedule_refresh(tracked.key, pause_s)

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
                tracked = self._imported[namespace] = before.get(namespace) or _Tracked(source, settled=True)
                tracked.source, tracked.caller = source, callers[namespace]


def _report(tracked: _Tracked, receipt: Receipt) -> None:
    namespace, skips = tracked.source.namespace, {(each.operation, each.reason) for each in receipt.skipped}
    if receipt.added or receipt.changed or receipt.removed:
        counts = {"added": len(receipt.added), "changed": len(receipt.changed), "removed": len(receipt.removed)}
        log.info("source_imported", source=namespace, **counts)
    for operation, reason in sorted(skips - tracked.logged_skips):
        log.warning("operation_skipped", source=namespace, operation=operation, reason=reason)
    tracked.logged_skips = skips
