"""A server as a child process on a free loopback port."""

from __future__ import annotations

import contextlib
import itertools
import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

START_TIMEOUT_S = 300
#: A port also looks free while its server is still starting, or has been killed and will start again.
_GIVEN_OUT: set[int] = set()
#: Below the range from which the system gives ports to connections, one of which could take a port first.
PORTS = range(19_000, 32_768)


class InfraError(Exception):
    """Kafka or Redis could not be started; the message says why."""


def free_ports(count: int) -> list[int]:
    candidates = (each for each in random.SystemRandom().sample(PORTS, min(1000, len(PORTS))) if each not in _GIVEN_OUT)
    ports = list(itertools.islice(filter(_is_free, candidates), count))
    _GIVEN_OUT.update(ports)
    return ports


def _is_free(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def run(failure: str, command: Sequence[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InfraError(f"{failure}: {(done.stdout + done.stderr).strip()[-800:]}")
    return done.stdout


class Server:
    """A child process that can be killed and started again on the same data and ports."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, ready_line: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._command = command
        self._ready_line = ready_line
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_ready(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        give_up = time.monotonic() + START_TIMEOUT_S
        while self._ready_line.encode() not in self.log.read_bytes()[self._log_start :]:
            if not self.running or cancelled() or time.monotonic() > give_up:
                raise InfraError(f"{self.name} did not start; see {self.log}")
            time.sleep(0.05)

    def send_signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def stop(self, *, grace_s: float = 0) -> None:
        """SIGTERM, then SIGKILL after `grace_s`. With no grace this is a crash."""
        if self._process is None:
            return
        if grace_s:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace_s)
        self._process.kill()
        self._process.wait()
