"""Which capabilities a caller's task or search may reach. Every tier asks this, and so does the hand-off."""

import time
from dataclasses import dataclass

from agent_reach.router.index.definitions import DefinitionLoader
from agent_reach.router.index.ranking import Usable
from agent_reach.shared.auth.access import Access
from agent_reach.shared.catalog.availability import Availability, has_fallback_or_stale
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code, Refusal
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task


@dataclass(frozen=True)
class Scope:
    catalog: Catalog
    definitions: DefinitionLoader
    access: Access
    availability: Availability
    defaults: Rules

    async def usable_by(self, caller: Principal, named: Capability | None = None) -> Usable:
        """An unhealthy capability stays usable when it is `named` and the gateway could answer in its place."""
        access, availability, excused = self.access, self.availability, None
        if named and self.catalog.entries[named.name].versions:
            await availability.leases.refresh_unless_since(time.monotonic())  # a version may have just left
        if named and not availability.available(named):
            await availability.refresh()  # its provider may have come back a moment ago
            if availability.absence(named) == "unhealthy" and has_fallback_or_stale(named, self.defaults):
                excused = named.name
        return lambda each: (each.name == excused or availability.available(each)) and access.allows(caller, each)

    async def definition(self, name: str | None) -> Capability | None:
        """The whole capability, of which the router's catalog may hold only an outline."""
        capability = self.catalog.get(name or "")
        return await self.load(capability) if capability else None

    async def load(self, capability: Capability, instead: Capability | None = None) -> Capability:
        """The whole definition of the newest version that is served, unless `instead` is another of that name."""
        if instead and instead.name == capability.name:
            capability = instead
        elif (entry := self.catalog.entries.get(capability.name)) and entry.versions:
            capability = self.availability.current(entry).capability
        return await self.definitions.load(capability)

    def refusal_of(self, task: Task, caller: Principal, named: Capability | None) -> Refusal | None:
        """What the caller may not ask for. A gateway has checked the user of a child, which has a `via`."""
        if named and not self.access.allows(caller, named):
            return Refusal.of(Code.FORBIDDEN, f"{caller.name} may not call {named.name}.", capability=named.name)
        if task.user and not (caller.via or self.access.may(caller, "act_for_users")):
            return Refusal.of(Code.FORBIDDEN, f'{caller.name} has no role that may "act_for_users".')
        return None
