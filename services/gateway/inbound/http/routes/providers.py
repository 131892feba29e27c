"""HTTP routes for providers."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from agent_reach.gateway.inbound.http.requests import client_of, read_model, wired_in
from agent_reach.gateway.providers.api import ProviderApi
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.messages import Reply
from agent_reach.shared.contracts.messages.providers import Claim, Claimed, Delegation, Heartbeat
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1/providers")


async def _callers_api(request: Request) -> ProviderApi:
    return wired_in(request, ProviderApi).acting_as(client_of(request).caller)


Api = Annotated[ProviderApi, Depends(_callers_api)]


@routes.post("/claim")
async def claim(request: Request, api: Api) -> Response:
    asked = await read_model(request, Claim, limits.KB)
    until = time.monotonic() + asked.wait_s
    claimed = await api.claim(asked)
    while not (claimed.jobs or claimed.waiting) and (left_s := until - time.monotonic()) > 0:
        await api.wait_for_work(asked.capability, left_s)
        # A call that is given to a provider that has died meanwhile could never be given to another.
        if await request.is_disconnected():
            return json_response(Claimed(jobs=[], waiting=False))
        claimed = await api.claim(asked)
    return json_response(claimed)


@routes.post("/heartbeat")
async def heartbeat(request: Request, api: Api) -> Response:
    return json_response(await api.heartbeat(await read_model(request, Heartbeat, limits.RECORD_BYTES)))


@routes.post("/complete")
async def complete(request: Request, api: Api) -> Response:
    await api.complete(await read_model(request, Reply, limits.RESULT_BYTES))
    return json_response({})


@routes.post("/delegate")
async def delegate(request: Request, api: Api) -> Response:
    delegation = await read_model(request, Delegation, limits.TASK_BYTES + limits.KB)
    return json_response(await api.delegate(delegation))
