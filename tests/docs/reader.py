"""Follows a page as its reader would, in a scratch folder."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from local_infra import free_ports

from tests.docs.pages import ROOT
from tests.support.deployment import clean_env

GATEWAY_PORT = "8400"
LOOPBACK_PORT = re.compile(r"(?:127\.0\.0\.1|localhost):(\d{4,5})\b")
SAVE_SHELL = "import json, os, sys; json.dump([os.getcwd(), dict(os.environ)], open(sys.argv[1], 'w'))"
RUN_PYTHON = """import ast, asyncio, sys
program = compile(open(sys.argv[1]).read(), sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if awaits := eval(program):
    asyncio.run(awaits)"""


class Reader(contextlib.ExitStack):
    """Leaving it stops whatever the page has started."""

    def __init__(self, scratch, blocks, env=None, patience_s=120):
        super().__init__()
        self.scratch, self.folder, self.blocks = scratch, scratch / "reader", blocks
        self.servers, self.program, self.patience_s = [], "", patience_s
        examples = shutil.copytree(
            ROOT / "examples", self.folder / "examples", ignore=shutil.ignore_patterns("__pycache__")
        )
        files = {path: path.read_text("latin-1") for path in examples.rglob("*") if path.is_file()}
        texts = [*files.values(), *(block.text for block in blocks)]
        self.ports = _free_ports({GATEWAY_PORT, *LOOPBACK_PORT.findall("\n".join(texts))})
        for path, text in files.items():
            if text != (moved := _swap(text, self.ports)):
                path.write_text(moved, "latin-1")
        self.env = clean_env() | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CHECKOUT": str(ROOT),
            "PYTHONUNBUFFERED": "1",
            "REACH_PORT": self.ports[GATEWAY_PORT],
            "REACH_URL": f"http://127.0.0.1:{self.ports[GATEWAY_PORT]}",
            **(env or {}),
        }

    def follow(self):
        """Returns what each block that ran has printed, by its text."""
        printed = {}
        for block in self.blocks:
            if "stop" in block.marks:
                _stop(self.servers.pop())
            if "file" in block.marks and "not run" not in block.marks:
                path = self.folder / block.marks["file"]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(_swap(block.text, self.ports), encoding="utf-8")
            elif block.runs:
                printed[block.text] = output = self._run(block)
                assert shows(block.shown, output), f"{block.place} shows\n{block.shown}\nbut printed\n{output}"
        return printed

    def _run(self, block):
        stem = self.scratch / f"line-{block.place.rpartition(':')[2]}"
        log, shell = stem.with_suffix(".log"), stem.with_suffix(".json")
        with log.open("wb") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "start_new_session": True}
            process = subprocess.Popen(self._command(block, stem), cwd=self.folder, env=self.env, **options)
        self.callback(_stop, process)

        def output():
            return _swap(log.read_text("utf-8", "replace"), {free: port for port, free in self.ports.items()})

        if ready := block.marks.get("background"):
            self.servers.append(process)
            _wait(lambda: process.poll() is not None or self._is_ready(ready, output()), self.patience_s)
            assert self._is_ready(ready, output()), f"{block.place} never got ready:\n{output()}"
        else:
            _wait(lambda: process.poll() is not None, self.patience_s)
            code = process.returncode
            assert code == int(block.marks.get("exit", 0)), f"{block.place} ended with {code}:\n{output()}"
            if shell.exists():
                folder, self.env = json.loads(shell.read_text())
                self.folder = Path(folder)
        return output()

    def _command(self, block, stem):
        text = _swap(block.text, self.ports)
        if block.language == "sh":
            save = shlex.join([sys.executable, "-c", SAVE_SHELL, str(stem.with_suffix(".json"))])
            return ["bash", "-eo", "pipefail", "-c", f"trap {shlex.quote(save)} EXIT\n{text}"]
        self.program = f"{self.program}\n{text}" if "continued" in block.marks else text
        stem.with_suffix(".py").write_text(self.program, encoding="utf-8")
        return ["python", "-c", RUN_PYTHON, stem.with_suffix(".py")]

    def _is_ready(self, sign, output):
        if address := LOOPBACK_PORT.fullmatch(sign):
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", int(self.ports[address[1]]))) == 0
        return sign in output


def shows(shown, output):
    """Whether the shown lines were printed, in their order. Spacing is free, and `...` stands for anything."""
    rest = " ".join(output.split())
    for piece in re.split(r"\n|\.\.\.", shown):
        if piece := " ".join(piece.split()):
            _, found, rest = rest.partition(piece)
            if not found:
                return False
    return True


def _free_ports(ports):
    return dict(zip(ports, map(str, free_ports(len(ports))), strict=True))


def _swap(text, ports):
    return re.sub(r"\b\d{4,5}\b", lambda number: ports.get(number[0], number[0]), text)


def _wait(condition, patience_s):
    deadline = time.monotonic() + patience_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def _stop(process):
    """Ends a block and all that it started, which share its process group."""

    def gone(sent):
        process.poll()
        try:
            os.killpg(process.pid, sent)
        except (ProcessLookupError, PermissionError):
            return True
        return False

    gone(signal.SIGTERM)
    _wait(lambda: gone(0), patience_s=10)
    gone(signal.SIGKILL)
