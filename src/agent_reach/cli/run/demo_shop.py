"""The demo's shop: a Python agent, and an ordinary HTTP service with an OpenAPI description."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field

from agent_reach.sdk.registry import Registry

_ORDER_ID = {"type": "string", "pattern": r"^AB\d{6}$", "example": "AB123456", "description": "The order's number"}
_PRODUCTS = {"kettle": 14, "teapot": 0, "mug": 230}
_DEPOTS = ("Shenzhen", "Hong Kong", "Dubai", "Leipzig", "Lyon")

agents = Registry()


@agents.register(name="tea.advisor")
def advise(tea: Annotated[Literal["green", "oolong", "black"], Field(description="The kind of tea")]) -> str:
    """Advise how long and how hot to brew a tea"""
    minutes, celsius = {"green": (2, 80), "oolong": (3, 90), "black": (4, 100)}[tea]
    return f"Brew {tea} tea for {minutes} minutes at {celsius} degrees Celsius."


def _get(operation_id: str, summary: str, **in_path: dict[str, Any]) -> dict[str, Any]:
    parameters = [{"name": name, "in": "path", "required": True, "schema": each} for name, each in in_path.items()]
    responses = {"200": {"description": "OK"}}
    return {"get": {"operationId": operation_id, "summary": summary, "parameters": parameters, "responses": responses}}


async def _describe(request: web.Request) -> web.Response:
    product = {"type": "string", "enum": list(_PRODUCTS)}
    paths = {
        "/orders/{order_id}": _get("get_order", "Look up an order's status and delivery date", order_id=_ORDER_ID),
        "/stock/{product}": _get("get_stock", "Check how many of a product are in stock", product=product),
        "/hours": _get("get_hours", "Get the shop's opening hours"),
    }
    info, servers = {"title": "Tea shop", "version": "1.0"}, [{"url": str(request.url.origin())}]
    return web.json_response({"openapi": "3.0.3", "info": info, "servers": servers, "paths": paths})


async def _order(request: web.Request) -> web.Response:
    """Like most real answers, a few useful fields and a great deal else."""
    scans = [
        {
            "seq": number,
            "depot": _DEPOTS[number // 30],
            "scanner": f"SC-{number * 7919 % 10_000:04}",
            "belt": number % 9,
        }
        for number in range(150)
    ]
    delivery = {"carrier": "DHL", "date": "Friday"}
    return web.json_response({**request.match_info, "status": "shipped", "delivery": delivery, "scans": scans})


async def _stock(request: web.Request) -> web.Response:
    return web.json_response({**request.match_info, "in_stock": _PRODUCTS.get(request.match_info["product"], 0)})


async def _hours(_request: web.Request) -> web.Response:
    return web.json_response({"weekdays": "09:00-18:00", "weekends": "10:00-16:00"})


@contextlib.asynccontextmanager
async def running_shop() -> AsyncIterator[str]:
    """Yields the shop's URL, on a free loopback port."""
    app = web.Application()
    routes = {"/openapi.json": _describe, "/orders/{order_id}": _order, "/stock/{product}": _stock, "/hours": _hours}
    app.add_routes([web.get(path, handler) for path, handler in routes.items()])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
