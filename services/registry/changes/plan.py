"""What a registration changes in the catalog."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agent_reach.registry.changes import overrides
from agent_reach.registry.changes.desired import DesiredCapabilities
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.messages import CatalogEntry, Provenance, Registration, Skipped
from agent_reach.shared.contracts.sources import Import, Source

Entries = Mapping[str, CatalogEntry]

_STATE = ("origin", "disabled", "withdrawn")


@dataclass
class Plan:
    entries: dict[str, CatalogEntry] = field(default_factory=dict)  # as they should be, but for their vectors
    registered: list[str] = field(default_factory=list)
    declared: list[str] = field(default_factory=list)  # those of `registered` that do not just repeat the catalog
    removed: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)


def entries_of(namespace: str, current: Entries) -> dict[str, CatalogEntry]:
    return {name: each for name, each in current.items() if _namespace(each) == namespace}


def plan_for(registration: Registration, wanted: DesiredCapabilities, current: Entries) -> Plan:
    """Raises `NotFound` for a name that does not exist, and `InvalidInput` for an edit that no longer fits."""
    plan = Plan(skipped=list(wanted.skipped))
    for capability in wanted.capabilities:
        name, old = capability.name, current.get(capability.name)
        if wanted.source is None:
            entry = _listed(capability, wanted.origins.get(name, ""), old, registration)
        elif old and not old.withdrawn and _namespace(old) != wanted.source.namespace:
            plan.skipped.append(Skipped(operation=name, reason="a capability from elsewhere has this name"))
            continue
        else:
            entry = _imported(capability, wanted.source, old, registration)
        plan.entries[name] = entry
        plan.registered.append(name)
        plan.declared += [] if entry is old else [name]

    for name in (*registration.remove, *registration.disable, *registration.enable):
        if name not in current and (name not in plan.entries or name in registration.remove):
            raise NotFound(f'There is no capability named "{name}".')
    for name, disabled in (
        dict.fromkeys(registration.enable, False) | dict.fromkeys(registration.disable, True)
    ).items():
        plan.entries[name] = (plan.entries.get(name) or current[name]).model_copy(update={"disabled": disabled})
    for name in _dropped(registration, wanted, plan, current):
        plan.entries[name] = (plan.entries.get(name) or current[name]).model_copy(update={"withdrawn": True})
    gone = [name for name, entry in plan.entries.items() if entry.withdrawn and not entry.disabled]
    plan.removed = sorted({*registration.remove, *gone} - set(plan.registered))
    for name in plan.removed:
        plan.entries.pop(name, None)

    for name, entry in plan.entries.items():
        if name not in current:
            plan.added.append(name)
        elif fields := _changed_fields(entry, current[name]):
            plan.changed[name] = fields
    return plan


def differs_unseen(new: CatalogEntry, old: CatalogEntry) -> bool:
    """Whether it differs in what `Plan.changed` does not show."""
    unseen = {"vector", "learned", "edited", "registrant", "imported"}
    return new.model_dump(include=unseen) != old.model_dump(include=unseen)


def _listed(capability: Capability, origin: str, old: CatalogEntry | None, by: Registration) -> CatalogEntry:
    if old and not origin and not old.withdrawn:
        if capability.as_json() == old.capability.as_json():
            return old
        if old.imported and capability.endpoint.type == old.capability.endpoint.type:
            return old.model_copy(update={"capability": capability, "edited": overrides.edits_after(old, capability)})
    return _successor(old, by, capability=capability, origin=origin, imported=None, edited={})


def _imported(capability: Capability, source: Import, old: CatalogEntry | None, by: Registration) -> CatalogEntry:
    name, edited = capability.name, dict[str, object]()
    # A file vouches for what it lists, and not for what was done to the name before.
    if old and _namespace(old) == source.namespace and (old.origin or not by.origin):
        capability, edited = overrides.with_edits(capability, old, overrides.stated_for(name, source))
    kept = Source.model_validate(dict(source) | {"document": None, "overrides": overrides.share_of(name, source)})
    provenance = Provenance(source=kept, fetched=source.document is None, by=by.caller)
    return _successor(old, by, capability=capability, origin=by.origin, imported=provenance, edited=edited)


def _successor(old: CatalogEntry | None, by: Registration, **fields: object) -> CatalogEntry:
    """It inherits the lessons, and stays disabled."""
    # An operator who corrects a capability does not take it from its owner.
    fields["registrant"] = old.registrant if old and not fields["origin"] else by.caller.name
    if old:
        return old.model_copy(update=fields | {"withdrawn": False})
    return CatalogEntry.model_validate(fields | {"change": "", "vector": b""})


def _dropped(registration: Registration, wanted: DesiredCapabilities, plan: Plan, current: Entries) -> list[str]:
    if wanted.source:
        held = list(entries_of(wanted.source.namespace, current)) if wanted.whole else []
    elif registration.files:
        listed = {namespace for file in registration.files.values() for namespace in file.sources}
        held = [
            name
            for name, each in current.items()
            if each.origin in registration.files and _namespace(each) not in listed
        ]
    else:
        return []
    return sorted(set(held) - set(plan.registered))


def _changed_fields(new: CatalogEntry, old: CatalogEntry) -> list[str]:
    fields = [each for each in _STATE if getattr(new, each) != getattr(old, each)]
    if new.capability is old.capability:
        return fields
    after, before = new.capability.as_json(), old.capability.as_json()
    return [each for each in Capability.model_fields if after.get(each) != before.get(each)] + fields


def _namespace(entry: CatalogEntry) -> str | None:
    return entry.imported.source.namespace if entry.imported else None
