"""Tasks a second routed by their words over a large catalog, beside what the embedder alone manages."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_reach.router.tuning.labelled import read_set
from agent_reach.shared.models.embedding import load_embedder
from agent_reach.shared.settings.routing import EmbeddingSettings
from benchmarks.overhead.bench import Bench, register

TOOLS, TASKS = 4076, 600

_VERBS = "find list count compare estimate translate summarise check rank forecast convert trace".split()  # noqa: SIM905
_KINDS = "annual daily urban rural medical legal marine electric organic digital public private foreign".split()  # noqa: SIM905
_THINGS = """invoices flights recipes patents vaccines harvests tariffs lectures parcels rentals concerts licences
    earthquakes salaries donations repairs permits forests satellites paintings mortgages elections shipments
    vehicles museums pensions contracts""".split()  # noqa: SIM905


def made_up(count: int) -> tuple[list[dict[str, Any]], list[str]]:
    """Tools, and a request for each."""
    triples = random.Random(1).sample(list(itertools.product(_VERBS, _KINDS, _THINGS)), count)
    tools = [{"name": ".".join(each), "summary": "{} the {} {} of a region".format(*each)} for each in triples]
    return tools, ["Could you {} the {} {} for the north, and tell me what you get?".format(*each) for each in triples]


def _read(folder: Path) -> tuple[list[dict[str, Any]], list[str]]:
    tools, queries = read_set(folder)
    return [tool.as_json() for tool in tools], [query.text for query in queries]


def numbered(texts: list[str]) -> Iterator[str]:
    """No text comes twice, so that no cache helps."""
    return (f"{text} (ticket {number})" for number, text in enumerate(itertools.cycle(texts)))


async def measure(bench: Bench) -> None:
    tools, requests = _read(bench.routing_set) if bench.routing_set else made_up(TOOLS)
    endpoint = {"type": "http", "url": await bench.tool()}
    await register(mesh := bench.mesh(), *(tool | {"endpoint": endpoint} for tool in tools))
    caller, embedder = await bench.caller(mesh.prefix), await load_embedder(EmbeddingSettings())
    texts, statuses = numbered(requests), Counter[str]()

    async def ask() -> None:
        statuses[(await caller.send(text=next(texts)))["status"]] += 1

    await caller.flat_out(TASKS, work=ask)
    for _ in range(bench.rounds):
        ours = await caller.flat_out(TASKS, work=ask)
        some, began = list(itertools.islice(texts, TASKS)), time.perf_counter()
        await embedder.embed(some)
        measure = f"Tasks a second by words, over {len(tools):,} tools"
        bench.table.add(measure, ours, "the embedder", TASKS / (time.perf_counter() - began))
    bench.table.note("How those ended", ", ".join(f"{n / statuses.total():.0%} {s}" for s, n in statuses.most_common()))
