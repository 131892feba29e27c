"""A data folder that has been copied, restored or damaged."""

import asyncio
import shutil
import sqlite3
import sys
import time

import pytest

from agent_reach import InvalidInput, Unavailable
from agent_reach.shared.state.sqlite import SqliteStore
from agent_reach.shared.state.sqlite.database import Database

OPEN = "import pathlib, sys, agent_reach.shared.state.sqlite.database as d; d.Database(pathlib.Path(sys.argv[1]))"


async def test_copying_the_folder_does_not_let_another_process_in(tmp_path):
    database = Database(tmp_path / "data")
    shutil.copytree(tmp_path / "data", tmp_path / "copy")
    other = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OPEN, tmp_path / "data", stderr=asyncio.subprocess.PIPE
    )
    said = (await other.communicate())[1].decode()
    database.close()

    assert "Another mesh is using the data folder" in said


def test_a_folder_vouches_for_the_time_after_a_crash_but_not_for_that_after_a_stop(tmp_path):
    database = Database(tmp_path / "data")
    shutil.copytree(tmp_path / "data", tmp_path / "crashed")
    database.close()
    write_sent_at = time.time()  # perhaps to a copy that has since been replaced by this one

    for name, vouches in (("crashed", True), ("data", False)):
        reopened = Database(tmp_path / name)
        reopened.close()
        assert (reopened.remembers_since < write_sent_at) == vouches


def test_an_emptied_file_is_not_taken_for_a_new_mesh(tmp_path):
    Database(tmp_path).close()
    (tmp_path / "mesh.sqlite").write_bytes(b"")

    with pytest.raises(InvalidInput, match=r"is empty.*restore"):
        Database(tmp_path)
    (tmp_path / "mesh.sqlite").unlink()
    Database(tmp_path).close()


async def test_a_damaged_page_is_named_as_damage(tmp_path):
    Database(tmp_path).close()
    connection = sqlite3.connect(tmp_path / "mesh.sqlite")
    (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'keys'").fetchone()
    (size,) = connection.execute("PRAGMA page_size").fetchone()
    connection.close()
    content = bytearray((tmp_path / "mesh.sqlite").read_bytes())
    content[(page - 1) * size : page * size] = bytes(size)
    (tmp_path / "mesh.sqlite").write_bytes(content)

    store = SqliteStore(Database(tmp_path), prefix="")
    with pytest.raises(Unavailable, match="is damaged; restore it"):
        await store.put("key", "value", kept_s=60)
    await store.close()
