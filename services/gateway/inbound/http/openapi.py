"""The OpenAPI description of the HTTP API.

Routes read their own bodies, to hold them to a limit, so FastAPI cannot see the models. They are named here.
"""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from agent_reach.gateway.inbound.http.routes import feedback, functions
from agent_reach.shared.contracts.capability import Capability, CatalogFile
from agent_reach.shared.contracts.evolution import OPEN_SETS, published_schemas
from agent_reach.shared.contracts.messages import Problem, Reply, knowledge, providers
from agent_reach.shared.contracts.outcome import Outcome, Ranking
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.ledger.session_usage import SessionUsage

TAKES: dict[str, type[BaseModel]] = {
    "post /v1/tasks": Task,
    "post /v1/search": Search,
    "put /v1/capabilities": CatalogFile,
    "post /v1/imports": Import,
    "put /v1/knowledge/{collection}": knowledge.Documents,
    "post /v1/knowledge/{collection}/removals": knowledge.Removal,
    "post /v1/feedback": feedback.Feedback,
    "post /v1/tools": functions.FunctionSearch,
    "post /v1/tools/call": functions.Execution,
    "post /v1/providers/claim": providers.Claim,
    "post /v1/providers/heartbeat": providers.Heartbeat,
    "post /v1/providers/complete": Reply,
    "post /v1/providers/delegate": providers.Delegation,
}
GIVES: dict[str, type[BaseModel]] = {
    "post /v1/tasks": Outcome,
    "get /v1/tasks/{task_id}": Outcome,
    "post /v1/tasks/{task_id}/{action}": Outcome,
    "post /v1/dead-letters/{letter_id}/replay": Outcome,
    "post /v1/search": Ranking,
    "get /v1/catalog": CatalogFile,
    "get /v1/capabilities/{name}": Capability,
    "delete /v1/capabilities/{name}": Capability,
    "get /v1/sessions/{session}": SessionUsage,
    "post /v1/providers/claim": providers.Claimed,
    "post /v1/providers/heartbeat": providers.HeartbeatReply,
    "post /v1/providers/delegate": providers.Delegated,
}


def describe(app: FastAPI) -> dict[str, Any]:
    references, schemas = published_schemas(received=TAKES.values(), sent=[*GIVES.values(), Problem])

    def content(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": references[model]}}}

    paths = {path: operations for path, operations in app.openapi()["paths"].items() if path.startswith("/v1/")}
    for path, operations in paths.items():
        for method, operation in operations.items():
            takes, gives = TAKES.get(f"{method} {path}"), GIVES.get(f"{method} {path}")
            if takes:
                operation["requestBody"] = {"required": True, **content(takes)}
            operation["responses"] = {
                "2XX": {"description": "It was served.", **(content(gives) if gives else {})},
                "default": {"description": "Why it was not.", **content(Problem, "application/problem+json")},
            }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Agent-Reach", "version": version("agent-reach-mesh"), "description": OPEN_SETS},
        "servers": [{"url": "http://127.0.0.1:8400"}],
        "security": [{"bearer": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }
