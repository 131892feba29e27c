"""A replica's own way to a running Kafka broker and Redis server, which can be cut without touching either."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

from local_infra import free_ports

from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.servers import Link


@contextlib.asynccontextmanager
async def link_to(cluster: Mapping[str, str]) -> AsyncIterator[Link]:
    """`cluster` is REACH_KAFKA and REACH_REDIS, of one server each on this machine."""
    broker, store = urlsplit(f"//{cluster['REACH_KAFKA']}"), urlsplit(cluster["REACH_REDIS"])
    kafka_port, redis_port = free_ports(2)

    def advertised(port: int | None) -> bytes:
        """As the broker names itself in its answers. A client goes there next, so it must be given our port."""
        return f"{broker.hostname}".encode() + (port or 0).to_bytes(4, "big")

    async with contextlib.aclosing(Proxy()) as kafka, contextlib.aclosing(Proxy()) as redis:
        await kafka.forward(kafka_port, lambda: broker.port or 0, {advertised(broker.port): advertised(kafka_port)})
        await redis.forward(redis_port, lambda: store.port or 0)
        env = {
            "REACH_KAFKA": f"127.0.0.1:{kafka_port}",
            "REACH_REDIS": cluster["REACH_REDIS"].replace(f":{store.port}", f":{redis_port}"),
        }
        yield Link(env, kafka, redis)
