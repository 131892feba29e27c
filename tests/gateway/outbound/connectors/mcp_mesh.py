"""What the tests of MCP servers, A2A agents and commands share."""

import asyncio
import contextlib
import os
import time

import uvicorn

from agent_reach.gateway.outbound.connectors.interface import Job
from agent_reach.shared.auth.attestation import Attestations
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.requests import Requests
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import Call, CatalogEntry
from tests.gateway.outbound.connectors.direct import connectors_of
from tests.support import eventually, unique

READ = {"access": "read", "idempotent": True}
WRITE = {"access": "conditional_write", "constraints": {}, "idempotent": False}


def job_for(rig, capability, origin=""):
    entry = CatalogEntry(capability=Capability.model_validate(capability), origin=str(origin), change="", vector=b"")
    call = Call(
        task_id=unique("t"),
        principal="local",
        capability=capability["name"],
        arguments={},
        budget_tokens=600,
        admitted_at=time.time(),
        timeout_s=60,
    )
    return Job(call, entry, rig.runtime.settings.gateway.under(None, 60))


@contextlib.asynccontextmanager
async def own_connector(rig, kind):
    async with connectors_of(rig) as connectors:
        yield connectors.get(kind)


async def probe(rig, capability, origin=""):
    async with connectors_of(rig) as connectors:
        return await connectors.probe(job_for(rig, capability, origin))


async def declare(rig, folder, *capabilities):
    """Register them as a registry does for a catalog file in `folder`, without waiting for it to notice one."""
    runtime, files = rig.runtime, {str(folder / f"{unique('catalog')}.yaml"): {"capabilities": list(capabilities)}}
    async with Inbox.open(runtime.bus, runtime.topics.answers) as answers:
        requests = Requests(Attestations(runtime.store, runtime.publisher).send, answers, runtime.topics)
        await requests.register(files=files)


@contextlib.asynccontextmanager
async def serving(app, port):
    config = uvicorn.Config(app, host="127.0.0.1", port=port, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    server.capture_signals = contextlib.nullcontext
    task = asyncio.create_task(server.serve())
    await eventually(lambda: server.started)
    try:
        yield
    finally:
        server.should_exit = True
        await task


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
        return stat.read().rpartition(") ")[2].startswith("Z")  # a container may have nobody who reaps orphans
    return False


async def pid_in(file):
    return int(await eventually(lambda: file.exists() and file.read_text()))
