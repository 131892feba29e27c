"""HTTP routes for tasks."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from agent_reach.gateway.inbound.http.requests import Client, body
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.outcome import Outcome, Ranking, Status
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")

Seconds = Annotated[float | None, Query(ge=0, le=limits.MAX_TIMEOUT_S)]


@routes.post("/tasks", response_model=Outcome)
async def create_task(
    client: Client, task: Annotated[Task, body(Task)], wait: bool = True, wait_s: Seconds = None
) -> Response:
    if not wait:
        task_id = await client.submit(task)
        return json_response({"task_id": task_id}, 202, {"location": f"/v1/tasks/{task_id}"})
    outcome = await client.run(task, wait_s=wait_s)
    return json_response(outcome, 202 if outcome.status == Status.PENDING else 200)


@routes.get("/tasks/{task_id}", response_model=Outcome)
async def get_task(client: Client, task_id: str, wait_s: Seconds = 0, final: bool = False) -> Response:
    return json_response(await client.outcome(task_id, wait_s=wait_s, final=final))


@routes.get("/tasks/{task_id}/trace")
async def get_trace(client: Client, task_id: str) -> Response:
    return json_response({"steps": await client.trace(task_id)})


@routes.post("/tasks/{task_id}/{action}", response_model=Outcome)
async def act_on_task(client: Client, task_id: str, action: Literal["approve", "reject", "cancel"]) -> Response:
    return json_response(await client.act(task_id, action))


@routes.post("/search", response_model=Ranking)
async def search(client: Client, wanted: Annotated[Search, body(Search)]) -> Response:
    return json_response(await client.search(wanted))
