"""What a route takes from a request: its caller's client, the objects that `main.py` wired, and a bounded body."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends
from pydantic import BaseModel
from starlette.requests import Request

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.settings.auth import Right

T = TypeVar("T")


async def client_of(request: Request) -> MeshClient:
    client: MeshClient = request.scope["mesh_client"]
    return client


Client = Annotated[MeshClient, Depends(client_of)]


def wired_in(request: Request, kind: type[T]) -> T:
    found: T = request.app.state.wired[kind]
    return found


def wired(kind: type[object]) -> Any:
    """Declares that a route uses the gateway's one `kind`, as in `activity: Annotated[Activity, wired(Activity)]`."""

    async def find(request: Request) -> object:
        return wired_in(request, kind)

    return Depends(find)


def requires(right: Right) -> Any:
    """For a route's `dependencies`, which are checked before its body is read."""

    async def check(client: Client) -> None:
        client.access.require(client.caller, right)

    return Depends(check)


@dataclass(frozen=True)
class JsonBody:
    """Reads a route's body. FastAPI's own reading has no limit on size or nesting."""

    model: type[BaseModel]
    limit: int
    exact: Callable[[bytes], bytes] | None = None  # keeps the long decimals of arguments, or of a result

    async def __call__(self, request: Request) -> BaseModel:
        data = await read_body(request, self.limit)
        return await asyncio.to_thread(self._parse, data) if len(data) > limits.TASK_BYTES else self._parse(data)

    def _parse(self, data: bytes) -> BaseModel:
        return wire.validate(self.model, wire.parse_json(self.exact(data) if self.exact else data))


def body(
    model: type[BaseModel], limit: int = limits.TASK_BYTES, *, exact: Callable[[bytes], bytes] | None = None
) -> Any:
    return Depends(JsonBody(model, limit, exact))


async def read_body(request: Request, limit: int) -> bytes:
    refusal = TooLarge(f"The request is over the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limit:
            raise refusal
    return bytes(data)
