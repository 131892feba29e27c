"""HTTP routes for tasks, the results behind their `more`, and the sessions that they belong to."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import RootModel

from agent_reach.gateway.inbound.http.requests import Client, body, wired
from agent_reach.gateway.inbound.http.responses import Accepted, ResponseModel, Responses, accepted, header, or_accepted
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.messages.rereads import Excerpt, RereadOptions
from agent_reach.shared.contracts.outcome import Frozen, Outcome, Ranking, Status
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS, Budget, Search, Task
from agent_reach.shared.ledger.session_usage import SessionLog, SessionUsage
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")

Seconds = Annotated[float | None, Query(ge=0, le=limits.MAX_TIMEOUT_S)]


class Clock(ResponseModel):
    now: float


class TraceStep(Frozen):
    """Its other fields depend on `event`."""

    service: str
    event: str
    at: float


class Trace(ResponseModel):
    steps: list[TraceStep]


class RawJson(RootModel[Any]):
    """A result as its tool gave it. One page of a large result is not JSON by itself."""


_UNFINISHED = or_accepted(
    Accepted | Outcome, "The task is accepted. With `wait=false` this is its id, and after `wait_s` its outcome so far."
)
_PAGE_OR_EXCERPT: Responses = {
    200: {
        "description": "A page of the result's own bytes. With `question` or `budget_tokens`, an `Excerpt` instead.",
        "model": Excerpt | RawJson,
        "content": {"*/*": {}},
        "headers": {
            "Link": header('The next page, as `rel="next"`.'),
            "Reach-Total-Bytes": header("The size of all pages together.", "integer"),
        },
    }
}


@routes.post("/tasks", response_model=Outcome, responses=_UNFINISHED)
async def create_task(
    client: Client,
    task: Annotated[Task, body(Task, exact=wire.exact_arguments)],
    wait: bool = True,
    wait_s: Seconds = None,
) -> Response:
    return await _take(client, task, wait=wait, wait_s=wait_s)


@routes.put("/tasks/{task_id}", response_model=Outcome, responses=_UNFINISHED)
async def resend_task(
    client: Client,
    task_id: str,
    task: Annotated[Task, body(Task, exact=wire.exact_arguments)],
    first_sent_at: Annotated[float, Query(ge=0, allow_inf_nan=False)],
    wait: bool = True,
    wait_s: Seconds = None,
) -> Response:
    """Send a task again whose first request got no answer. A write that may have run then ends `outcome_unknown`."""
    if task.task_id != task_id:
        raise InvalidInput("A task that is sent again must hold the task_id that is in the path.", field="task_id")
    if first_sent_at > time.time():
        message = "first_sent_at is in the future; give it in Unix seconds by the clock of GET /v1/time."
        raise InvalidInput(message, field="first_sent_at")
    return await _take(client, task, wait=wait, wait_s=wait_s, first_sent_at=first_sent_at)


@routes.get("/time", response_model=Clock)
async def get_time() -> Response:
    """The gateway's clock, in Unix seconds, by which `first_sent_at` is given."""
    return json_response(Clock(now=time.time()), headers={"cache-control": "no-store"})


async def _take(
    client: MeshClient, task: Task, *, wait: bool, wait_s: float | None, first_sent_at: float | None = None
) -> Response:
    if not wait:
        return accepted(await client.submit(task, first_sent_at=first_sent_at))
    outcome = await client.run(task, wait_s=wait_s, first_sent_at=first_sent_at)
    return json_response(outcome, 202 if outcome.status == Status.PENDING else 200)


@routes.get("/tasks/{task_id}", response_model=Outcome)
async def get_task(client: Client, task_id: str, wait_s: Seconds = 0, final: bool = False) -> Response:
    return json_response(await client.outcome(task_id, wait_s=wait_s, final=final))


@routes.get("/tasks/{task_id}/trace")
async def get_trace(client: Client, task_id: str) -> Trace:
    return Trace(steps=await client.trace(task_id))


@routes.post("/tasks/{task_id}/answer", response_model=Outcome)
async def answer_task(client: Client, task_id: str, answer: Annotated[PersonsAnswer, body(PersonsAnswer)]) -> Response:
    """Answer the question of a task that is `needs_answer`, which then goes on."""
    return json_response(await client.answer(task_id, answer))


@routes.post("/tasks/{task_id}/{action}", response_model=Outcome)
async def act_on_task(
    client: Client,
    task_id: str,
    action: Literal["approve", "reject", "cancel"],
    held_task_id: Annotated[
        str | None, Query(description="The only call that the verdict may be on: the task or a child.")
    ] = None,
) -> Response:
    return json_response(await client.act(task_id, action, held_task_id))


@routes.post("/search", response_model=Ranking)
async def search(client: Client, wanted: Annotated[Search, body(Search)]) -> Response:
    return json_response(await client.search(wanted))


@routes.get("/results/{more}", responses=_PAGE_OR_EXCERPT)
async def get_result(
    client: Client,
    more: str,
    offset: Annotated[int, Query(ge=0)] = 0,
    question: str | None = None,
    budget_tokens: Budget | None = None,
) -> Response:
    if question is not None or budget_tokens is not None:
        budget = DEFAULT_BUDGET_TOKENS if budget_tokens is None else budget_tokens
        options = {"more": more, "question": (question or "").strip(), "budget_tokens": budget, "offset": offset}
        return json_response(await client.reread(wire.validate(RereadOptions, options)))
    page = await client.results.page(more, offset, principal=client.principal)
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
async def get_session(
    client: Client, session: str, log: Annotated[SessionLog, wired(SessionLog)], user: str | None = None
) -> Response:
    return json_response(await log.usage(principal=client.principal, session=session, user=user or None))
