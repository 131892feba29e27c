"""Small meshes to break, and ways of looking into them."""

import asyncio
import contextlib
import signal

from agent_reach import Mesh
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.settings import Settings
from agent_reach.shared.settings.cluster import KafkaSettings
from benchmarks.chaos.kafka import Cluster
from tests.support import unique
from tests.support.deployment import Deployment


class Replicas(Deployment):
    """Processes that each run all four services. It starts with one."""

    def __enter__(self):
        try:
            self.spawn("up").wait_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    @property
    def url(self):
        return self.running("up")[0].url

    async def add(self):
        return await asyncio.to_thread(self.spawn("up").wait_ready)

    def connect(self, transport):
        return Mesh.connect(self.kafka_url if transport == "kafka" else self.url, prefix=self.prefix)


class Gate:
    """A tool's answer that is held back until the gate is opened."""

    def __init__(self):
        self._open = asyncio.Event()
        self.open = self._open.set

    async def __call__(self, _request):
        await self._open.wait()
        return {"done": True}


def open_runtime(env, prefix=None):
    settings = Settings(
        kafka=env["REACH_KAFKA"],
        redis=env["REACH_REDIS"],
        prefix=prefix or unique("t") + ".",
        kafka_options=KafkaSettings(partitions=1, session_timeout_s=3),
        drain_s=0,
    )
    return Runtime.open(settings, "test")


@contextlib.asynccontextmanager
async def kafka_of(env, prefix):
    bus = await KafkaBus.connect(env["REACH_KAFKA"], KafkaSettings())
    try:
        yield Cluster(env["REACH_KAFKA"], bus, Topics(prefix))
    finally:
        await bus.close()


@contextlib.contextmanager
def frozen(process):
    process.popen.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.popen.send_signal(signal.SIGCONT)


@contextlib.asynccontextmanager
async def killed(server):
    server.stop()
    try:
        yield
    finally:
        server.start()
        await asyncio.to_thread(server.wait_ready)
