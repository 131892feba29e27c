"""A real Gitea on loopback, with one user."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from local_infra import free_ports

USER = "demo"

_AS_NOBODY = """#!/bin/sh
chown -R nobody "$GITEA_WORK_DIR"
HOME="$GITEA_WORK_DIR" USER=nobody exec setpriv --reuid nobody --regid 65534 --clear-groups {gitea} "$@"
"""
_SETTINGS = """[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@dataclass(frozen=True)
class Gitea:
    url: str
    token: str


@contextlib.contextmanager
def folder_with_gitea():
    """A scratch folder whose `bin/gitea` also runs for root, which Gitea itself refuses. Skips without Gitea."""
    if not (gitea := shutil.which("gitea")):
        pytest.skip("this test needs gitea on the PATH")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)  # unlike `tmp_path`, another user can enter it
        program = Path(name, "bin", "gitea")
        program.parent.mkdir()
        if os.geteuid() == 0:
            program.write_text(_AS_NOBODY.format(gitea=shlex.quote(gitea)))
            program.chmod(0o755)
        else:
            program.symlink_to(gitea)
        yield Path(name)


@contextlib.contextmanager
def running_gitea():
    with folder_with_gitea() as folder, (folder / "gitea.log").open("wb") as log:
        (port,) = free_ports(1)
        settings = folder / "gitea" / "custom" / "conf" / "app.ini"
        settings.parent.mkdir(parents=True)
        settings.write_text(_SETTINGS.format(port=port))
        program, url = folder / "bin" / "gitea", f"http://127.0.0.1:{port}"
        options = {"cwd": folder, "env": os.environ | {"GITEA_WORK_DIR": str(folder / "gitea")}}

        def run(command):
            done = subprocess.run([program, *command.split()], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout.strip()

        run("migrate")
        account = f"--username {USER} --email {USER}@example.com --random-password --must-change-password=false"
        run(f"admin user create {account}")
        token = run(f"admin user generate-access-token --username {USER} --scopes all --raw")
        server = subprocess.Popen([program, "web"], stdout=log, stderr=log, **options)
        try:
            give_up = time.monotonic() + 120
            while not _answers(url):
                assert server.poll() is None and time.monotonic() < give_up, Path(log.name).read_text()
                time.sleep(0.1)
            yield Gitea(url, token)
        finally:
            server.kill()
            server.wait()


def _answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{url}/api/v1/version", trust_env=False).is_success
    return False
