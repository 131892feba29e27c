"""The mesh's processes, restarted as an orchestrator would."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from local_infra import free_ports

ROOT = Path(__file__).parents[2]
START_TRIES = 20
START_S = 300
STOP_S = 60


class Replica:
    """One process of a service, or with "up" of all four. It keeps its port and its log across restarts."""

    def __init__(self, service: str, log: Path, env: Mapping[str, str], without: str | None) -> None:
        self.service = service
        self.log = log
        self.ready = False
        port = free_ports(1)[0]
        self.url = f"http://127.0.0.1:{port}"
        launcher = ["benchmarks.chaos.launcher", without] if without else ["agent_reach"]
        role = ["up"] if service == "up" else ["run", service]
        self._command = [sys.executable, "-m", *launcher, *role, "--port", str(port)]
        self._env = env
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    async def start(self) -> None:
        """Returns once it is ready. A process that starts during an outage exits, and is started again."""
        async with asyncio.timeout(START_S):
            for _ in range(START_TRIES):
                start = self._spawn()
                while self.running:
                    if b"is ready at" in self.log.read_bytes()[start:]:
                        self.ready = True
                        return
                    await asyncio.sleep(0.1)
                await asyncio.sleep(1)
        raise RuntimeError(f"The {self.service} does not start; see {self.log}.")

    def signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def kill(self) -> None:
        self.ready = False
        if self._process:
            self._process.kill()
            self._process.wait()

    async def drain(self) -> bool:
        """SIGTERM. Returns whether it then ended cleanly."""
        assert self._process is not None
        self.ready = False
        self.signal(signal.SIGTERM)
        try:
            return await asyncio.to_thread(self._process.wait, STOP_S) == 0
        except subprocess.TimeoutExpired:
            return False
        finally:
            self.kill()

    def _spawn(self) -> int:
        with self.log.open("ab") as log:
            start = log.tell()
            self._process = subprocess.Popen(self._command, env=self._env, cwd=ROOT, stdout=log, stderr=log)
        return start


class Fleet:
    def __init__(self, folder: Path, settings: Mapping[str, str], without: str | None) -> None:
        self.replicas: list[Replica] = []
        self._folder = folder
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("REACH_")} | {**settings}
        self._without = without

    def ready(self, *services: str) -> list[Replica]:
        """A frozen replica is among them: its callers cannot know."""
        return [each for each in self.replicas if each.service in services and each.ready]

    async def add(self, services: Sequence[str]) -> None:
        async with asyncio.TaskGroup() as starting:
            for service in services:
                log = self._folder / f"{service}-{len(self.replicas)}.log"
                self.replicas.append(Replica(service, log, self._env, self._without))
                starting.create_task(self.replicas[-1].start())

    def kill(self) -> None:
        for replica in self.replicas:
            replica.kill()
