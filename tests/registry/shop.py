"""An API that publishes its own description, and can change it or fall silent."""

import asyncio

from aiohttp import web

from tests.support import unique

ORDER = {"type": "object", "properties": {"status": {"type": "string"}}}


class Shop:
    def __init__(self, tool, *operations):
        self.namespace = unique("shop")
        self.operations = {name: f"Shop operation {name}" for name in operations}
        self.fetches, self.broken, self.answering = [], False, asyncio.Event()
        self.answering.set()
        self.url = tool.capability(self.serve)["endpoint"]["url"]

    def source(self, **fields):
        return {"type": "openapi", "namespace": self.namespace, "url": f"{self.url}/openapi.json", **fields}

    def name(self, operation):
        return f"{self.namespace}.{operation}"

    def description(self):
        answer = {"description": "", "content": {"application/json": {"schema": {"$ref": "#/components/schemas/O"}}}}
        paths = {
            f"/{name}": {"post": {"operationId": name, "summary": summary, "responses": {"200": answer}}}
            for name, summary in self.operations.items()
        }
        return {"openapi": "3.0.0", "servers": [{"url": "v1"}], "paths": paths, "components": {"schemas": {"O": ORDER}}}

    async def serve(self, request):
        if not request.path.endswith("openapi.json"):
            return {"path": request.path.partition("/v1")[2], "signed": "Authorization" in request.headers}
        self.fetches.append(request.headers.get("Authorization"))
        described = self.description()
        await self.answering.wait()
        return web.Response(status=500) if self.broken else described
