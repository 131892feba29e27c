"""A condition that the router cannot read comes back to the caller, who finishes in one more call."""

from agent_reach import Mesh, Registry
from tests.support import unique


async def test_the_caller_learns_what_was_read_and_what_was_left_over(embedded):
    registry, calls, name = Registry(), [], unique("sales.f")

    @registry.register(name=name, tags=[name], examples=["list the sales"])
    def sales(region: str | None = None, year: int | None = None):
        """List the sales"""
        calls.append((region, year))
        return [120]

    async with Mesh.connect(embedded.url) as mesh, mesh.serving(registry, drain_s=0):
        asked = await mesh.ask("list the sales in the north in 2024", tags=[name])
        assert (asked.status, asked.arguments, asked.leftover, calls) == ("needs_input", {"year": 2024}, ["north"], [])
        assert set(asked.candidates[0].parameters["properties"]) == {"region", "year"}
        assert 'Read: {"year": 2024}\nLeft over: ["north"]' in asked.context

        assert (await mesh.call(asked.capability, asked.arguments | {"region": asked.leftover[0]})).status == "ok"
    assert calls == [("north", 2024)]
