"""The Kafka and Redis of a phase, and the proxies through which one replica of each service reaches them."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from local_infra import Infra, free_ports
from local_redis import LocalRedis

from benchmarks.chaos.proxy import Proxy


@dataclass(frozen=True)
class Link:
    """A replica's own way to the servers. `env` is its REACH_KAFKA and REACH_REDIS."""

    env: Mapping[str, str]
    kafka: Proxy
    redis: Proxy


@dataclass(frozen=True)
class Servers:
    """An empty `env` means an embedded mesh. `infra` may be None if the phase leaves the servers alone."""

    env: Mapping[str, str] = field(default_factory=dict)
    infra: Infra | None = None
    links: Mapping[str, Link] = field(default_factory=dict)  # by service


@contextlib.asynccontextmanager
async def own_servers(folder: Path, *, brokers: int, redis: str, linked: Sequence[str]) -> AsyncIterator[Servers]:
    # A Kafka client connects to the addresses that its listener advertises, so each link needs a listener of its own.
    ports = iter(free_ports(2 * brokers * len(linked)))
    listeners = {service.upper(): [(next(ports), next(ports)) for _ in range(brokers)] for service in linked}
    infra = Infra(folder, brokers=brokers, redis=redis, proxied=listeners)
    async with contextlib.AsyncExitStack() as stack:
        for server in infra.servers:
            stack.callback(server.stop)
        infra.start()
        links = {}
        for service in linked:
            to_kafka, to_redis = Proxy(), Proxy()
            stack.push_async_callback(to_kafka.aclose)
            stack.push_async_callback(to_redis.aclose)
            env = {
                "REACH_KAFKA": await _forward_kafka(to_kafka, listeners[service.upper()]),
                "REACH_REDIS": await _forward_redis(to_redis, infra.local_redis),
            }
            links[service] = Link(env, to_kafka, to_redis)
        yield Servers(infra.env, infra, links)


async def _forward_kafka(proxy: Proxy, listener: Sequence[tuple[int, int]]) -> str:
    for bound, advertised in listener:
        await proxy.forward(advertised, partial(int, bound))
    return ",".join(f"127.0.0.1:{advertised}" for _, advertised in listener)


async def _forward_redis(proxy: Proxy, redis: LocalRedis) -> str:
    """A sentinel answers with the port of a node, which is exchanged for the proxy's. Both have five digits."""
    ours = dict(zip(redis.servers, free_ports(len(redis.servers)), strict=True))
    renamed = {b"\r\n%d\r\n" % node.port: b"\r\n%d\r\n" % ours[node] for node in redis.nodes}
    url = redis.url
    for server, port in ours.items():
        await proxy.forward(port, partial(int, server.port), renamed if server in redis.sentinels else {})
        url = url.replace(server.address, f"127.0.0.1:{port}")
    return url
