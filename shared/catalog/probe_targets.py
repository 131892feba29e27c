"""What is probed. Capabilities on one server, with the same credentials and probe settings, are one target."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from agent_reach.shared.contracts.endpoints.base import WebEndpoint
from agent_reach.shared.contracts.messages import CatalogEntry, Message
from agent_reach.shared.contracts.policy import Policy, Rules


class Probe(Message):
    """On `probes`, keyed by target."""

    target: str
    at: float


def is_asked_for(entry: CatalogEntry, rules: Rules) -> bool:
    """Whether it is probed even if nobody has called its server."""
    has_path = bool(rules.health_path) and entry.capability.endpoint.plugin.uses_health_path
    return rules.probe == "always" or (rules.probe == "called" and has_path)


def target_of(entry: CatalogEntry) -> str | None:
    """None if it has no server to probe, or is disabled."""
    endpoint, policy = entry.capability.endpoint, entry.capability.policy or Policy()
    if entry.disabled or not endpoint.plugin.server_fields:
        return None
    facts: list[Any] = [endpoint.type, entry.registrant, policy.probe, policy.probe_every_s, policy.health_path]
    facts += endpoint.server_identity(entry.origin)
    if isinstance(endpoint, WebEndpoint):
        facts += [[each.model_dump(exclude={"scopes"}) for each in option] for option in endpoint.alternatives]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


class Targets:
    """The catalog by target. `follow` is a follower of the catalog."""

    def __init__(self) -> None:
        self.members: dict[str, dict[str, CatalogEntry]] = {}
        self._by_name: dict[str, str] = {}

    async def follow(self, changes: Mapping[str, CatalogEntry | None]) -> None:
        for name, entry in changes.items():
            if old := self._by_name.pop(name, None):
                del self.members[old][name]
                if not self.members[old]:
                    del self.members[old]
            if entry and (target := target_of(entry)):
                self._by_name[name] = target
                self.members.setdefault(target, {})[name] = entry

    def representative(self, target: str) -> CatalogEntry | None:
        """The capability on whose behalf the target is probed."""
        return next(iter(self.members.get(target, {}).values()), None)
