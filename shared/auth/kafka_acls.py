"""The least that each Kafka user must be allowed. Nobody but the services may touch the internal topics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from agent_reach.shared.contracts.topics import Topic, Topics


@dataclass(frozen=True)
class Acl:
    user: str
    operation: Literal["Read", "Write", "Describe", "Create"]
    resource: Literal["topic", "group"]
    name: str
    prefixed: bool = False


def for_service(topics: Topics, service: str, user: str, *, create_topics: bool) -> list[Acl]:
    t, documents = topics, topics.knowledge
    asked = [t.probes, t.descriptions]
    reads, writes = {
        "registry": ([t.registrations, t.answers], [t.catalog, t.registrations, t.answers, *asked]),
        "router": ([t.tasks, t.queries, t.calls, t.outcomes, documents], [t.calls, t.answers]),
        "gateway": (
            [t.calls, t.replies, t.claims, t.answers, t.dead_letters, t.audit, t.route_failures, *asked, documents],
            [t.tasks, t.calls, t.results, t.queries, t.registrations, t.replies, t.answers, t.rereads, documents],
        ),
        "adapter": ([t.results, t.rereads], [t.answers]),
    }[service]
    # Any service may settle a task, and so writes all that goes with an outcome.
    settling = [t.outcomes, t.route_failures, t.dead_letters, t.audit, t.approvals, t.writes]
    acls = _on(user, "Read", [t.catalog, t.writes, *reads]) + _on(user, "Write", [*writes, *settling])
    families = [t.outcomes.name, *([t.answers.name] if t.answers in writes else [])]
    if service == "router":  # it restores lost tasks from their calls and outcomes
        acls.append(Acl(user, "Read", "topic", f"{t.outcomes.name}.", prefixed=True))
    if service == "registry":  # it reports every group's lag
        acls.append(Acl(user, "Describe", "group", t.prefix, prefixed=True))
    if service == "gateway":
        families.append(f"{t.prefix}agents")
    acls += [Acl(user, "Write", "topic", f"{family}.", prefixed=True) for family in families]
    acls.append(Acl(user, "Describe", "topic", t.prefix, prefixed=True))
    acls.append(Acl(user, "Read", "group", f"{t.prefix}{service}.", prefixed=True))
    return acls + ([Acl(user, "Create", "topic", t.prefix, prefixed=True)] if create_topics else [])


def for_principal(topics: Topics, principal: str, user: str, *, registers: bool, provides: Sequence[str]) -> list[Acl]:
    t = topics
    own = [t.own(t.outcomes, principal), t.own(t.answers, principal)]
    served = [t.agent(name) for name in provides]
    writes = [t.tasks, t.queries, *([t.registrations] if registers else []), *([t.replies, t.claims] if served else [])]
    groups = [Acl(user, "Read", "group", t.group("provider", topic)) for topic in served]
    return _on(user, "Read", [*own, *served]) + _on(user, "Write", writes) + groups


def _on(user: str, operation: Literal["Read", "Write"], topics: Iterable[Topic]) -> list[Acl]:
    return [Acl(user, operation, "topic", topic.name) for topic in topics]
