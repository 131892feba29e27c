"""Each service's peak memory under answers that decompress to 1 GB, and under 140 answers of 15.7 MB at once.

Run as a module, this is the tool that gives those answers.
"""

import asyncio
import contextlib
import json
import random
import re
import sys
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil
from aiohttp import web
from local_infra import free_ports

from agent_reach import Mesh, Overloaded
from benchmarks.overhead.bench import Bench, listening, order_tool, register
from tests.support.deployment import Deployment

LIMIT_MB = 500
AT_ONCE, LARGE_BYTES, BOMBS = 140, 15_700_000, 20
TIMEOUT_S = 40
SAMPLE_EVERY_S = 0.02


async def measure(bench: Bench) -> None:
    (port,) = free_ports(1)
    bench.spawn(sys.executable, "-m", __name__, port, PYTHONPATH=str(Path(__file__).parents[2] / "deploy" / "local"))
    await listening(port)
    tools = [order_tool(f"http://127.0.0.1:{port}/{path}", name=path) for path in ("bomb", "large", "small")]
    for form in ("cluster", "embedded"):
        mesh = bench.mesh(embedded=form == "embedded")
        await register(mesh, *tools)
        async with Mesh.connect(mesh.url) as client:
            for name, count, what in (
                ("bomb", BOMBS, "answers of 1 GB, gzipped twice"),
                ("large", AT_ONCE, "answers of 15.7 MB"),
            ):
                with peaks_of(mesh) as peaks:
                    endings, beside = await _flood(client, name, count)
                load = f"{count} {what}, {form}"
                for service, peak in peaks.items():
                    bench.table.add(f"Peak MB of {service}: {load}", peak / 1e6, "the limit", LIMIT_MB)
                bench.table.note(f"Outcomes: {load}", f"{_listed(endings)}. Small calls beside them: {_listed(beside)}")
        for process in mesh.everything:
            process.kill()


async def _flood(client: Mesh, name: str, count: int) -> tuple[Counter[str], Counter[str]]:
    """How `count` calls at once ended, and how the small ones did that were made meanwhile."""

    async def ending(capability: str, number: int, timeout_s: float) -> str:
        try:
            outcome = await client.call(capability, {"order_id": str(number)}, timeout_s=timeout_s)
        except Overloaded:
            return "overloaded"
        return outcome.error.code if outcome.error else outcome.status

    flood = asyncio.gather(*(ending(name, number, TIMEOUT_S) for number in range(count)))
    beside = Counter[str]()
    while not flood.done():
        beside[await ending("small", beside.total(), 5)] += 1
        await asyncio.wait([flood], timeout=0.25)
    return Counter(await flood), beside


def _listed(endings: Counter[str]) -> str:
    return ", ".join(f"{count} `{ending}`" for ending, count in endings.most_common())


@contextlib.contextmanager
def peaks_of(mesh: Deployment) -> Iterator[dict[str, int]]:
    """By service, in bytes: the most that its own high-water mark and those of its children added up to.

    The kernel keeps the marks, so no spike is missed. They need not coincide, so the sum is an upper bound.
    """
    names = {"up": "all four in one process"}
    services = {
        names.get(name, f"the {name}"): psutil.Process(each.popen.pid)
        for name in mesh.processes
        for each in mesh.running(name)
    }
    peaks, stop = dict.fromkeys(services, 0), threading.Event()

    def sample() -> None:
        while not stop.wait(SAMPLE_EVERY_S):
            for name, process in services.items():
                peaks[name] = max(peaks[name], sum(map(_high_water_bytes, [process.pid, *_workers(process.pid)])))

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield peaks
    finally:
        stop.set()
        sampler.join()
    if dead := [name for name, process in services.items() if not _high_water_bytes(process.pid)]:
        raise RuntimeError(f"{', '.join(dead)} died.")


def _workers(pid: int) -> list[int]:
    """Not a child that has only just been forked, which shows its parent's memory as its own."""
    with contextlib.suppress(OSError):
        children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        own = Path(f"/proc/{pid}/cmdline").read_bytes()
        return [child for child in children if Path(f"/proc/{child}/cmdline").read_bytes() != own]
    return []


def _high_water_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def _bomb() -> bytes:
    inner, zeros = zlib.compressobj(wbits=31), bytes(2**24)
    return zlib.compress(b"".join([*(inner.compress(zeros) for _ in range(64)), inner.flush()]), 9, wbits=31)


def _orders() -> bytes:
    rng, orders, size = random.Random(0), [], 0
    while size < LARGE_BYTES:
        order = {"id": f"AB{rng.getrandbits(30)}", "city": rng.choice(["Oslo", "Lyon", "Porto"])}
        order |= {"buyer": f"user{rng.getrandbits(20)}", "note": "Leave it with a neighbour if nobody is in."}
        orders.append(json.dumps(order | {"total": rng.randrange(10**5) / 100}))
        size += len(orders[-1]) + 1
    return b'{"orders":[%b]}' % ",".join(orders).encode()


def _serve(port: int) -> None:
    bomb, orders = _bomb(), memoryview(_orders())

    async def answer(request: web.Request) -> web.StreamResponse:
        if request.path == "/small":
            return web.json_response({"status": "shipped"})
        if request.path == "/bomb":
            return web.Response(body=bomb, content_type="application/json", headers={"content-encoding": "gzip, gzip"})
        response = web.StreamResponse(headers={"content-type": "application/json"})
        if int(request.query["order_id"]) % 2:  # the other half do not say how long they are
            response.content_length = len(orders)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            for start in range(0, len(orders), 2**16):
                await response.write(orders[start : start + 2**16])
        return response

    app = web.Application()
    app.router.add_get("/{name}", answer)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
