"""What a registration asks for, and what that changes in the catalog."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent_reach.shared import wire
from agent_reach.shared.access import Access
from agent_reach.shared.capability import Capability, CatalogFile
from agent_reach.shared.errors import Forbidden, NotFound
from agent_reach.shared.messages import CatalogEntry, Registration, Skipped


@dataclass(frozen=True)
class Wanted:
    capabilities: list[Capability]
    skipped: list[Skipped]


def wanted_by(registration: Registration) -> Wanted:
    """Raises `InvalidInput` unless the whole registration is sound."""
    if registration.load is None:
        return Wanted(wire.validate(CatalogFile, {"capabilities": registration.capabilities}).capabilities, [])

    from agent_reach.registry.openapi import import_openapi

    load = registration.load
    imported = import_openapi(load.document, namespace=load.namespace, base_url=load.base_url)
    return Wanted(imported.capabilities, [Skipped(operation=each, reason=reason) for each, reason in imported.skipped])


def removed_by(registration: Registration, wanted: Wanted, current: Mapping[str, CatalogEntry]) -> list[str]:
    for name in registration.remove:
        if name not in current:
            raise NotFound(f'There is no capability named "{name}".')
    kept = {capability.name for capability in wanted.capabilities}
    dropped = [name for name, entry in current.items() if entry.origin == registration.origin and name not in kept]
    return [*registration.remove, *(dropped if registration.origin else [])]


def check_rights(
    registration: Registration, wanted: Wanted, current: Mapping[str, CatalogEntry], access: Access
) -> None:
    """Raises `Forbidden` unless the caller is an operator, or registers within its grants and touches only its own."""
    caller = registration.caller
    if access.may(caller, "operate"):
        return
    if registration.origin or registration.reembed:
        access.require(caller, "operate")
    for capability in wanted.capabilities:
        if not access.allows(caller, capability):
            raise Forbidden(f"{capability.name} is outside the grants of {caller.name}.")
    for name in (*registration.remove, *(capability.name for capability in wanted.capabilities)):
        if name in current and current[name].registrant != caller.name:
            raise Forbidden(f"{name} was registered by another principal, and only its owner may change it.")


def differs(new: CatalogEntry, old: CatalogEntry | None) -> bool:
    if old is None:
        return True
    stored = (old.origin, old.vector, old.learned, old.capability.as_json())
    return (new.origin, new.vector, new.learned, new.capability.as_json()) != stored
