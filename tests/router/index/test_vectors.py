"""One contract for both stores. Qdrant runs in its client's local mode."""

import zlib

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient

from agent_reach.router.index.qdrant import QdrantVectors
from agent_reach.router.index.searcher import Finder
from agent_reach.router.index.vectors import NumpyVectors
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.models.embedding import normalised
from tests.router.small_catalogs import tool

TOOLS = [tool(f"t{number}", f"word{number} group{number % 7}", tags=[f"g{number % 50}"]) for number in range(200)]


class Hashing:
    model = "hashing"

    async def embed(self, texts):
        return normalised(
            np.array([np.random.default_rng(zlib.crc32(each.encode())).normal(size=16) for each in texts])
        )


def qdrant(client=None):
    return QdrantVectors(client or AsyncQdrantClient(":memory:"), prefix="test.", model=Hashing.model)


async def finder_on(store, tools=TOOLS):
    finder = Finder(Hashing(), store)
    await finder.update([(each, None) for each in tools], [], {})
    return finder


async def ranked(finder, query="word3 group3", tags=(), usable=lambda _: True, limit=5):
    found = await finder.shortlist(query, tags=tags, usable=usable, limit=limit)
    return [(each.capability.name, pytest.approx(each.score, abs=1e-4)) for each in found.matches]


@pytest.fixture(params=[NumpyVectors, qdrant])
def store(request):
    return request.param()


async def test_a_store_ranks_as_a_full_comparison_does(store):
    finder, full = await finder_on(store), await finder_on(NumpyVectors())
    for options in ({}, {"tags": ["g9"]}, {"usable": lambda each: each.name.endswith("77")}):
        best = (await ranked(full, limit=len(TOOLS), **options))[:5]
        assert best and await ranked(finder, **options) == best


async def test_a_store_follows_changes(store):
    finder, changed = await finder_on(store, []), tool("t1", "something else")
    assert await ranked(finder) == []
    await finder.update([(each, None) for each in TOOLS[:3]], [], {})
    await finder.update([(changed, None)], ["t0"], {})
    assert await ranked(finder) == await ranked(await finder_on(NumpyVectors(), [changed, TOOLS[2]]))


async def test_qdrant_is_refilled_from_the_catalog():
    store = qdrant()
    finder = await finder_on(store, TOOLS[:9])
    before = await ranked(finder)
    await finder_on(qdrant(store.client), TOOLS[:2])  # a replica with another view removes the rest
    assert (await store.client.count(store.collection)).count == 2
    assert await ranked(finder) == before

    await store.client.delete_collection(store.collection)
    with pytest.raises(Unavailable, match="REACH_QDRANT"):
        await ranked(finder)
    assert await ranked(finder) == before
