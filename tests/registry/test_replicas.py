"""Two registries on real Kafka and Redis."""

import asyncio
import contextlib

import pytest

from agent_reach import Mesh, host
from agent_reach.shared.contracts.errors import Forbidden
from agent_reach.shared.settings import Settings
from tests.gateway.rig import Rig
from tests.registry.public import held, import_source
from tests.registry.shop import Shop
from tests.support import eventually, unique


@pytest.fixture(scope="module")
def settings(cluster):
    options = {"partitions": 1, "session_timeout_s": 6}
    servers = {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"]}
    return {**servers, "prefix": unique("t") + ".", "kafka_options": options}


@pytest.fixture(scope="module")
async def rig(settings):
    async with Rig.running(["gateway"], **settings) as running:
        yield running


@contextlib.asynccontextmanager
async def registry(settings, **more):
    async with host.start(Settings.model_validate({"drain_s": 0, **settings, **more}), ["registry"]) as node:
        yield node.runtime


async def test_a_rebalance_in_the_middle_of_an_import_undoes_nothing(rig, settings, tool):
    """The slow import keeps all that follows it uncommitted, so the partition's next owner is given it all again."""
    slow, shop = Shop(tool, "pay"), Shop(tool, "pay", "ship")
    versions = [tool.capability(shop.serve) | {"name": "kept", "version": str(number)} for number in range(6)]
    catalog = rig.runtime.catalog
    async with contextlib.AsyncExitStack() as first:
        await first.enter_async_context(registry(settings))
        await import_source(rig, **slow.source())
        slow.answering.clear()
        slow.operations["pay"] = "Pay a bill"
        importing = asyncio.create_task(rig.client.register(load=slow.source(), patience_s=60))
        await eventually(lambda: len(slow.fetches) == 2)
        for each in versions:
            await rig.register(each)
        await import_source(rig, **shop.source())
        await rig.client.register(remove=[shop.name("ship")], disable=[slow.name("pay")])
        before = catalog.offset

        async with registry(settings) as second:
            while len(slow.fetches) == 2:  # until the partition has gone to another member
                async with registry(settings):
                    await asyncio.wait([importing], timeout=0.5)
            slow.answering.set()
            await importing
            await first.aclose()
            await rig.client.register(capabilities=[versions[0] | {"name": "last"}], patience_s=60)
            await second.catalog.catch_up()

            assert catalog.offset == second.catalog.offset == before + 2  # the import once, and "last"
            assert catalog.get("kept").version == "5" and list(held(rig, shop.namespace)) == ["pay"]
            paying = catalog.entries[slow.name("pay")]
            assert paying.disabled and paying.capability.summary == "Pay a bill"

            async with Mesh.connect(f"kafka://{settings['kafka']}", prefix=settings["prefix"]) as mesh:
                with pytest.raises(Forbidden, match="starts a process"):
                    command = {"type": "command", "argv": ["true"]}
                    await mesh.register({"name": "run", "summary": "x", "access": "read", "endpoint": command})


async def test_an_import_whose_registry_stops_is_finished_by_the_next(rig, settings, tool):
    shop = Shop(tool, "pay")
    shop.answering.clear()
    async with registry(settings):
        importing = asyncio.create_task(rig.client.register(load=shop.source(), patience_s=60))
        await eventually(lambda: shop.fetches)
    shop.answering.set()

    async with registry(settings):
        assert (await importing).added == [shop.name("pay")]


async def test_a_source_that_one_registry_has_fetched_is_not_due_at_another(rig, settings, tool):
    hourly, clock = Shop(tool, "pay"), Shop(tool, "pay")
    async with registry(settings), registry(settings):
        await import_source(rig, **hourly.source(refresh_s=3600))
        await import_source(rig, **clock.source(refresh_s=0.1))
        await eventually(lambda: len(clock.fetches) > 5)  # both registries have looked for due sources many times

        assert len(hourly.fetches) == 1
