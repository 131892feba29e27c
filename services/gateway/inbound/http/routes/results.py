"""HTTP routes for the results behind `more`, and for what a session's results have cost."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from agent_reach.gateway.inbound.http.requests import Client, wired
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages.rereads import RereadOptions
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS
from agent_reach.shared.ledger.session_usage import SessionLog, SessionUsage
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")


@routes.get("/results/{more}")
async def get_result(
    client: Client,
    more: str,
    offset: Annotated[int, Query(ge=0)] = 0,
    question: str | None = None,
    budget_tokens: int | None = None,
) -> Response:
    if question is not None or budget_tokens is not None:
        budget = DEFAULT_BUDGET_TOKENS if budget_tokens is None else budget_tokens
        options = {"more": more, "question": (question or "").strip(), "budget_tokens": budget, "offset": offset}
        return json_response(await client.reread(wire.validate(RereadOptions, options)))
    page = await client.read_more(more, offset=offset)
    printable = page.content_type and page.content_type.isascii() and page.content_type.isprintable()
    headers = {
        "content-type": page.content_type if printable else "application/octet-stream",
        # A tool's HTML must not run as a page of ours.
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
        "reach-total-bytes": str(page.size),
    }
    if page.next_offset is not None:
        headers["link"] = f'</v1/results/{more}?offset={page.next_offset}>; rel="next"'
    return Response(page.body, headers=headers)


@routes.get("/sessions/{session:path}", response_model=SessionUsage)
async def get_session(client: Client, session: str, log: Annotated[SessionLog, wired(SessionLog)]) -> Response:
    return json_response(await log.usage(principal=client.principal, session=session))
