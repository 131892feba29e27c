"""`reach catalog lint`."""

from typing import TYPE_CHECKING

import click

from agent_reach.cli.client import with_gateway
from agent_reach.cli.exits import Exit
from agent_reach.cli.terminal import count, dim, line, print_json

if TYPE_CHECKING:
    from agent_reach.cli.transport import Gateway

_TIMEOUT_S = 65  # longer than the gateway waits for the router


@click.command()
@click.option("--strict", is_flag=True, help="Exit with 1 if anything is found.")
@with_gateway
async def lint(gateway: "Gateway", strict: bool, as_json: bool) -> Exit | None:
    """Find weak descriptions and look-alike tools, and suggest wording from real misses."""
    answer = await gateway.request("GET", "/v1/lint", timeout_s=_TIMEOUT_S)
    if as_json:
        print_json(answer)
    else:
        for each in answer["findings"]:
            click.echo(line(f"{each['capability']} [{each['kind']}] {each['message']}"))
            click.echo(dim(f"  {line(each['suggestion'])}"))
        click.echo(
            f"{count(answer['total'], 'finding')} in {count(answer['capabilities'], 'capability', 'capabilities')}."
        )
        if len(answer["findings"]) < answer["total"]:
            click.echo(f"Only the first {len(answer['findings']):,} are shown.")
        if answer["compared"] < answer["capabilities"]:
            click.echo(f"Only the first {answer['compared']:,} capabilities were compared with each other.")
    return Exit.ERROR if strict and answer["total"] else None
