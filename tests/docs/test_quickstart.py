"""The quickstart, word for word: from a built wheel to a real Gitea that answers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.docs.pages import QUICKSTART, ROOT, blocks_of
from tests.docs.reader import Reader
from tests.support.gitea import folder_with_gitea


@pytest.fixture
def scratch():
    with folder_with_gitea() as folder:
        yield folder


@pytest.fixture
def newcomers_path(scratch):
    """A PATH with Python and Gitea, and without the environment that these tests run in."""
    programs = scratch / "bin"
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    others = [each for each in os.get_exec_path() if not Path(each, "reach").exists()]
    return os.pathsep.join([str(programs), *others])


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_quickstart_leads_from_a_wheel_to_answers_from_gitea(scratch, newcomers_path):
    blocks = blocks_of(QUICKSTART)
    uv = shutil.which("uv") or ROOT / ".tools" / "bin" / "uv"

    with Reader(scratch, blocks, {"PATH": newcomers_path}, patience_s=600) as reader:
        subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", reader.folder], cwd=ROOT, check=True)
        printed = reader.follow()

        def answer_to(words):
            return next(output for command, output in printed.items() if words in command)

        def from_gitea(path):
            url = f"http://127.0.0.1:{reader.ports['3000']}/api/v1/{path}"
            token = {"Authorization": f"Bearer {reader.env['GITEA_TOKEN']}"}
            return httpx.get(url, headers=token, trust_env=False).raise_for_status().json()

        assert shutil.which("reach", path=reader.env["PATH"]) == str(reader.folder / "venv" / "bin" / "reach")
        assert json.dumps(from_gitea("version")) in answer_to("which version")
        assert from_gitea("repos/demo/hello/branches/main")["commit"]["id"] in answer_to("--arguments")
        assert [each["name"] for each in from_gitea("user/repos")] == ["hello"], "a write ran without approval"
        assert reader.env["GITEA_TOKEN"] not in "".join(printed.values())
