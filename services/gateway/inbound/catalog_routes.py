"""HTTP routes for the catalog."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from agent_reach.gateway.inbound.door import Door
from agent_reach.gateway.inbound.exchange import door_of, read_model
from agent_reach.shared import limits, wire
from agent_reach.shared.capability import CatalogFile
from agent_reach.shared.errors import ReachError
from agent_reach.shared.messages import Import, Problem, Receipt
from agent_reach.shared.web import json_response

routes = APIRouter(prefix="/v1")

NDJSON = "application/x-ndjson"


@routes.put("/capabilities")
async def put_capabilities(request: Request) -> Response:
    listed = await read_model(request, CatalogFile, limits.DOCUMENT_BYTES)
    receipt = await door_of(request).register(capabilities=[each.as_json() for each in listed.capabilities])
    return json_response({"registered": receipt.registered})


@routes.get("/capabilities")
async def list_capabilities(request: Request) -> Response:
    brief = {"name", "kind", "summary", "tags", "access", "version", "owner"}
    return json_response({"capabilities": [each.model_dump(include=brief) for each in door_of(request).capabilities()]})


@routes.get("/capabilities/{name}")
async def get_capability(request: Request, name: str) -> Response:
    return json_response(door_of(request).capability(name).as_json())


@routes.delete("/capabilities/{name}")
async def delete_capability(request: Request, name: str) -> Response:
    capability = door_of(request).capability(name)
    await door_of(request).register(remove=[name])
    return json_response(capability.as_json())


@routes.post("/imports")
async def import_description(request: Request) -> Response:
    load = await read_model(request, Import, limits.DOCUMENT_BYTES)
    if request.headers.get("accept") == NDJSON:
        return StreamingResponse(_import_with_progress(door_of(request), load), media_type=NDJSON)
    return json_response(_imported(await door_of(request).register(load=load)))


def _imported(receipt: Receipt) -> dict[str, Any]:
    return {"imported": receipt.registered, "skipped": receipt.skipped}


async def _import_with_progress(door: Door, load: Import) -> AsyncIterator[bytes]:
    """Lines of `{"done", "total"}`, then the usual answer or `{"problem"}`."""
    lines: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def run() -> None:
        try:
            receipt = await door.register(
                load=load, on_progress=lambda done, total: lines.put_nowait({"done": done, "total": total})
            )
            lines.put_nowait(_imported(receipt))
        except ReachError as error:
            lines.put_nowait({"problem": Problem.of(error)})

    door.runtime.background.spawn(run())
    while "done" in (line := await lines.get()):
        yield wire.dump_json(line) + b"\n"
    yield wire.dump_json(line) + b"\n"
