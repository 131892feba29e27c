"""A mesh inside the test's process, and tools that misbehave."""

import asyncio
import contextlib
import itertools

from aiohttp import web
from local_infra import free_ports

from agent_reach import host
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.settings import Settings


class Rig:
    def __init__(self, node, client):
        self.node, self.runtime, self.gateway, self.client = node, node.runtime, node.gateway, client

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, services=host.SERVICES, **settings):
        # These tests count calls, so identical ones must not be merged.
        settings["gateway"] = {"share_reads": False, **settings.get("gateway", {})}
        async with host.start(Settings.model_validate({"drain_s": 0, **settings}), services) as node:
            yield cls(node, node.gateway and node.gateway.client)

    def acting_as(self, name, *roles):
        return Rig(self.node, self.client.acting_as(Principal(name=name, roles=roles)))

    async def register(self, *capabilities):
        await self.client.register(capabilities=list(capabilities))

    async def call(self, capability, arguments=None, **options):
        return await self.client.run(Task(capability=capability["name"], arguments=arguments, **options))

    async def calls(self, number, capability, **options):
        return await asyncio.gather(*(self.call(capability, **options) for _ in range(number)))

    async def submit(self, capability, **options):
        return await self.client.submit(Task(capability=capability["name"], **options))

    async def steps(self, outcome, event):
        return [step for step in await self.client.trace(outcome.task_id) if step["event"] == event]


def ending(outcome):
    return outcome.error.code if outcome.error else outcome.status


def statuses(*codes, headers=None):
    """Answers with each status in turn, and then keeps to the last."""
    turns = itertools.chain(codes, itertools.repeat(codes[-1]))

    async def answer(_request):
        return web.json_response({"status": (code := next(turns))}, status=code, headers=headers)

    return answer


async def hang(_request):
    await asyncio.Event().wait()


def nobody_listens():
    return {"url": f"http://127.0.0.1:{free_ports(1)[0]}/"}


class Crowd:
    """A tool that holds its calls until it is told to answer, and counts how many it had at once."""

    def __init__(self):
        self.now = self.most = 0
        self.answer = asyncio.Event()

    async def __call__(self, _request):
        self.now += 1
        self.most = max(self.most, self.now)
        try:
            await self.answer.wait()
        finally:
            self.now -= 1
        return {"done": True}
