"""HTTP routes for the console: its files, and what it reads that the public API does not offer."""

import asyncio
from typing import Annotated, get_args

from fastapi import APIRouter, HTTPException, Query, Request, Response

from agent_reach.gateway.inbound.console import FILES, file_response
from agent_reach.gateway.inbound.dead_letters import reading
from agent_reach.gateway.inbound.dead_letters.reading import DeadLetters
from agent_reach.gateway.inbound.dead_letters.unmet_requests import unmet_requests
from agent_reach.gateway.inbound.http.requests import Client, wired
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.ledger.activity import BUCKET_S, KEPT_S, Activity
from agent_reach.shared.service.http_responses import json_response
from agent_reach.shared.settings import Settings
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
async def get_me(client: Client, settings: Annotated[Settings, wired(Settings)]) -> Response:
    rights = [right for right in get_args(Right) if client.access.may(client.caller, right)]
    return json_response({"name": client.principal, "may": rights, "auth": settings.auth.enabled})


@routes.get("/console/api/health")
async def list_health(client: Client, availability: Annotated[Availability, wired(Availability)]) -> Response:
    states = await availability.states()
    return json_response({"health": {each.name: states.get(each.name) for each in client.capabilities()}})


@routes.get("/console/api/flows")
async def list_flows(
    client: Client,
    activity: Annotated[Activity, wired(Activity)],
    last_s: Annotated[int, Query(ge=BUCKET_S, le=KEPT_S)] = 300,
) -> Response:
    flows = await activity.flows(last_s=last_s)
    return json_response({"flows": [vars(flow) for flow in flows if client.oversees(flow.principal)]})


@routes.get("/console/api/recent")
async def list_recent(client: Client, activity: Annotated[Activity, wired(Activity)]) -> Response:
    tasks = await activity.recent()
    return json_response({"tasks": [task for task in tasks if client.oversees(task["principal"])]})


@routes.get("/console/api/wishes")
async def list_unmet_requests(client: Client, dead_letters: Annotated[DeadLetters, wired(DeadLetters)]) -> Response:
    letters = await dead_letters.page(client, reading.Filters(), limit=LETTERS_GROUPED)
    return json_response({"wishes": await asyncio.to_thread(unmet_requests, letters)})
