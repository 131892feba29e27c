"""`reach catalog lint`."""

import click

from agent_reach.cli.client import Gateway, with_gateway
from agent_reach.cli.exits import Exit
from agent_reach.cli.terminal import count, dim, line, output, say

_TIMEOUT_S = 65  # longer than the gateway waits for the router


@click.command()
@click.option("--strict", is_flag=True, help="Exit with 1 if anything is found.")
@with_gateway
async def lint(gateway: Gateway, strict: bool) -> Exit | None:
    """Find weak descriptions and look-alike tools, and suggest wording from real misses."""
    answer = await gateway.request("GET", "/v1/lint", timeout_s=_TIMEOUT_S)
    for each in answer["findings"]:
        say(line(f"{each['capability']} [{each['kind']}] {each['message']}"), dim(f"  {line(each['suggestion'])}"))
    checked = count(answer["capabilities"], "capability", "capabilities")
    output(answer, f"{count(answer['total'], 'finding')} in {checked}.")
    if len(answer["findings"]) < answer["total"]:
        say(f"Only the first {len(answer['findings']):,} are shown.")
    if answer["compared"] < answer["capabilities"]:
        say(f"Only the first {answer['compared']:,} capabilities were compared with each other.")
    return Exit.ERROR if strict and answer["total"] else None
