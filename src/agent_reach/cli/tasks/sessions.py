"""`reach session`."""

from typing import TYPE_CHECKING

import click

from agent_reach.cli.client import segment, with_gateway
from agent_reach.cli.terminal import count, print_json, table

if TYPE_CHECKING:
    from agent_reach.cli.transport import Gateway


@click.command()
@click.argument("name", metavar="ID")
@with_gateway
async def session(gateway: "Gateway", name: str, as_json: bool) -> None:
    """Show a session's tokens, raw and kept, step by step."""
    answer = await gateway.request("GET", f"/v1/sessions/{segment(name)}")
    if as_json:
        print_json(answer)
        return
    rows = []
    for number, each in enumerate(answer["steps"], 1):
        said = (each["capability"] or "", each["status"], each["source"] or "")
        share = each["tokens"] / max(answer["tokens"], 1)
        rows.append([number, *said, f"{each['raw_tokens']:,}", f"{each['tokens']:,}", f"{share:.0%}", each["task_id"]])
    click.echo(table(rows, ["#", "CAPABILITY", "STATUS", "SOURCE", "RAW", "KEPT", "SHARE", "TASK"]))
    click.echo(f"{count(len(rows), 'step')} kept {count(answer['tokens'], 'token')} of {answer['raw_tokens']:,} raw.")
