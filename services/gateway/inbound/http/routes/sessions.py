"""HTTP routes for sessions."""

from fastapi import APIRouter, Request, Response

from agent_reach.gateway.inbound.http.requests import client_of
from agent_reach.shared.ledger.session_usage import spending_of
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")


@routes.get("/sessions/{session:path}")
async def get_session(request: Request, session: str) -> Response:
    client = client_of(request)
    return json_response(await spending_of(client.runtime, principal=client.principal, session=session))
