"""Which capabilities a caller's task or search may reach. Every tier asks this, and so does the hand-off."""

from dataclasses import dataclass

from agent_reach.router.index.definitions import DefinitionLoader
from agent_reach.router.index.ranking import Usable
from agent_reach.shared.auth.access import Access
from agent_reach.shared.catalog.availability import Availability, has_fallback_or_stale
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.contracts.principal import Principal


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
        if named and not availability.available(named):
            await availability.refresh()  # its provider may have come back a moment ago
            if availability.absence(named) == "unhealthy" and has_fallback_or_stale(named, self.defaults):
                excused = named.name
        return lambda each: (each.name == excused or availability.available(each)) and access.allows(caller, each)

    async def definition(self, name: str | None) -> Capability | None:
        """The whole capability, of which the router's catalog may hold only an outline."""
        capability = self.catalog.get(name or "")
        return await self.definitions.load(capability) if capability else None
