"""Real Redis on free loopback ports: one server, a primary that Sentinel watches, or a Cluster."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from local_redis_access import Access
from local_server import START_TIMEOUT_S, InfraError, Server, free_ports, run

MODES = ("single", "sentinel", "cluster")
SERVICE_NAME = "reach"
SENTINELS = 3
CLUSTER_PRIMARIES = 3
#: How long a primary is silent before it is replaced.
DOWN_AFTER_MS = 2000

_DURABLE = ['save ""', "appendonly yes", "appendfsync always", "maxmemory-policy noeviction"]
_QUICK_SYNC = ["repl-diskless-sync-delay 0", "repl-ping-replica-period 1"]


class RedisServer(Server):
    """A node or a sentinel. Redis records its role in the configuration file, so that is written only once."""

    def __init__(
        self, name: str, folder: Path, port: int, settings: Sequence[str], access: Access, *, sentinel: bool = False
    ) -> None:
        self._access = access
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.data = folder / name
        self.data.mkdir(exist_ok=True)
        config = self.data / "redis.conf"
        if not config.exists():
            lines = ["bind 127.0.0.1", f"dir {json.dumps(str(self.data), ensure_ascii=False)}"]
            lines += [*access.listen_settings(port), *settings]
            lines += access.sentinel_settings(SERVICE_NAME) if sentinel else access.node_settings()
            config.write_text("".join(f"{line}\n" for line in lines))
        command = ["redis-server", str(config), *(["--sentinel"] if sentinel else [])]
        super().__init__(name, command, folder, "Sentinel ID is" if sentinel else "Ready to accept connections")

    def cli(self, *arguments: str | int) -> str:
        """What `redis-cli` prints. Raises InfraError if the server is away or answers with an error."""
        command = ["redis-cli", "-e", "-h", "127.0.0.1", "-p", str(self.port), *self._access.cli_options()]
        ask = partial(run, f"{self.name} refused {arguments[0]}", [*command, *map(str, arguments)])
        try:
            return ask().strip()
        except InfraError:
            # A sentinel that changes a node's role drops its clients. redis-cli words that in many ways, or not at all.
            return ask().strip()


class LocalRedis:
    """Redis with its data in `folder`. A used folder keeps its data, ports and roles.

    `replicas` is for each primary: by default 1 with Sentinel, and otherwise 0. With `acl_prefix`, the URL is that
    of a user who may do only what a mesh with that prefix needs.
    """

    def __init__(
        self,
        folder: Path,
        mode: str = "single",
        *,
        replicas: int | None = None,
        tls: bool = False,
        acl_prefix: str | None = None,
    ) -> None:
        if mode not in MODES:
            raise InfraError(f"Redis runs as {', '.join(MODES)}, not as {mode}.")
        self.mode = mode
        self.replicas = int(mode == "sentinel") if replicas is None else replicas
        if self.replicas < 0 or (mode == "single" and self.replicas):
            raise InfraError(f"Redis as {mode} cannot have {self.replicas} replicas.")
        if not all(map(shutil.which, ["redis-server", *([] if mode == "single" else ["redis-cli"])])):
            raise InfraError("Install redis-server and redis-cli to run Redis without Docker.")
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._layout = f"{mode} with {self.replicas} replicas{', TLS' if tls else ''}"
        self._layout += "" if acl_prefix is None else f", an ACL for {acl_prefix}*"
        self._access = Access(self.folder, mode, tls=tls, acl_prefix=acl_prefix)
        self.sentinels: list[RedisServer] = []
        self.nodes: list[RedisServer] = getattr(self, f"_{mode}_nodes")()
        if mode == "sentinel":
            self.sentinels = self._sentinels()

    @property
    def url(self) -> str:
        addresses = ",".join(each.address for each in self.sentinels or self.nodes)
        path = {"single": "/0", "sentinel": f"/{SERVICE_NAME}/0", "cluster": ""}[self.mode]
        return self._access.url("" if self.mode == "single" else f"+{self.mode}", addresses + path)

    @property
    def servers(self) -> list[RedisServer]:
        return [*self.sentinels, *self.nodes]

    def primaries(self) -> list[RedisServer]:
        """The running nodes that hold themselves to be primaries."""
        return [node for node in self.nodes if node.running and node.cli("ROLE").startswith("master")]

    def primary_for(self, key: str) -> RedisServer:
        """The primary that holds `key`."""
        if self.mode != "cluster":
            return self.primaries()[0]
        asked = next(node for node in self.nodes if node.running)
        slot, ranges = int(asked.cli("CLUSTER", "KEYSLOT", key)), json.loads(asked.cli("--json", "CLUSTER", "SLOTS"))
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def start(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        """Returns once it serves, and could fail over."""
        _start_all(self.nodes, cancelled)
        if self.mode == "cluster" and "cluster_slots_assigned:0" in self.nodes[0].cli("CLUSTER", "INFO"):
            addresses = [node.address for node in self.nodes]
            self.nodes[0].cli("--cluster", "create", *addresses, "--cluster-replicas", self.replicas, "--cluster-yes")
        # A sentinel looks for replicas as it starts, and then only every ten seconds.
        self._wait_for(self._replicated, cancelled)
        _start_all(self.sentinels, cancelled)
        self.wait_whole(cancelled)

    def wait_whole(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        """Wait until every replica follows a primary and all servers know of each other, as after a failover."""
        self._wait_for(lambda: self._replicated() and self._agreed(), cancelled)

    def stop(self) -> None:
        for server in self.servers:  # the sentinels first, or they would fail over
            server.stop(grace_s=10 if self.mode == "single" else 0)

    def _wait_for(self, condition: Callable[[], bool], cancelled: Callable[[], bool]) -> None:
        give_up = time.monotonic() + START_TIMEOUT_S
        while self.mode != "single" and not condition():
            if cancelled() or time.monotonic() > give_up:
                raise InfraError(f"The Redis servers did not join up; see the logs in {self.folder}")
            time.sleep(0.1)

    def _replicated(self) -> bool:
        following = sum("master_link_status:up" in node.cli("INFO", "replication") for node in self.nodes)
        return following == len(self.nodes) // (1 + self.replicas) * self.replicas

    def _agreed(self) -> bool:
        if self.mode == "cluster":
            return all("cluster_state:ok" in node.cli("CLUSTER", "INFO") for node in self.nodes)
        known = f"status=ok,address={self.primaries()[0].address},slaves={self.replicas},sentinels={SENTINELS}"
        return all(known in sentinel.cli("INFO", "sentinel") for sentinel in self.sentinels)

    def _ports(self, count: int) -> list[int]:
        path, layout = self.folder / "redis.json", self._layout
        if not path.exists():
            path.write_text(json.dumps({"layout": layout, "ports": free_ports(count)}))
        saved = json.loads(path.read_text())
        if saved["layout"] != layout:
            raise InfraError(f"{self.folder} holds Redis as {saved['layout']}; use a new folder.")
        return list(saved["ports"])

    def _single_nodes(self) -> list[RedisServer]:
        return [RedisServer("redis", self.folder, self._ports(1)[0], _DURABLE, self._access)]

    def _sentinel_nodes(self) -> list[RedisServer]:
        ports = self._ports(SENTINELS + 1 + self.replicas)[SENTINELS:]
        follow = [f"replicaof 127.0.0.1 {ports[0]}"]
        return [
            RedisServer(
                f"redis-{number}",
                self.folder,
                port,
                [*_DURABLE, *_QUICK_SYNC, *(follow if number else [])],
                self._access,
            )
            for number, port in enumerate(ports)
        ]

    def _sentinels(self) -> list[RedisServer]:
        settings = [
            f"sentinel monitor {SERVICE_NAME} 127.0.0.1 {self.nodes[0].port} {SENTINELS // 2 + 1}",
            f"sentinel down-after-milliseconds {SERVICE_NAME} {DOWN_AFTER_MS}",
            f"sentinel failover-timeout {SERVICE_NAME} {2 * DOWN_AFTER_MS}",
        ]
        return [
            RedisServer(f"sentinel-{number}", self.folder, port, settings, self._access, sentinel=True)
            for number, port in enumerate(self._ports(SENTINELS + len(self.nodes))[:SENTINELS])
        ]

    def _cluster_nodes(self) -> list[RedisServer]:
        ports = self._ports(2 * CLUSTER_PRIMARIES * (1 + self.replicas))
        shared = [*_DURABLE, *_QUICK_SYNC, "cluster-enabled yes", f"cluster-node-timeout {DOWN_AFTER_MS}"]
        # Nodes talk to each other on a second port, by default 10,000 higher, which might be taken.
        return [
            RedisServer(f"redis-{number}", self.folder, port, [*shared, f"cluster-port {bus_port}"], self._access)
            for number, (port, bus_port) in enumerate(zip(ports[0::2], ports[1::2], strict=True))
        ]


def _start_all(servers: Sequence[Server], cancelled: Callable[[], bool]) -> None:
    for server in servers:
        server.start()
    for server in servers:
        server.wait_ready(cancelled)
