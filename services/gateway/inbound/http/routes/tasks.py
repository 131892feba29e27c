"""HTTP routes for tasks."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from agent_reach.gateway.inbound.http.requests import client_of, read_model
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")

Seconds = Annotated[float | None, Query(ge=0, le=limits.MAX_TIMEOUT_S)]


@routes.post("/tasks")
async def create_task(request: Request, wait: bool = True, wait_s: Seconds = None) -> Response:
    task = await read_model(request, Task, limits.TASK_BYTES)
    if not wait:
        task_id = await client_of(request).submit(task)
        return json_response({"task_id": task_id}, 202, {"location": f"/v1/tasks/{task_id}"})
    outcome = await client_of(request).run(task, wait_s=wait_s)
    return json_response(outcome, 202 if outcome.status == Status.PENDING else 200)


@routes.get("/tasks/{task_id}")
async def get_task(request: Request, task_id: str, wait_s: Seconds = 0, final: bool = False) -> Response:
    return json_response(await client_of(request).outcome(task_id, wait_s=wait_s, final=final))


@routes.get("/tasks/{task_id}/trace")
async def get_trace(request: Request, task_id: str) -> Response:
    return json_response({"steps": await client_of(request).trace(task_id)})


@routes.post("/tasks/{task_id}/{action}")
async def act_on_task(request: Request, task_id: str, action: Literal["approve", "reject", "cancel"]) -> Response:
    return json_response(await client_of(request).act(task_id, action))


@routes.post("/search")
async def search(request: Request) -> Response:
    return json_response(await client_of(request).search(await read_model(request, Search, limits.TASK_BYTES)))
