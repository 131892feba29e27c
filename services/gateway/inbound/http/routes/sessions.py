"""HTTP routes for sessions."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from agent_reach.gateway.inbound.http.requests import client_of, wired
from agent_reach.shared.ledger.session_usage import SessionLog
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")


@routes.get("/sessions/{session:path}")
async def get_session(request: Request, session: str, log: Annotated[SessionLog, wired(SessionLog)]) -> Response:
    return json_response(await log.usage(principal=client_of(request).principal, session=session))
