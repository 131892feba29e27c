"""`reach search` and `reach catalog`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent_reach.cli.client import gateway_options, segment, with_gateway
from agent_reach.cli.exits import Exit, exit_for
from agent_reach.cli.outcomes import candidate_rows, status_word
from agent_reach.cli.terminal import count, inert, line, print_json, table, working

if TYPE_CHECKING:
    from agent_reach.cli.gateway import Gateway

_DECISIONS = {
    "route": "A task would go to the first of these.",
    "ambiguous": "A task would be asked which of these is meant.",
    "no_route": "Nothing fits well enough.",
}
_EMPTY = "The catalog is empty; add to it with `reach catalog apply` or `reach import openapi`."


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 100), default=5, show_default=True, help="How many to show.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Consider only capabilities with this tag.")
@with_gateway
async def search(gateway: "Gateway", words: tuple[str, ...], limit: int, tags: tuple[str, ...], as_json: bool) -> Exit:
    """Rank the capabilities for TEXT, without calling any."""
    from agent_reach.shared import wire
    from agent_reach.shared.task import Search

    ranking = await gateway.search(wire.validate(Search, {"text": " ".join(words), "limit": limit, "tags": tags}))
    if as_json:
        print_json(ranking.model_dump(mode="json"))
    else:
        click.echo(f"{status_word(ranking.decision)} {_DECISIONS[ranking.decision]}")
        if ranking.candidates:
            click.echo(candidate_rows(ranking.candidates))
    return exit_for(ranking.decision)


@click.group(invoke_without_command=True)
@gateway_options
@click.pass_context
def catalog(context: click.Context, /, **_: object) -> None:
    """List, show, add or remove capabilities."""
    if context.invoked_subcommand is None:
        context.forward(list_)


@catalog.command("list")
@with_gateway
async def list_(gateway: "Gateway", as_json: bool) -> None:
    """List every capability."""
    answer = await gateway.request("GET", "/v1/capabilities")
    if as_json:
        print_json(answer)
        return
    columns = ("name", "kind", "access", "summary")
    rows = [[each[column] for column in columns] for each in answer["capabilities"]]
    click.echo(table(rows, [column.upper() for column in columns]) if rows else _EMPTY)


@catalog.command()
@click.argument("name")
@with_gateway
async def show(gateway: "Gateway", name: str, as_json: bool) -> None:
    """Show a capability, as in a catalog file."""
    import yaml

    capability = await gateway.request("GET", f"/v1/capabilities/{segment(name)}")
    if as_json:
        print_json(capability)
        return
    capability["output"] = {field: value for field, value in capability.get("output", {}).items() if value}
    stated = {
        field: value for field, value in capability.items() if value not in ("", [], {}) or field == "constraints"
    }
    click.echo(inert(yaml.safe_dump(stated, allow_unicode=True, sort_keys=False)), nl=False)


@catalog.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@with_gateway
async def apply(gateway: "Gateway", files: tuple[Path, ...], as_json: bool) -> None:
    """Add or replace the capabilities in catalog files, all or none."""
    from agent_reach.registry.files import read_catalogs

    capabilities = [each for listed in read_catalogs(files).values() for each in listed]
    with working(f"Registering {count(len(capabilities), 'capability', 'capabilities')}"):
        answer = await gateway.register(capabilities=[each.as_json() for each in capabilities])
    if as_json:
        print_json(answer)
    else:
        click.echo(f"Registered {count(len(capabilities), 'capability', 'capabilities')}.")


@catalog.command()
@click.argument("name")
@with_gateway
async def remove(gateway: "Gateway", name: str, as_json: bool) -> None:
    """Remove a capability."""
    removed = await gateway.request("DELETE", f"/v1/capabilities/{segment(name)}")
    if as_json:
        print_json(removed)
    else:
        click.echo(f"Removed {line(name)}.")
