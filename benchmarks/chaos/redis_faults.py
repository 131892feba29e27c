"""The ways to make Redis lose writes that it has acknowledged. Each proves the loss with a key of its own."""

import shutil
import signal
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from local_redis import LocalRedis, RedisServer

from benchmarks.chaos.checker import Loss

FAILOVER_S = 90


@dataclass(frozen=True)
class Damage:
    outage: tuple[float, float]
    loss: Loss | None


class RedisFaults:
    """Every method blocks until Redis serves again."""

    def __init__(self, redis: LocalRedis) -> None:
        self._redis = redis
        self._snapshots: list[tuple[Path, float]] = []

    def crash(self, down_s: float) -> Damage:
        """Kill the primary and start it on its own disk. Sentinel may promote a replica meanwhile, which can lose."""
        primary, began = self._primary(), time.time()
        primary.stop()
        killed_at = time.time()
        time.sleep(down_s)
        self._start([primary])
        return Damage((began, time.time()), Loss(began, killed_at) if self._redis.sentinels else None)

    def flush(self) -> Damage:
        canary, began = self._write_canary(), time.time()
        self._primary().cli("FLUSHALL")
        return self._proven(Loss(began, time.time()), canary, time.time())

    def restore(self, age_s: float, *, oldest: bool) -> Damage:
        """Take a snapshot, and after `age_s` start every node from it, or from the first that was taken."""
        primary = self._primary()
        self._snapshots.append((self._redis.folder / f"snapshot-{len(self._snapshots)}.rdb", time.time()))
        primary.cli("SAVE")  # Sentinel would take `redis-cli --rdb` for a replica, and wait for it ever after
        shutil.copy(primary.data / "dump.rdb", self._snapshots[-1][0])
        time.sleep(age_s)
        snapshot, taken_at = self._snapshots[0 if oldest else -1]
        canary = self._write_canary()
        for node in self._redis.nodes:
            node.stop()
        loss = Loss(taken_at, time.time())
        for node in self._redis.nodes:
            # With `appendonly`, Redis ignores dump.rdb. It does take a snapshot for an append-only file.
            shutil.rmtree(node.data / "appendonlydir", ignore_errors=True)
            shutil.copy(snapshot, node.data / "appendonly.aof")
        self._start(self._redis.nodes)
        return self._proven(loss, canary, time.time())

    def fail_over(self, lag_s: float) -> Damage:
        """Keep the replica `lag_s` behind and kill the primary. Sentinel does the rest."""
        primary, began = self._primary(), time.time()
        (replica,) = (node for node in self._redis.nodes if node is not primary)
        # Stopping it is not enough: it would find the writes waiting in its socket.
        replica.send_signal(signal.SIGSTOP)
        primary.cli("CLIENT", "KILL", "TYPE", "replica")
        canary = self._write_canary(primary)
        time.sleep(lag_s)
        primary.stop()
        loss = Loss(began, time.time())
        replica.send_signal(signal.SIGCONT)
        while not all(
            f"status=ok,address={replica.address}" in s.cli("INFO", "sentinel") for s in self._redis.sentinels
        ):
            if time.time() > loss.at + FAILOVER_S:
                raise RuntimeError(f"Sentinel did not fail over; see the logs in {self._redis.folder}.")
            time.sleep(0.2)
        promoted_at = time.time()
        self._start([primary])  # it takes itself for the primary until a sentinel corrects it
        return self._proven(loss, canary, promoted_at)

    def _primary(self) -> RedisServer:
        self._redis.wait_whole()
        return self._redis.primaries()[0]

    def _start(self, nodes: Sequence[RedisServer]) -> None:
        for node in nodes:
            node.start()
        for node in nodes:
            node.wait_ready()

    def _write_canary(self, primary: RedisServer | None = None) -> str:
        (primary or self._primary()).cli("SET", canary := f"canary:{uuid.uuid4()}", 1)
        return canary

    def _proven(self, loss: Loss, canary: str, back_at: float) -> Damage:
        if self._primary().cli("EXISTS", canary) != "0":
            raise RuntimeError("Redis was meant to lose a write, and has not.")
        return Damage((loss.at, back_at), loss)
