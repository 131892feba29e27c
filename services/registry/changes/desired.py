"""The capabilities that a registration asks for, whatever the catalog holds."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from agent_reach.registry.changes import overrides
from agent_reach.registry.importers.operations import Imported
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability, CatalogFile
from agent_reach.shared.contracts.endpoints.installed import installed
from agent_reach.shared.contracts.errors import InvalidInput, ReachError
from agent_reach.shared.contracts.messages import CatalogEntry, Registration, Skipped
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.telemetry.logs import log


@dataclass(frozen=True)
class DesiredCapabilities:
    capabilities: list[Capability]
    origins: dict[str, str] = field(default_factory=dict)  # by name, of those that a file declares
    skipped: list[Skipped] = field(default_factory=list)
    source: Import | None = None
    whole: bool = True  # False if no operation could be imported, which says nothing of what is gone


def listed_in(registration: Registration) -> DesiredCapabilities:
    """Raises `InvalidInput` unless all of them are sound."""
    in_files = [(origin, each) for origin, file in registration.files.items() for each in file.capabilities]
    listed = [*registration.capabilities, *(each for _, each in in_files)]
    capabilities = wire.validate(CatalogFile, {"capabilities": listed}).capabilities
    return DesiredCapabilities(capabilities, {each["name"]: origin for origin, each in in_files})


def imported_from(source: Import, document: str) -> DesiredCapabilities:
    """Raises `InvalidInput` if the description or an override cannot be used."""
    imported = _run_importer(source, document)
    skipped = [Skipped(operation=each, reason=reason) for each, reason in imported.skipped]
    capabilities = []
    for capability in imported.capabilities:
        stated = overrides.stated_for(capability.name, source)
        if not stated.pop("skip", False):
            capabilities.append(overrides.with_fields(capability, stated))
    unused = overrides.unused(source, [each.name for each in imported.capabilities])
    whole = bool(imported.capabilities or not skipped)
    return DesiredCapabilities(capabilities, {}, skipped + unused, source, whole)


def _run_importer(source: Import, document: str) -> Imported:
    importer, endpoint_type = installed().importer_for(source.type)
    with installed().loading(endpoint_type):
        load: Callable[[Import, str], Imported] = pkgutil.resolve_name(importer.load)
    try:
        return load(source, document)
    except ReachError:
        raise
    except Exception as error:  # it would fail again at each redelivery, and the registrant would never be answered
        log.exception("importer_failed", source=source.namespace)
        culprit = f'The importer "{source.type}" of {installed().packages[endpoint_type]}'
        raise InvalidInput(f"{culprit} raised {type(error).__name__} on this description.", field="document") from error


def source_of(entries: Iterable[CatalogEntry]) -> Import | None:
    """The source that made these entries, with all its overrides but without a document."""
    sources = [each.imported.source for each in entries if each.imported and not each.withdrawn]
    if not sources:
        return None
    stated = {key: override for each in sources for key, override in (each.overrides or {}).items()}
    fields: dict[str, Any] = {**dict(sources[0]), "overrides": stated or None}
    return Import.model_construct(**fields)
