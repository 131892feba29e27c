"""HTTP routes for the results behind `more`."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from agent_reach.gateway.inbound.http.requests import client_of
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.bus.requests import PATIENCE_S
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages.rereads import Excerpt, Reread, RereadOptions, rereads
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")

#: Ranking a result of the largest size takes several seconds.
_PATIENCE_S = 2 * PATIENCE_S


async def reread(
    client: MeshClient, more: str, *, question: str = "", budget_tokens: int = DEFAULT_BUDGET_TOKENS, offset: int = 0
) -> Excerpt:
    """What a kept result says to `question`, or else its page at `offset`, within the budget. No tool is called."""
    fields = {"more": more, "question": question.strip(), "budget_tokens": budget_tokens, "offset": offset}
    wanted, requests = wire.validate(RereadOptions, fields), client.requests
    await client.runtime.results.describe(more, principal=client.principal)
    topic = rereads(client.runtime.topics)
    await client.runtime.bus.ensure([topic])
    request = Reread(**requests.address(_PATIENCE_S), caller=client.caller, wanted=wanted)
    return Excerpt.model_validate(await requests.ask(topic, request, "adapter", _PATIENCE_S, None))


@routes.get("/results/{more}")
async def get_result(
    request: Request,
    more: str,
    offset: Annotated[int, Query(ge=0)] = 0,
    question: str | None = None,
    budget_tokens: int | None = None,
) -> Response:
    if question is not None or budget_tokens is not None:
        budget = DEFAULT_BUDGET_TOKENS if budget_tokens is None else budget_tokens
        excerpt = await reread(client_of(request), more, question=question or "", budget_tokens=budget, offset=offset)
        return json_response(excerpt)
    page = await client_of(request).read_more(more, offset=offset)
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
