"""Which capabilities may be called in place of one that fails."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from agent_reach.gateway.outbound.security.permissions import violated_constraint
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.messages import CatalogEntry

LONGEST_CHAIN = 8


def chain(
    first: Capability, entries: Mapping[str, CatalogEntry], allowed: Callable[[Capability], bool]
) -> Iterator[CatalogEntry]:
    """Its fallbacks, each followed by its own, and none twice. One that is not allowed leads nowhere."""
    seen, ahead = {first.name}, first.fallback[::-1]
    while ahead and len(seen) <= LONGEST_CHAIN:
        name = ahead.pop()
        if name not in seen and (entry := entries.get(name)) and allowed(entry.capability):
            seen.add(name)
            ahead += entry.capability.fallback[::-1]
            yield entry


def objection(first: Capability, other: Capability, arguments: dict[str, Any]) -> str | None:
    """Why `other` cannot run in a task that was checked, approved and claimed for `first`."""
    if other.access == "full":
        return "it needs an approval of its own"
    if first.idempotent and not other.idempotent:
        return "it is not idempotent"
    if first.access == "read" and other.access != "read":
        return "it writes, and the task only reads"
    if isinstance(other.endpoint, ProviderEndpoint):
        return "a provider cannot take over a call"
    if not other.validator.is_valid(arguments):
        return "the arguments do not fit its parameters"
    if violated_constraint(other, arguments):
        return "the arguments are outside its constraints"
    return None
