"""HTTP routes for sessions."""

from fastapi import APIRouter, Request, Response

from agent_reach.gateway.inbound.exchange import door_of
from agent_reach.shared.spending import spending_of
from agent_reach.shared.web import json_response

routes = APIRouter(prefix="/v1")


@routes.get("/sessions/{session:path}")
async def get_session(request: Request, session: str) -> Response:
    door = door_of(request)
    return json_response(await spending_of(door.runtime, principal=door.principal, session=session))
