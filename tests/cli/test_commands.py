"""The commands that use a running gateway."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
import yaml
from aiohttp import web
from local_infra import free_ports

from agent_reach import Mesh
from agent_reach.cli import reach as reach_command
from tests.cli.running import finish, on_terminal, run, start
from tests.support import eventually, unique

ESCAPES = "[bold red]hi[/] \x1b]0;title\x07 \x1b[2J \x9b2J"


@pytest.fixture
def env(embedded):
    return {"REACH_URL": embedded.url}


@pytest.fixture
def reach(env):
    return lambda *arguments, **options: run(*arguments, env=env, **options)


@pytest.fixture
async def offer(embedded, tool):
    async with Mesh.connect(embedded.url) as mesh:

        async def register(answer, **fields):
            capability = tool.capability(answer, **fields)
            await mesh.register(capability)
            return capability

        yield register


async def test_ask_and_search_find_the_tool_and_exit_by_the_status(reach, offer):
    tag = unique("tag")
    port = {"type": "object", "properties": {"port": {"enum": ["Brest", "Dover"]}}, "required": ["port"]}
    tides = await offer({"high": "06:12"}, summary="Get the time of high tide in a port", parameters=port, tags=[tag])

    found, incomplete, lost, ranked = await asyncio.gather(
        reach("ask", "when is high tide in Dover?", "--tag", tag),
        reach("ask", "when is high tide in the port?", "--tag", tag, "--json"),
        reach("ask", "compose a sonnet about chess", "--tag", tag),
        reach("search", "time", "of", "high", "tide", "--tag", tag),
    )

    assert found.code == 0 and found.out.startswith(f'ok {tides["name"]} {{"port": "Dover"}}\n{{"high": "06:12"}}\n')
    assert (incomplete.code, incomplete.json["missing"][0]["name"]) == (3, "port")
    assert lost.code == 4 and lost.out.startswith("no_route") and tides["name"] in lost.out
    assert ranked.code == 0 and tides["name"] in ranked.out.splitlines()[1]


async def test_call_reads_pairs_by_the_schema_or_takes_json(reach, offer, tool):
    parameters = {"type": "object", "properties": {"agent": {"type": "string"}, "level": {"type": "integer"}}}
    lookup = await offer({"found": True}, parameters=parameters)

    # In turn, since identical reads in flight share one call.
    pairs = await reach("call", lookup["name"], "agent=007", "level=007", "--json")
    inline = await reach("call", lookup["name"], '{"agent": "007", "level": 7}', "--json")
    piped = await reach("call", lookup["name"], "-", "--json", stdin=b'\xef\xbb\xbf{"agent": "007", "level": 7}\r\n')

    assert [each.json["arguments"] for each in (pairs, inline, piped)] == [{"agent": "007", "level": 7}] * 3
    assert [seen.query for seen in tool.requests(lookup)] == [{"agent": "007", "level": "7"}] * 3


async def test_a_held_task_runs_only_once_it_is_approved(reach, offer, tool):
    wipe = await offer({"wiped": True}, method="POST", access="full")
    held = await asyncio.gather(*(reach("call", wipe["name"], "--json") for _ in range(3)))
    first, second, third = (each.json["task_id"] for each in held)
    shown, rejected, cancelled = await asyncio.gather(
        reach("task", "show", first), reach("task", "reject", second), reach("task", "cancel", third)
    )
    assert [each.code for each in (*held, shown, rejected, cancelled)] == [8, 8, 8, 8, 0, 0]
    assert f"reach task approve {first}" in shown.out and not tool.requests(wipe)

    approved = await reach("task", "approve", first, "--json")

    assert (approved.code, approved.json["result"], len(tool.requests(wipe))) == (0, {"wiped": True}, 1)
    too_late, denied = await asyncio.gather(reach("task", "cancel", first), reach("task", "show", second))
    assert (too_late.code, denied.code) == (1, 5)
    assert too_late.err == "error: Nothing was cancelled: the task had already ended as ok.\n"


async def test_ctrl_c_names_the_task_and_cancelling_a_write_says_that_it_may_have_run(reach, env, offer, tool):
    stuck = await offer(lambda _: asyncio.Event().wait(), method="POST", timeout_s=60)
    process = await start("call", stuck["name"], env=env)
    await eventually(lambda: tool.requests(stuck))

    process.send_signal(signal.SIGINT)

    ran = await finish(process)
    assert ran.code == 130 and "Traceback" not in ran.err
    cancelled = await reach(*ran.err.split("`")[1].split()[1:])
    assert cancelled.code == 7 and "outcome_unknown" in cancelled.out


async def test_more_gives_the_exact_bytes_of_all_pages_and_ends_quietly_on_a_closed_pipe(reach, env, offer):
    body = "茶 is tea.\r\n".encode() * 100_000

    async def answer(_):
        return web.Response(body=body, content_type="text/plain")

    task_id = (await reach("call", (await offer(answer, timeout_s=60))["name"], "--no-wait")).out.strip()
    handle = (await reach("task", "show", task_id, "--wait", "--json")).json["more"]

    assert (await reach("more", handle)).raw == body
    assert (await reach("more", handle, "--json")).json["text"] == body.decode()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as head:  # noqa: ASYNC220
        process = await start("more", handle, env=env, stdout=head.stdin)
    ran = await finish(process)
    assert (ran.code, ran.err) == (141, "")


async def test_text_from_a_tool_cannot_drive_the_terminal(reach, env, offer):
    async def answer(_):
        return web.Response(text=f"{ESCAPES}\n" + "Then it goes on. " * 1000)

    name = (await offer(answer, summary=ESCAPES))["name"]
    as_json = await reach("call", name, "--json")
    commands = [
        ("call", name),
        ("more", as_json.json["more"]),
        ("catalog",),
        ("call", ESCAPES),
        ("task", "show", ESCAPES),
    ]

    screens = await asyncio.gather(*(on_terminal(*each, env=env | {"COLUMNS": "400"}) for each in commands))

    for shown in (*screens, as_json.out):
        assert "[bold red]hi[/]" in shown
        assert not any(active in shown for active in ("\x1b]", "\x07", "\x1b[2J", "\x9b"))


async def test_a_catalog_file_is_applied_listed_shown_and_removed(reach, embedded, tool, tmp_path):
    capability = tool.capability({}, summary="查询订单状态")
    name, file = capability["name"], tmp_path / "catalog.yaml"
    file.write_text(yaml.safe_dump({"capabilities": [capability]}, allow_unicode=True), "utf-8-sig", newline="\r\n")

    assert (await reach("catalog", "apply", file)).out == "Registered 1 capability.\n"

    bare, listed, shown = await asyncio.gather(
        reach("catalog"), run("catalog", "--url", embedded.url, "--json", "list"), reach("catalog", "show", name)
    )
    rows = [row.split() for row in bare.out.splitlines()]  # other tests' capabilities may add a column
    assert [name, "tool", "read", "查询订单状态"] in [[*row[:3], *row[-1:]] for row in rows]
    assert name in [each["name"] for each in listed.json["capabilities"]]
    assert yaml.safe_load(shown.out)["endpoint"]["url"] == capability["endpoint"]["url"]
    assert (await reach("catalog", "remove", name)).code == 0
    assert f'no capability named "{name}"' in (await reach("catalog", "show", name)).sentence


async def test_one_bad_file_keeps_the_others_from_being_applied(reach, tool, tmp_path):
    good = tool.capability({})
    (tmp_path / "a.json").write_text(json.dumps({"capabilities": [good]}))
    (tmp_path / "b.yaml").write_text("capabilities:\n  - name: b\n    sumary: Misspelt\n")

    ran = await reach("catalog", "apply", tmp_path / "a.json", tmp_path / "b.yaml")

    assert "b.yaml, line 3: capabilities.0.sumary" in ran.sentence
    assert (await reach("catalog", "show", good["name"])).code == 1


async def test_an_import_is_named_after_its_file_shows_progress_and_lists_what_it_skipped(reach, env, tool, tmp_path):
    paths = {"/zebras": {"get": {"operationId": "zebras"}}, "/broken": {"$ref": "#/nowhere"}}
    stem, document = unique("zoo"), json.dumps({"openapi": "3.0.0", "paths": paths})
    file = tmp_path / f"{stem} api.json"
    file.write_text(document)
    from_stdin = ("import", "openapi", "-", "--namespace", stem, "--json")

    shown, piped, serverless = await asyncio.gather(
        on_terminal("import", "openapi", file, "--base-url", tool.url, env=env),
        reach(*from_stdin, "--base-url", tool.url, stdin=document.encode()),
        reach(*from_stdin, stdin=document.encode()),
    )

    assert f"Importing {stem}-api" in shown and f"Imported 1 operation as {stem}-api.*" in shown
    assert "/broken" in shown.partition("Skipped 1:")[2]
    assert (piped.json["imported"], piped.err) == ([f"{stem}.zebras"], "")
    assert "--base-url" in serverless.sentence


async def test_a_dead_letter_is_listed_shown_and_replayed(reach, offer):
    name = unique("late.")
    assert (await reach("call", name, "city=北京")).code == 4

    async def listed():
        return (await reach("dead-letters", "list", "--capability", name, "--since", "1h", "--json")).json["letters"]

    (letter,) = await eventually(listed)
    bare, shown = await asyncio.gather(reach("dead-letters"), reach("dead-letters", "show", letter["id"]))
    assert name in bare.out and '"city": "北京"' in shown.out
    await offer({"sky": "clear"}, name=name)

    replayed = await reach("dead-letters", "replay", "--capability", name)
    again = await reach("dead-letters", "replay", 10**9, letter["id"], "--json")

    assert replayed.code == 0 and replayed.out.startswith(f"{letter['id']}  ok ")
    missing, repeated = again.json["replays"]
    assert (again.code, missing["problem"]["code"]) == (1, "not_found")
    assert repeated["outcome"]["task_id"] in replayed.out


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["aks"], 2, "No such command"),
        (["ask", "hello", "--budget", "1"], 2, "--budget"),
        (["ask", " "], 1, '"text"'),
        (["ask", "caf\udce9"], 1, "not UTF-8"),
        (["ask", "hello", "--timeout", "nan"], 1, "timeout_s"),
        (["ask", "hello", "--url", "localhost:8400"], 1, "--url"),
        (["call", "x", "{'a': 1}"], 1, "not valid UTF-8 JSON"),
        (["more", "gone"], 1, "There is no result gone"),
        (["task", "show", "gone"], 1, "There is no task gone"),
        (["import", "openapi", "/no/such.json"], 1, "cannot be read"),
        (["dead-letters", "replay"], 2, "--all"),
        (["dead-letters", "list", "--since", "lately"], 2, "such as 15m"),
    ],
)
async def test_a_mistake_is_one_sentence(reach, arguments, code, cause):
    ran = await reach(*arguments)

    assert cause in ran.sentence and ran.code == code


@pytest.mark.parametrize("arguments", [["ask", "hello"], ["more", "x"]])
async def test_with_no_mesh_it_says_how_to_start_one(arguments):
    ran = await run(*arguments, "--url", f"http://127.0.0.1:{free_ports(1)[0]}")

    assert "reach up" in ran.sentence and ran.code == 9


async def test_help_imports_nothing_heavy():
    ran = await run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {each.rpartition("|")[2].strip() for each in ran.err.splitlines()}
    assert "dead-letters" in ran.out and "click" in imported
    assert not imported & {"pydantic", "aiohttp", "rich", "numpy", "asyncio", "yaml"}


async def test_help_lists_every_command_in_one_of_five_groups():
    sections = [each.splitlines() for each in (await run("--help")).out.split("\n\n")[-5:]]

    listed = {row.split()[0]: heading.rstrip(":").lower() for heading, *rows in sections for row in rows}
    assert [heading for heading, *_ in sections] == ["Run:", "Tasks:", "Catalog:", "Operate:", "Evaluate:"]
    assert listed.keys() == reach_command.commands.keys()
    assert [listed[name] for name in ("up", "ask", "import", "doctor", "eval")] == list(dict.fromkeys(listed.values()))
