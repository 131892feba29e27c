"""What a route takes from a request: its caller's client, the objects that `main.py` wired, and a bounded body."""

from typing import Any, TypeVar

from fastapi import Depends
from pydantic import BaseModel
from starlette.requests import Request

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import TooLarge

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


def client_of(request: Request) -> MeshClient:
    client: MeshClient = request.scope["mesh_client"]
    return client


def wired_in(request: Request, kind: type[T]) -> T:
    found: T = request.app.state.wired[kind]
    return found


def wired(kind: type[object]) -> Any:
    """Declares that a route uses the gateway's one `kind`, as in `activity: Annotated[Activity, wired(Activity)]`."""

    async def find(request: Request) -> object:
        return wired_in(request, kind)

    return Depends(find)


async def read_body(request: Request, limit: int) -> bytes:
    refusal = TooLarge(f"The request is over the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise refusal
    return bytes(body)


async def read_model(request: Request, model: type[M], limit: int) -> M:
    return wire.validate(model, wire.parse_json(await read_body(request, limit)))
