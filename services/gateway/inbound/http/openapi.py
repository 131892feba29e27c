"""The OpenAPI description of the HTTP API. FastAPI cannot see the models of `JsonBody`, so they are added here."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel

from agent_reach.gateway.inbound.http.requests import JsonBody
from agent_reach.shared.contracts.evolution import OPEN_SETS, published_schemas
from agent_reach.shared.contracts.messages import Problem


def describe(app: FastAPI) -> dict[str, Any]:
    routes = [each for each in iter_route_contexts(app.routes) if isinstance(each.original_route, APIRoute)]
    needs = [(route.name, each.call) for route in routes for each in route.dependant.dependencies]
    takes = {name: need.model for name, need in needs if isinstance(need, JsonBody)}
    gives = {route.name: route.response_model for route in routes if route.response_model}
    references, schemas = published_schemas(received=takes.values(), sent=[*gives.values(), Problem])

    def content(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": references[model]}}}

    paths = {path: operations for path, operations in app.openapi()["paths"].items() if path.startswith("/v1/")}
    for operations in paths.values():
        for operation in operations.values():
            taken, given = takes.get(operation["operationId"]), gives.get(operation["operationId"])
            if taken:
                operation["requestBody"] = {"required": True, **content(taken)}
            operation["responses"] = {
                "2XX": {"description": "It was served.", **(content(given) if given else {})},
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
