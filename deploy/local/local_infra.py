"""Real Apache Kafka and Redis as child processes on free loopback ports.

Needs Python, Java 17, redis-server and, until the jars are cached, Maven. Uses the standard library
alone, so that it runs before the project is installed.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from local_redis import MODES, LocalRedis
from local_server import InfraError, Server, free_ports, run

__all__ = ["Infra", "InfraError", "Server", "free_ports", "main", "missing_programs"]

POM = Path(__file__).with_name("pom.xml")

LOG4J = """\
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=[%d] %p %m (%c)%n
logger.server.name=kafka.server.KafkaRaftServer
logger.server.level=INFO
"""


def jar_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "agent-reach" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"


def missing_programs() -> list[str]:
    needed = ["java", "redis-server", *([] if jar_folder().is_dir() else ["mvn"])]
    return [name for name in needed if shutil.which(name) is None]


def fetch_jars() -> Path:
    jars = jar_folder()
    if jars.is_dir():
        return jars
    print("Fetching Apache Kafka from Maven Central (44 MB, once)...", file=sys.stderr)
    jars.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        libs = Path(scratch, "libs")
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={libs}"]
        run("Maven could not fetch Kafka", ["mvn", "-q", "-B", "-f", shutil.copy(POM, scratch), *goal])
        if not jars.is_dir():  # another launcher may have been quicker
            libs.rename(jars)
    return jars


class Infra:
    """Redis and a Kafka cluster, with their data in `folder`. A used folder keeps its data and ports.

    `proxied` adds named listeners. For each broker it gives the port to bind, and the port of a proxy to advertise.
    """

    def __init__(
        self,
        folder: Path,
        *,
        brokers: int = 1,
        properties: Mapping[str, str] | None = None,
        proxied: Mapping[str, Sequence[tuple[int, int]]] | None = None,
        redis: str = "single",
        redis_replicas: int | None = None,
        redis_tls: bool = False,
        redis_acl_prefix: str | None = None,
    ) -> None:
        if missing := missing_programs():
            raise InfraError(f"Install {' and '.join(missing)} to run Kafka and Redis without Docker.")
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        # The optimising compiler would spend more CPU on a short-lived broker than it ever saved.
        self._java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{fetch_jars()}/*"]
        self._java.append(f"-Dlog4j2.configurationFile={self.folder}/log4j2.properties")
        (self.folder / "log4j2.properties").write_text(LOG4J)

        self._proxied = proxied or {}
        self._cluster_id, ports = self._identity(brokers)
        self._client_ports, self._controller_ports = ports[0::2], ports[1::2]
        self.local_redis = LocalRedis(
            self.folder, redis, replicas=redis_replicas, tls=redis_tls, acl_prefix=redis_acl_prefix
        )
        self.env = {
            "REACH_KAFKA": ",".join(f"127.0.0.1:{port}" for port in self._client_ports),
            "REACH_REDIS": self.local_redis.url,
        }
        with ThreadPoolExecutor() as formatting:
            self.brokers = list(formatting.map(lambda node: self._broker(node, properties or {}), range(brokers)))

    @property
    def redis(self) -> Server:
        """The first node, which for a single Redis is all of it."""
        return self.local_redis.nodes[0]

    @property
    def servers(self) -> list[Server]:
        return [*self.local_redis.servers, *self.brokers]

    def start(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        # A broker is ready only once a quorum is up, so all start before any is waited for.
        for broker in self.brokers:
            broker.start()
        self.local_redis.start(cancelled)
        for broker in self.brokers:
            broker.wait_ready(cancelled)

    def stop(self) -> None:
        self.local_redis.stop()
        for broker in self.brokers:
            # The last nodes of a cluster have no quorum left to hand over to, so waiting gains nothing.
            broker.stop(grace_s=10 if len(self.brokers) == 1 else 0.5)

    def _identity(self, brokers: int) -> tuple[str, list[int]]:
        path = self.folder / "cluster.json"
        if not path.exists():
            # An id that began with "-" would be read as an option.
            cluster_id = base64.urlsafe_b64encode(b"\x10" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
            path.write_text(json.dumps({"id": cluster_id, "ports": free_ports(2 * brokers)}))
        saved = json.loads(path.read_text())
        if len(saved["ports"]) // 2 != brokers:
            raise InfraError(f"{self.folder} holds a cluster of {len(saved['ports']) // 2} brokers; use a new folder.")
        return saved["id"], saved["ports"][-2 * brokers :]

    def _broker(self, node: int, overrides: Mapping[str, str]) -> Server:
        name, size = f"kafka-{node}", len(self._client_ports)
        listeners = {"PLAINTEXT": (self._client_ports[node],) * 2}
        listeners |= {listener: ports[node] for listener, ports in self._proxied.items()}
        bound, advertised = (
            ",".join(f"{listener}://127.0.0.1:{ports[side]}" for listener, ports in listeners.items())
            for side in (0, 1)
        )
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{p}" for n, p in enumerate(self._controller_ports)),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{bound},CONTROLLER://127.0.0.1:{self._controller_ports[node]}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(f"{each}:PLAINTEXT" for each in [*listeners, "CONTROLLER"]),
            "log.dirs": self.folder / name,
            "default.replication.factor": min(size, 3),
            "min.insync.replicas": 2 if size >= 3 else 1,
            "offsets.topic.replication.factor": min(size, 3),
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "auto.create.topics.enable": "false",
            **overrides,
        }
        config = self.folder / f"{name}.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        storage = ["kafka.tools.StorageTool", "format", "-t", self._cluster_id, "-c", str(config), "--ignore-formatted"]
        run("Kafka could not format its storage", [*self._java, *storage])
        return Server(name, [*self._java, "kafka.Kafka", str(config)], self.folder, "Kafka Server started")


def serve(infra: Infra, stopping: threading.Event) -> None:
    folder = infra.folder
    env_file, draft = folder / "env", folder / "env.draft"
    env_file.unlink(missing_ok=True)
    try:
        infra.start(stopping.is_set)
        draft.touch(mode=0o600)  # the URL may hold a password
        draft.write_text("".join(f"{key}={value}\n" for key, value in infra.env.items()))
        draft.rename(env_file)  # a reader never sees half a file
        print(f"Kafka and Redis are ready. Use them with: export $(cat {env_file})", flush=True)
        while not stopping.wait(0.5):
            if not any(server.running for server in infra.servers):
                raise InfraError(f"Kafka and Redis have stopped; see the logs in {folder}")
    finally:
        env_file.unlink(missing_ok=True)
        infra.stop()


def main() -> int:
    parser = argparse.ArgumentParser(description="Run Apache Kafka and Redis on loopback until SIGTERM or Ctrl-C.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds data, logs and, once ready, the file `env`")
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=1)
    parser.add_argument("--redis", choices=MODES, default="single", help="one server, Sentinel, or a Cluster of three")
    parser.add_argument(
        "--redis-replicas", type=int, metavar="N", help="of each primary (default: 1 for sentinel, 0 for cluster)"
    )
    parser.add_argument("--redis-tls", action="store_true", help="accept only TLS with a client certificate")
    parser.add_argument(
        "--redis-acl",
        nargs="?",
        const="reach.",
        metavar="PREFIX",
        help="give the mesh a user kept to its prefix (reach.)",
    )
    args = parser.parse_args()

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    try:
        infra = Infra(
            args.folder,
            brokers=args.brokers,
            redis=args.redis,
            redis_replicas=args.redis_replicas,
            redis_tls=args.redis_tls,
            redis_acl_prefix=args.redis_acl,
        )
        serve(infra, stopping)
    except (InfraError, OSError) as error:
        if not stopping.is_set():
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0
