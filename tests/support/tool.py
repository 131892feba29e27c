"""A real HTTP tool on loopback, whose routes a test defines and whose requests it can see."""

import contextlib
from dataclasses import dataclass

from aiohttp import web

from tests.support import unique


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Tool:
    def __init__(self):
        self.url = ""
        self._handlers = {}
        self._seen = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls):
        tool, app = cls(), web.Application(client_max_size=32 << 20)
        app.router.add_route("*", "/{name}{rest:.*}", tool._serve)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        tool.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield tool
        finally:
            await runner.cleanup()

    def capability(self, answer, *, method="GET", path="", **fields):
        """A capability served by `answer`: JSON, or an async function of the request giving JSON or a response."""
        name = fields.pop("name", None) or unique("tool.")
        self._handlers[name], self._seen[name] = answer, []
        endpoint = {"type": "http", "method": method, "url": f"{self.url}/{name}{path}", **fields.pop("endpoint", {})}
        access = {} if method in ("GET", "HEAD") else {"access": "conditional_write", "constraints": {}}
        access = {} if "access" in fields else access
        return {"name": name, "summary": f"Test fixture {name}", "endpoint": endpoint, **access, **fields}

    def requests(self, capability):
        return self._seen[capability["name"]]

    async def _serve(self, request):
        name = request.match_info["name"]
        seen = Seen(request.method, request.raw_path, dict(request.query), dict(request.headers), await request.read())
        self._seen[name].append(seen)
        answer = self._handlers[name]
        answer = await answer(request) if callable(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)
