"""What the operator changes in imported capabilities: a source's `overrides`, and edits made afterwards."""

import difflib
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages import CatalogEntry, Skipped
from agent_reach.shared.contracts.sources import Override, Source

_TOGETHER = {"access", "constraints"}


def is_pattern(key: str) -> bool:
    return not set("*?[").isdisjoint(key)


def operation_of(name: str, source: Source) -> str:
    return name.removeprefix(f"{source.namespace}.")


def carried_by(name: str, source: Source) -> dict[str, Override]:
    """The overrides that an entry carries, so that the whole source can be put together from its entries."""
    own = operation_of(name, source)
    return {key: each for key, each in (source.overrides or {}).items() if key == own or is_pattern(key) or each.skip}


def stated_for(name: str, source: Source) -> dict[str, Any]:
    """Patterns apply in the order written, and the operation's own name last."""
    own, fields = operation_of(name, source), dict[str, Any]()
    for key, override in sorted((source.overrides or {}).items(), key=lambda item: not is_pattern(item[0])):
        if key == own or (is_pattern(key) and fnmatchcase(own, key)):
            fields |= {"constraints": None, "presumed_write": None} if override.access else {}
            fields |= override.model_dump(mode="json", by_alias=True, exclude_none=True)
    return fields


def unused(source: Source, names: Collection[str]) -> list[Skipped]:
    operations = [operation_of(name, source) for name in names]
    found = []
    for key in source.overrides or {}:
        if not any(fnmatchcase(each, key) for each in operations):
            close = difflib.get_close_matches(operation_of(key, source), operations, n=1)
            reason = "no operation has this name" + (f'; did you mean "{close[0]}"?' if close else "")
            found.append(Skipped(operation=f"overrides.{key}", reason=reason))
    return found


def with_fields(capability: Capability, fields: Mapping[str, Any]) -> Capability:
    if not fields:
        return capability
    whole = {field: value for field, value in {**capability.as_json(), **fields}.items() if value is not None}
    try:
        return wire.validate(Capability, whole)
    except InvalidInput as error:
        raise InvalidInput(f"{capability.name}, with its overrides: {error}", field="overrides") from error


def edits_after(old: CatalogEntry, new: Capability) -> dict[str, Any]:
    """`CatalogEntry.edited`, once `new` has been put over an imported entry. Fields that are set back leave it."""
    imported, now = old.capability.as_json() | old.edited, new.as_json()
    fields = {field for field in imported.keys() | now.keys() if imported.get(field) != now.get(field)}
    return {field: imported.get(field) for field in sorted(fields | _TOGETHER if fields & _TOGETHER else fields)}


def with_edits(fresh: Capability, old: CatalogEntry, stated: Collection[str]) -> tuple[Capability, dict[str, Any]]:
    """A capability that is imported again, and its `edited`. An edit yields only to a newer override of its field."""
    if not old.edited:
        return fresh, {}
    imported, edited = fresh.as_json(), old.capability.as_json()
    newer = {field for field in stated if field in old.edited and imported.get(field) != old.edited[field]}
    kept = sorted(old.edited.keys() - (newer | _TOGETHER if newer & _TOGETHER else newer))
    capability = with_fields(fresh, {field: edited.get(field) for field in kept})
    return capability, {field: imported.get(field) for field in kept}
