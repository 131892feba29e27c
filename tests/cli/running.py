"""The `reach` command, as a user runs it."""

import asyncio
import json
import os
import pty
import sys
from dataclasses import dataclass
from subprocess import PIPE

from tests.support.deployment import clean_env


@dataclass
class Ran:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def sentence(self):
        """The error, which must be all that was printed."""
        assert self.code != 0 and self.out == "", self
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        return self.err


async def start(*arguments, env=None, **options):
    options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
    command = [sys.executable, "-m", "agent_reach", *map(str, arguments)]
    return await asyncio.create_subprocess_exec(*command, env=clean_env(**env or {}), **options)


async def finish(process, stdin=b""):
    try:
        out, err = await asyncio.wait_for(process.communicate(stdin), 90)
    finally:
        if process.returncode is None:
            process.kill()
    return Ran(process.returncode, out or b"", (err or b"").decode())


async def run(*arguments, stdin=b"", **options):
    return await finish(await start(*arguments, **options), stdin)


async def on_terminal(*arguments, env):
    """All that a terminal receives."""
    screen, terminal = pty.openpty()
    process = await start(*arguments, env={**env, "TERM": "xterm"}, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown, _ = await asyncio.gather(asyncio.to_thread(_read_until_closed, screen), finish(process))
    return shown


def _read_until_closed(screen):
    shown = b""
    try:
        while chunk := os.read(screen, 65536):
            shown += chunk
    except OSError:  # how Linux says that the other side has closed
        pass
    os.close(screen)
    return shown.decode()
