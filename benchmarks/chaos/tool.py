"""The tool that tasks call. It logs what it carries out, and does nothing to recognise a repeat."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

READ, WRITE = "chaos.read", "chaos.write"

_PARAMETERS = {
    "type": "object",
    "properties": {"operation": {"type": "string"}, "delay_s": {"type": "number"}, "status": {"type": "integer"}},
    "required": ["operation", "delay_s", "status"],
}


@contextlib.asynccontextmanager
async def running_tool(effects: Counter[str]) -> AsyncIterator[list[dict[str, Any]]]:
    """Yields its capabilities. It acts at once, unless it is to answer 4xx, and answers `status` after `delay_s`."""

    async def serve(request: web.Request) -> web.Response:
        asked = await request.json() if request.method == "POST" else request.query
        status = int(asked["status"])
        if not 400 <= status < 500:
            effects[asked["operation"]] += 1
        await asyncio.sleep(float(asked["delay_s"]))
        return web.json_response({"operation": asked["operation"]}, status=status)

    app = web.Application()
    app.router.add_get("/", serve, allow_head=False)  # a HEAD is the mesh's health probe, which any answer passes
    app.router.add_post("/", serve)
    runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        endpoint = {"type": "http", "url": f"http://127.0.0.1:{runner.addresses[0][1]}/"}
        read = {"name": READ, "summary": "Look up an account", "endpoint": endpoint | {"method": "GET"}}
        write = {"name": WRITE, "summary": "Pay a refund", "endpoint": endpoint | {"method": "POST"}}
        shared = {"parameters": _PARAMETERS}
        yield [read | shared, write | shared | {"access": "conditional_write", "constraints": {}}]
    finally:
        await runner.cleanup()
