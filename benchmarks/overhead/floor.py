"""The floor's processes: `tool PORT`, or `relay BROKERS FROM TO [URL]`. A relay keeps no state."""

import asyncio
import json
import sys

import aiohttp
import uvloop
from aiohttp import web
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def tool(port: str) -> None:
    async def answer(request: web.Request) -> web.Response:
        asked = request.query
        order: dict[str, object] = {"order_id": asked.get("order_id"), "status": "shipped", "carrier": "DHL"}
        if "wait_s" in asked:
            await asyncio.sleep(float(asked["wait_s"]))
        if "lines" in asked:
            order["lines"] = [
                {"sku": f"SKU-{n}", "quantity": n % 7, "price": n / 4} for n in range(int(asked["lines"]))
            ]
        return web.json_response(order)

    app = web.Application()
    app.router.add_get("/", answer)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", int(port), backlog=2048).start()
    await asyncio.Event().wait()


async def relay(brokers: str, source: str, target: str, url: str = "") -> None:
    async with (
        AIOKafkaConsumer(source, bootstrap_servers=brokers, group_id=source, auto_offset_reset="earliest") as consumer,
        AIOKafkaProducer(
            bootstrap_servers=brokers, acks="all", enable_idempotence=True, max_batch_size=2**17
        ) as producer,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=200)) as session,
        asyncio.TaskGroup() as running,
    ):

        async def pass_on(key: bytes, value: bytes) -> None:
            message = json.loads(value)
            if url:
                async with session.get(url, params=message["arguments"]) as response:
                    message |= {"result": await response.json(), "status": "ok"}
            await producer.send_and_wait(target, json.dumps(message).encode(), key)

        while True:
            for records in (await consumer.getmany(timeout_ms=500)).values():
                for record in records:
                    running.create_task(pass_on(record.key, record.value))


if __name__ == "__main__":
    uvloop.run(tool(sys.argv[2]) if sys.argv[1] == "tool" else relay(*sys.argv[2:]))
