"""A router holds outlines, and loads a definition when a task needs it."""

import contextlib

import httpx
import pytest
from prometheus_client import REGISTRY

from agent_reach import Mesh
from agent_reach.router.index.definitions import DefinitionLoader
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.catalog.search_text import search_terms, search_text_digest
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import CatalogEntry
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.state.redis import RedisStore
from tests.support import unique

LINE = {f"field_{n}": {"type": "integer", "description": f"Detail number {n} of a freight line"} for n in range(200)}
SCHEMA = {
    "type": "object",
    "$defs": {"line": {"type": "object", "properties": LINE, "description": "What the container holds"}},
    "allOf": [{"properties": {"line": {"$ref": "#/$defs/line"}}}],
    "properties": {"port": {"enum": [f"port{n}" for n in range(40)], "description": "The harbour"}},
    "required": ["port"],
}


def large(name, **fields):
    endpoint = {"type": "http", "url": "http://127.0.0.1:1/"}
    return Capability(name=name, summary="Quote freight", parameters=SCHEMA, endpoint=endpoint, **fields)


@pytest.fixture
async def rig(cluster):
    topics = Topics(unique("d") + ".")
    bus = await KafkaBus.connect(cluster["REACH_KAFKA"], KafkaSettings())
    store = RedisStore(cluster["REACH_REDIS"], prefix=topics.prefix)
    await bus.ensure([topics.catalog])
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(bus.close)
        stack.push_async_callback(store.close)
        catalog = await stack.enter_async_context(Catalog.open(bus, topics.catalog, outlined=True))

        async def outlined(capability):
            entry = CatalogEntry(capability=capability, change=unique("c"), vector=b"")
            await catalog.reach(await bus.append(topics.catalog, [(capability.name, wire.dump_json(entry))]))
            return catalog.get(capability.name)

        def replica(**options):
            definitions = DefinitionLoader(bus, topics.catalog, store, **options)
            stack.push_async_callback(definitions.aclose)
            return definitions

        yield outlined, replica


async def tier_of(definitions, outline):
    def hits():
        tiers = ("memory", "redis", "log")
        return {tier: REGISTRY.get_sample_value("reach_definitions_total", {"tier": tier}) or 0 for tier in tiers}

    before = hits()
    assert (await definitions.load(outline)).parameters == SCHEMA
    (tier,) = (tier for tier, count in hits().items() if count > before[tier])
    return tier


async def test_a_definition_comes_from_the_nearest_tier_that_has_it(rig):
    outlined, replica = rig
    one, two = await outlined(large("one")), await outlined(large("two"))
    first, small = replica(), replica(memory_bytes=len(wire.dump_json(large("one"))) * 3 // 2)

    assert [await tier_of(first, each) for each in (two, one, two)] == ["log", "log", "memory"]
    assert [await tier_of(small, each) for each in (one, one, two, one)] == ["redis", "memory", "redis", "redis"]


async def test_an_outline_is_small_and_is_found_as_the_whole_is(rig):
    whole = large("freight", description="Long. " * 2000)

    outline = await rig[0](whole)

    assert len(wire.dump_json(outline)) < len(wire.dump_json(whole)) / 5
    assert (search_text_digest(outline), search_terms(outline)) == (search_text_digest(whole), search_terms(whole))


async def test_an_outline_leads_to_its_own_version_and_not_to_a_newer_one(rig):
    outlined, replica = rig
    reading, writing = await outlined(large("freight")), await outlined(large("freight", access="full"))
    definitions = replica()

    assert [(await definitions.load(each)).access for each in (reading, writing)] == ["read", "full"]


async def test_a_router_checks_arguments_against_the_whole_definition(clustered, tool):
    summary = "Quote the price of shipping a freight container by sea"
    capability = tool.capability({"price": 7}, summary=summary, parameters=SCHEMA, tags=[tag := unique("sea")])
    async with Mesh.connect(clustered.url) as mesh, httpx.AsyncClient() as http:
        await mesh.register(capability)
        wrong = await mesh.call(capability["name"], {"port": "port39", "line": {"field_199": "many"}})
        right = await mesh.ask("quote the price of shipping a freight container by sea to port39", tags=[tag])
        metrics = (await http.get(f"{clustered.running('router')[0].url}/metrics")).text

    assert wrong.error.code == "invalid_argument" and "field_199" in wrong.error.message
    assert (right.status, right.arguments) == ("ok", {"port": "port39"})
    assert 'reach_definitions_total{tier="log"}' in metrics
