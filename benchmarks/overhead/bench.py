"""What each part of the benchmark starts, all of which ends with the part."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import redis
from local_infra import free_ports

from agent_reach import Mesh
from benchmarks.overhead.load import CAPABILITY, Caller
from benchmarks.overhead.table import Table
from tests.support import eventually, unique
from tests.support.deployment import Deployment, clean_env

PARTITIONS = 2
ROOT = Path(__file__).parents[2]
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


@dataclass
class Bench:
    cluster: Mapping[str, str]
    folder: Path
    stack: contextlib.AsyncExitStack
    rounds: int
    routing_set: Path | None
    table: Table = field(default_factory=Table)

    @property
    def redis(self) -> psutil.Process:
        with redis.Redis.from_url(self.cluster["REACH_REDIS"]) as client:
            return psutil.Process(client.info("server")["process_id"])

    def spawn(self, *command: object, cwd: Path = ROOT, **env: str) -> psutil.Process:
        log = self.stack.enter_context((self.folder / f"{unique('process-')}.log").open("wb"))
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=clean_env(**env), stdout=log, stderr=log)
        self.stack.callback(_end, process)
        return psutil.Process(process.pid)

    async def tool(self) -> str:
        """The URL of a new HTTP tool."""
        (port,) = free_ports(1)
        self.spawn(sys.executable, "-m", "benchmarks.overhead.floor", "tool", port)
        await listening(port)
        return f"http://127.0.0.1:{port}/"

    def mesh(self, *, embedded: bool = False, **env: str) -> Deployment:
        (folder := self.folder / unique("mesh-")).mkdir()
        env = {"REACH_GATEWAY__RATE_PER_S": "100000"} | env  # checked for every call, and never reached
        return self.stack.enter_context(Deployment(folder, None if embedded else self.cluster, **env))

    async def caller(self, prefix: str) -> Caller:
        return await self.stack.enter_async_context(Caller.open(self.cluster["REACH_KAFKA"], prefix, PARTITIONS))


def order_tool(url: str, **fields: Any) -> dict[str, Any]:
    endpoint = {"type": "http", "url": url}
    return {"name": CAPABILITY, "summary": "An order", "parameters": SCHEMA, "endpoint": endpoint} | fields


async def register(mesh: Deployment, *capabilities: dict[str, Any]) -> None:
    async with Mesh.connect(mesh.url) as client:
        for start in range(0, len(capabilities), 1000):
            await client.register(*capabilities[start : start + 1000])


def processes_of(mesh: Deployment) -> list[psutil.Process]:
    return [psutil.Process(each.popen.pid) for each in mesh.everything]


def cpu_s(processes: Iterable[psutil.Process]) -> list[float]:
    """With that of each one's children, such as the adapter's workers."""
    return [sum(sum(each.cpu_times()[:2]) for each in (one, *one.children())) for one in processes]


async def listening(port: int) -> None:
    def answers() -> bool:
        with socket.socket() as knock:
            return knock.connect_ex(("127.0.0.1", port)) == 0

    await eventually(answers, timeout_s=180)


def _end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in psutil.Process(process.pid).children(recursive=True):
            each.kill()
    process.kill()
    process.wait()
