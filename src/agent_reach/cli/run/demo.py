"""`reach demo`: the main job from end to end, in this process."""

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import click

from agent_reach.cli.outcomes import describe
from agent_reach.cli.terminal import count, dim, print_json, table
from agent_reach.shared.contracts.errors import ReachError

if TYPE_CHECKING:
    from agent_reach.gateway.mesh_client import MeshClient
    from agent_reach.sdk.registry import Registry
    from agent_reach.shared.contracts.outcome import Outcome

BUDGET_TOKENS = 150


class Scene(NamedTuple):
    title: str
    text: str
    status: str
    capability: str | None


SCENES = (
    Scene(
        "Words find the tool, and its bulky result is shrunk",
        "what is the status and delivery date of order AB123456?",
        "ok",
        "shop.get_order",
    ),
    Scene(
        "A missing argument is asked for, not invented",
        "what is the status of my order?",
        "needs_input",
        "shop.get_order",
    ),
    Scene("A Python agent is reached the same way", "how long should I brew green tea?", "ok", "tea.advisor"),
    Scene("When nothing fits, the answer comes at once", "book me a flight to Tokyo", "no_route", None),
)
_NEXT = (
    ("reach up", "start a mesh, and then in another terminal:"),
    ("reach import openapi FILE", "give it your own API"),
    ('reach ask "..."', "and ask"),
)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the outcomes as JSON.")
def demo(as_json: bool) -> None:
    """See the mesh at work, with nothing to set up."""
    import asyncio

    say: Callable[[str], None] = (lambda _text: None) if as_json else click.echo
    outcomes = asyncio.run(_play(say))
    if as_json:
        print_json({"outcomes": [outcome.model_dump(mode="json") for outcome in outcomes]})
    for scene, outcome in zip(SCENES, outcomes, strict=True):
        if (outcome.status, outcome.capability) != (scene.status, scene.capability):
            raise ReachError(
                f'The demo went wrong: "{scene.text}" should end as {scene.status} ({scene.capability or "no tool"}), '
                f"and ended as {outcome.status} ({outcome.capability or 'no tool'})."
            )
    say(f"\nAll {len(SCENES)} tasks ended as expected. Next:\n{table(_NEXT, indent=2)}")


def _agents() -> "Registry":
    from pydantic import Field

    from agent_reach.sdk.registry import Registry

    registry = Registry()

    @registry.register(name="tea.advisor")
    def advise(tea: Annotated[Literal["green", "oolong", "black"], Field(description="The kind of tea")]) -> str:
        """Advise how long and how hot to brew a tea"""
        minutes, celsius = {"green": (2, 80), "oolong": (3, 90), "black": (4, 100)}[tea]
        return f"Brew {tea} tea for {minutes} minutes at {celsius} degrees Celsius."

    return registry


async def _play(say: Callable[[str], None]) -> list["Outcome"]:
    say(click.style("Agent-Reach demo", bold=True))
    say(dim("Starting a mesh in this process. The first run downloads a small embedding model."))

    from agent_reach import host
    from agent_reach.cli.run.demo_shop import running_shop
    from agent_reach.sdk.provider import Provider
    from agent_reach.shared.settings import Settings, read_settings

    # Of the user's settings only the model's count, since they may be the only way to get one.
    settings = Settings(embedding=read_settings(kafka=None, redis=None).embedding)
    async with running_shop() as shop, host.start(settings) as node:
        assert node.gateway is not None  # the gateway is among the four
        client = node.gateway.client
        imported = await _import(client, f"{shop}/openapi.json")
        async with Provider(node.gateway.providers, _agents(), None).running(client, drain_s=0):
            say(f"\nImported {count(imported, 'operation')} from {shop}/openapi.json, and registered a Python agent:")
            say(table([(each.name, each.summary) for each in client.capabilities()], indent=2))
            return [await _show(client, number, scene, say) for number, scene in enumerate(SCENES, 1)]


async def _import(client: "MeshClient", url: str) -> int:
    import aiohttp

    from agent_reach.shared.contracts.sources import Import

    async with aiohttp.request("GET", url) as response:
        description = Import(type="openapi", document=await response.text(), namespace="shop")
    return len((await client.register(load=description)).registered)


async def _show(client: "MeshClient", number: int, scene: Scene, say: Callable[[str], None]) -> "Outcome":
    from agent_reach.shared.contracts.task import Task

    say(click.style(f"\n{number}. {scene.title}", bold=True))
    say(click.style(f'   > "{scene.text}"', fg="cyan"))
    outcome = await client.run(Task(text=scene.text, budget_tokens=BUDGET_TOKENS))
    lines = list(describe(outcome))
    if outcome.truncated:
        lines.append(dim(f"The shop sent {outcome.raw_tokens:,} tokens; a model would read {outcome.tokens:,}."))
    say(textwrap.indent("\n".join(lines), "   "))
    return outcome
