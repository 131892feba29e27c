"""The HTTP route for linting the catalog."""

from fastapi import APIRouter, Request, Response

from agent_reach.gateway.inbound.http.requests import client_of
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")

PATIENCE_S = 60


@routes.get("/lint")
async def lint_catalog(request: Request) -> Response:
    client = client_of(request)
    offset = client.catalog.shown
    return json_response(
        await client.requests.query(lint=True, caller=client.caller, catalog_offset=offset, patience_s=PATIENCE_S)
    )
