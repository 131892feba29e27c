"""The AsyncAPI description of the topics."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel

from agent_reach.shared.catalog.probe_targets import Probe
from agent_reach.shared.contracts import messages
from agent_reach.shared.contracts.evolution import OPEN_SETS, published_schemas
from agent_reach.shared.contracts.messages.providers import ProviderRequest
from agent_reach.shared.contracts.messages.rereads import Reread
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.knowledge.records import DocumentRecord
from agent_reach.shared.settings import read_settings

#: The topics that callers and providers use, with what the mesh does on each. The rest are between our services.
PUBLIC: dict[str, tuple[type[BaseModel], str]] = {
    "tasks": (Task, "receive"),
    "outcomes": (Outcome, "send"),
    "queries": (messages.Query, "receive"),
    "registrations": (messages.Registration, "receive"),
    "answers": (messages.Answer, "send"),
    "agents.{capability}": (messages.Call, "send"),
    "claims": (ProviderRequest, "receive"),
    "replies": (messages.Reply, "receive"),
    "route-failures": (messages.RouteFailed, "send"),
    "dead-letters": (messages.DeadLetter, "send"),
    "approvals": (messages.AuditEvent, "send"),
    "audit": (messages.AuditEvent, "send"),
}
INTERNAL: dict[str, type[BaseModel]] = {
    "calls": messages.Call,
    "results": messages.Result,
    "writes": messages.LoggedWrite,
    "rereads": Reread,
    "probes": Probe,
    "descriptions": messages.Describe,
    "catalog": messages.CatalogEntry,
}


def describe() -> dict[str, Any]:
    topics = Topics(read_settings().prefix)
    carried = {name: model for name, (model, _) in PUBLIC.items()} | INTERNAL | {"knowledge": DocumentRecord}
    received = [model for model, action in PUBLIC.values() if action == "receive"]
    sent = [model for model in carried.values() if model not in received]
    references, schemas = published_schemas(received=received, sent=sent)
    known = {topic.name: topic for topic in (*topics.fixed, topics.knowledge)}
    channels, operations = {}, {}
    for name, model in carried.items():
        topic, key = known.get(topics.prefix + name) or Topic(topics.prefix + name), name.partition(".")[0]
        kept = {"cleanup.policy": ["compact"]} if topic.compacted else {"retention.ms": topic.retention_ms}
        channels[key] = {
            "address": topic.name,
            "messages": {model.__name__: {"payload": references[model]}},
            "bindings": {"kafka": {"topicConfiguration": kept, **({"partitions": 1} if topic.ordered else {})}},
            **({"parameters": {"capability": {"description": "From the capability's name."}}} if "{" in name else {}),
        }
        if name in PUBLIC:
            operations[key] = {"action": PUBLIC[name][1], "channel": {"$ref": f"#/channels/{key}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Agent-Reach", "version": version("agent-reach-mesh"), "description": OPEN_SETS},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas},
    }
