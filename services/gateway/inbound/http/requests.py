"""What every route needs from a request: its door, and its body within a limit."""

from typing import TypeVar

from pydantic import BaseModel
from starlette.requests import Request

from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import TooLarge

M = TypeVar("M", bound=BaseModel)


def client_of(request: Request) -> MeshClient:
    client: MeshClient = request.scope["door"]
    return client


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
