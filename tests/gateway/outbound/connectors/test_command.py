"""Command-line tools."""

import asyncio
import sys

import pytest

from agent_reach.gateway.outbound.connectors.command.connector import command_line
from agent_reach.shared.contracts.endpoints.command import CommandEndpoint
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.wire import validate
from tests.gateway.outbound.connectors.mcp_mesh import (
    READ,
    WRITE,
    declare,
    is_gone,
    job_for,
    own_connector,
    pid_in,
    probe,
)
from tests.gateway.rig import Rig, ending
from tests.support import eventually, unique

TOKEN = "tok-3f9a7c1e55"
LEAVES_A_CHILD = "sleep 60 & echo $! > child"
GIT_LOG = ["git", "log", ["-n", "{count}"], {"flag": "--stat", "when": "stat"}, ["--author={author}"], ["{paths}"]]


@pytest.fixture(scope="module")
async def rig(tmp_path_factory):
    (file := tmp_path_factory.mktemp("secret") / "token").write_text(TOKEN)
    async with Rig.running(gateway={"secrets": {"token": {"file": file, "hosts": ["process://env"]}}}) as running:
        yield running


def command(*argv, access=READ, **endpoint):
    return {"name": unique("cmd."), "summary": "x", "endpoint": {"type": "command", "argv": argv, **endpoint}, **access}


@pytest.fixture
def run(rig, tmp_path):
    async def declared_and_called(capability, arguments=None, **options):
        await declare(rig, tmp_path, capability)
        return await rig.call(capability, arguments, **options)

    return declared_and_called


def words(argv, arguments, **fields):
    return command_line(validate(CommandEndpoint, {"type": "command", "argv": argv, **fields}), arguments)[0]


async def test_an_argument_stays_one_word_whatever_it_holds(run):
    text = "你好 ; $(echo x) `echo y` * 'a' \"b\" ${secret:token} {text}"
    assert (await run(command("printf", "<%s>", "{text}"), {"text": text})).result == f"<{text}>"


async def test_stdin_and_the_catalogs_folder_reach_the_command(run, tmp_path):
    (tmp_path / "head.txt").write_text('{"a": ')
    assert (await run(command("cat", "head.txt", "-", stdin="rest"), {"rest": '"值"}'})).result == {"a": "值"}


async def test_the_environment_holds_only_what_is_declared(run):
    lines = (await run(command("env", env={"TOKEN": "${secret:token}"}))).result.split()
    assert {line.partition("=")[0] for line in lines} == {"PATH", "LANG", "TOKEN"} and "TOKEN=[redacted]" in lines
    assert ending(await run(command("true", env={"TOKEN": "${secret:token}"}))) == "upstream_auth"


@pytest.mark.parametrize(
    ("access", "meaning", "expected"),
    [
        (READ, None, "upstream_error"),
        (WRITE, None, "outcome_unknown"),
        (WRITE, "failed", "upstream_error"),
        (WRITE, "invalid_argument", "invalid_argument"),
        (READ, "empty", "empty"),
        (READ, "ok", "ok"),
    ],
)
async def test_exit_codes_mean_what_the_operator_says(run, access, meaning, expected):
    script = "echo out; echo why >&2; exit 3"
    outcome = await run(command("sh", "-c", script, access=access, exit_codes=meaning and {3: meaning}))
    assert ending(outcome) == expected and (not outcome.error or "exited with 3: why" in outcome.error.message)


async def test_endless_output_is_stopped(run):
    assert ending(await run(command("yes"))) == "too_large"


@pytest.mark.parametrize(("then", "timeout_s", "expected"), [("wait", 1, "deadline"), ("echo done", 30, "ok")])
async def test_nothing_of_a_command_outlives_its_deadline_or_its_exit(run, tmp_path, then, timeout_s, expected):
    assert ending(await run(command("sh", "-c", f"{LEAVES_A_CHILD}; {then}"), timeout_s=timeout_s)) == expected
    child = await pid_in(tmp_path / "child")
    await eventually(lambda: is_gone(child), timeout_s=5)


async def test_cancelling_kills_the_whole_group(rig, tmp_path):
    await declare(rig, tmp_path, slow := command("sh", "-c", f"{LEAVES_A_CHILD}; wait", access=WRITE))
    task_id, child = await rig.submit(slow), await pid_in(tmp_path / "child")
    assert ending(await rig.client.act(task_id, "cancel")) == "outcome_unknown"
    await eventually(lambda: is_gone(child), timeout_s=5)


async def test_nothing_outlives_a_gateway_that_is_killed(tmp_path):
    gateway = f"""
import asyncio, pathlib, uvloop
from agent_reach.gateway.outbound.connectors.command.processes import Launch, Processes
async def main():
    launch = Launch(("sh", "-c", "{LEAVES_A_CHILD}; echo; wait"), (), pathlib.Path())
    async with Processes().running(launch, "x") as child:
        print(await child.stdout.readline(), flush=True)
        await child.ended.wait()
uvloop.run(main())"""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", gateway, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
    )
    assert await process.stdout.readline()
    child = await pid_in(tmp_path / "child")
    assert not is_gone(child)
    process.kill()
    await process.wait()
    await eventually(lambda: is_gone(child), timeout_s=5)


async def test_neither_a_probe_nor_an_entry_without_a_file_runs_anything(rig, tmp_path):
    touch, origin = command("touch", str(tmp_path / "ran")), tmp_path / "catalog.yaml"
    assert await probe(rig, touch, origin) is None
    assert "not installed" in (await probe(rig, command("no-such-program"), origin)).message
    async with own_connector(rig, "command") as connector:
        assert (await connector.prepare(job_for(rig, touch))()).code == "forbidden"
    assert not (tmp_path / "ran").exists()


def test_optional_words_switches_and_lists():
    assert words(GIT_LOG, {"stat": False, "count": None}) == ["git", "log"]
    given = {"count": 0, "stat": True, "author": "-x y", "paths": ["a b", "c"]}
    assert words(GIT_LOG, given) == ["git", "log", "-n", "0", "--stat", "--author=-x y", "a b", "c"]
    assert words(["jq", "{{name}} | {a: 1}", "{n}"], {"n": -1}, allow_dash=["n"]) == ["jq", "{name} | {a: 1}", "-1"]


@pytest.mark.parametrize(
    ("argv", "arguments", "cause"),
    [
        (GIT_LOG, {"paths": ["a", "--output=x"]}, "could be read as an option"),
        (GIT_LOG, {"count": -1}, "could be read as an option"),
        (["x", "{a}{b}"], {"a": "", "b": "@file"}, "could be read as an option"),
        (["x", "-o{a}", "y"], {"a": ""}, "must not be empty"),
        (GIT_LOG, {"author": "a\0"}, "NUL"),
        (GIT_LOG, {"author": "长" * 40_000}, "over the limit"),
        (GIT_LOG, {"auther": "a"}, 'no place for the argument "auther"'),
        (["x", "{a}"], {}, 'needs the argument "a"'),
        ("wc -l {file}", {}, "give a list of words"),
        (["wc", {"file": None}], {}, "in quotes"),
        (["{program}"], {}, "must be fixed"),
        (["x", "--{name}"], {}, "choose the option"),
        (["/bin/bash", "-lc", "echo {text}"], {}, "would run as code"),
    ],
)
def test_what_could_change_the_command_is_refused(argv, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        words(argv, arguments)
