"""HTTP routes for the console: its files, and what it reads that the public API does not offer."""

import asyncio
from typing import Annotated, get_args

from fastapi import APIRouter, HTTPException, Query, Request, Response

from agent_reach.gateway.inbound.console import FILES, file_response
from agent_reach.gateway.inbound.dead_letters import reading
from agent_reach.gateway.inbound.dead_letters.unmet_requests import unmet_requests
from agent_reach.gateway.inbound.http.requests import client_of
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.ledger.activity import BUCKET_S, KEPT_S
from agent_reach.shared.service.http_responses import json_response
from agent_reach.shared.settings.auth import Right

routes = APIRouter(include_in_schema=False)

LETTERS_GROUPED = 1000


@routes.get("/")
@routes.get("/console/{name}")
async def get_console_file(request: Request) -> Response:
    if file := FILES.get(f"/console/{name}" if (name := request.path_params.get("name")) else "/"):
        return file_response(file)
    raise HTTPException(404)


@routes.get("/console/api/me")
async def get_me(request: Request) -> Response:
    client = client_of(request)
    rights = [right for right in get_args(Right) if client.runtime.access.may(client.caller, right)]
    return json_response({"name": client.principal, "may": rights, "auth": client.runtime.settings.auth.enabled})


@routes.get("/console/api/health")
async def list_health(request: Request) -> Response:
    client = client_of(request)
    states = await client.runtime.availability.states()
    return json_response({"health": {each.name: states.get(each.name) for each in client.capabilities()}})


@routes.get("/console/api/flows")
async def list_flows(request: Request, last_s: Annotated[int, Query(ge=BUCKET_S, le=KEPT_S)] = 300) -> Response:
    client = client_of(request)
    flows = await client.runtime.activity.flows(last_s=last_s)
    return json_response({"flows": [vars(flow) for flow in flows if _sees(client, flow.principal)]})


@routes.get("/console/api/recent")
async def list_recent(request: Request) -> Response:
    client = client_of(request)
    tasks = await client.runtime.activity.recent()
    return json_response({"tasks": [task for task in tasks if _sees(client, task["principal"])]})


@routes.get("/console/api/wishes")
async def list_wishes(request: Request) -> Response:
    letters = await reading.page(client_of(request), reading.Filters(), limit=LETTERS_GROUPED)
    return json_response({"wishes": await asyncio.to_thread(unmet_requests, letters)})


def _sees(client: MeshClient, principal: str) -> bool:
    return principal == client.principal or client.runtime.access.may(client.caller, "operate")
