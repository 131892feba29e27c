"""Answers that are compressed, or large, or many at once."""

import asyncio
import gzip
import json
import tracemalloc
import zlib

import cramjam
import httpx
import pytest
from aiohttp import web

from agent_reach.adapter import handlers
from agent_reach.adapter.workers import IN_THREAD_BYTES, Workers
from agent_reach.gateway.inbound.http.app import build_api
from agent_reach.gateway.outbound.connectors import pool
from agent_reach.shared.contracts.limits import MB
from agent_reach.shared.memory import FREE_BYTES, ByteBudget, Hold, NoRoom
from tests.gateway.rig import Rig, ending

CODINGS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": lambda data: zlib.compress(data, 1),
    "Deflate": lambda data: zlib.compress(data, 1, wbits=-15),  # as some servers send it, with no header
    "x-gzip": lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]) + b"\0\0\0",
    "br": lambda data: bytes(cramjam.brotli.compress(data, level=1)),
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
    "identity": lambda data: data,
}


def sent_as(body, codings="", content_type="application/json", status=200):
    async def answer(_request):
        headers = {"content-encoding": codings} if codings else {}
        return web.Response(body=body, status=status, content_type=content_type, headers=headers)

    return answer


def compressed(body, codings, **options):
    for coding in codings.split(", "):
        body = CODINGS[coding](body)
    return sent_as(body, codings, **options)


async def call(rig, tool, answer, timeout_s=60, **fields):
    await rig.register(capability := tool.capability(answer, **fields))
    return await rig.call(capability, timeout_s=timeout_s)


@pytest.mark.parametrize("codings", [*CODINGS, "gzip, gzip", "br, deflate, zstd"])
async def test_a_compressed_answer_is_read(rig, tool, codings):
    body = b'{"status": "shipped"%b}' % (b" " * 300_000)

    assert (await call(rig, tool, compressed(body, codings))).result == {"status": "shipped"}


@pytest.mark.parametrize(
    ("codings", "endpoint"),
    [("gzip", {}), ("gzip, gzip", {}), ("gzip, zstd", {}), ("br", {}), ("zstd, gzip", {}), ("gzip, gzip", "graphql")],
)
async def test_an_answer_that_decompresses_past_the_limit_is_never_held_whole(rig, tool, codings, endpoint):
    first, _, rest = codings.partition(", ")
    inner = CODINGS[first](bytes(100 * MB))
    capability = tool.capability(sent_as(CODINGS[rest or "identity"](inner), codings))
    if endpoint:
        capability["endpoint"] = {"type": endpoint, "url": capability["endpoint"]["url"], "query": "{ orders }"}
    await rig.register(capability)

    tracemalloc.start()
    try:
        outcome = await rig.call(capability, timeout_s=60)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert ending(outcome) == "too_large" and peak < 80 * MB


async def test_a_layer_that_is_endless_and_decodes_to_nothing_is_too_large(rig, tool):
    empty_blocks = gzip.compress(b"")[:10] + b"\0\0\0\xff\xff" * (4 * MB)

    assert ending(await call(rig, tool, sent_as(gzip.compress(empty_blocks, 1), "gzip, gzip"))) == "too_large"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (sent_as(gzip.compress(b"[1, 2, 3]" * 9)[:-9], "gzip"), "ends too soon"),
        (sent_as(b"[1, 2, 3]", "zstd"), "cannot be decompressed"),
        (compressed(b"[]", ", ".join(["gzip"] * 5)), "more than 4 times"),
        (sent_as(b"not compressed", "gzip", status=404), "HTTP 404"),
    ],
)
async def test_an_answer_that_cannot_be_decompressed_says_so(rig, tool, answer, said):
    outcome = await call(rig, tool, answer)

    assert ending(outcome) == "upstream_error" and said in outcome.error.message


async def test_a_compressed_request_is_refused_by_name(rig):
    transport = httpx.ASGITransport(build_api(rig.client, rig.gateway.wired))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as api:
        response = await api.post("/v1/tasks", content=gzip.compress(b"{}"), headers={"content-encoding": "gzip"})

    assert response.status_code == 400 and "Content-Encoding" in response.json()["detail"]


@pytest.mark.parametrize("share_reads", [False, True])
async def test_many_large_answers_take_turns_and_all_end_ok(tool, monkeypatch, share_reads):
    monkeypatch.setattr(pool, "ANSWER_BYTES", MB)
    size, sizes, grow = 900_000, [], ByteBudget.grow

    async def measured(budget, hold, wanted):
        await grow(budget, hold, wanted)
        if hold.owner == capability["name"]:
            sizes.append(budget.used)

    monkeypatch.setattr(ByteBudget, "grow", measured)
    capability = tool.capability(sent_as(bytes(size), content_type="application/octet-stream"))
    async with Rig.running(gateway={"share_reads": share_reads}) as rig:
        await rig.register(capability)
        outcomes = await rig.calls(12, capability, timeout_s=120)

    assert [each.result["bytes"] for each in outcomes] == [size] * 12
    assert size <= max(sizes) <= MB // 2 + size + 1000


async def test_a_tool_is_not_taken_for_silent_while_its_answer_waits_for_memory(rig, tool, monkeypatch):
    async def held_back(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(bytes(FREE_BYTES + 1))
        await waited.wait()  # as when the connection's buffers are full
        await response.write(bytes(FREE_BYTES))
        return response

    async def wait_once(_hold, _size):
        if not waited.is_set():
            await asyncio.sleep(3.2)  # it is the time itself that must do no harm
            waited.set()

    waited = asyncio.Event()
    monkeypatch.setattr(Hold, "reserve", wait_once)
    outcome = await call(rig, tool, held_back, policy={"read_timeout_s": 3, "retries": 0})

    assert ending(outcome) == "ok" and outcome.result["bytes"] == 2 * FREE_BYTES + 1


async def test_a_write_whose_answer_finds_no_memory_is_known_to_have_run(rig, tool, monkeypatch):
    async def full(_hold, size):
        raise NoRoom(f"No room for {size}.")

    monkeypatch.setattr(Hold, "reserve", full)
    outcome = await call(rig, tool, sent_as(bytes(MB)), method="POST")

    assert ending(outcome) == "too_large" and "ran, but" in outcome.error.message and not outcome.error.retryable


async def test_a_write_whose_answer_cannot_be_fitted_in_time_ends_ok_with_it_behind_more(rig, tool, monkeypatch):
    monkeypatch.setattr(handlers, "LAST_MOMENT_S", 60)
    monkeypatch.setattr(Workers, "run", lambda *_, **__: asyncio.Event().wait())
    body = json.dumps(["x" * IN_THREAD_BYTES]).encode()

    outcome = await call(rig, tool, sent_as(body), method="POST")

    assert (outcome.status, outcome.truncated) == ("ok", True) and outcome.more in outcome.context
    assert (await rig.client.read(outcome.more))[1] == body


@pytest.mark.slow
async def test_a_result_too_intricate_for_the_worker_ends_ok_with_it_behind_more(rig, tool):
    body = b"[%b0]" % (b"[[]]," * 3_000_000)

    outcome = await call(rig, tool, sent_as(body), timeout_s=120)

    assert (outcome.status, outcome.result["bytes"]) == ("ok", len(body)) and "too many values" in outcome.summary


@pytest.mark.slow
async def test_a_large_page_still_says_that_more_follow(rig, tool):
    page = {"items": [{"id": n, "note": "x" * 500} for n in range(2500)], "total_count": 9000, "has_more": True}

    paging = (await call(rig, tool, page)).response.paging

    assert (paging.count, paging.total, paging.has_next) == (2500, 9000, True)
