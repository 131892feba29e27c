"""`reach session`."""

import click

from agent_reach.cli.client import Gateway, segment, with_gateway
from agent_reach.cli.terminal import count, output, say, table


@click.command()
@click.argument("name", metavar="ID")
@with_gateway
async def session(gateway: Gateway, name: str) -> None:
    """Show a session's tokens, raw and kept, step by step."""
    answer = await gateway.request("GET", f"/v1/sessions/{segment(name)}")
    rows = []
    for number, each in enumerate(answer["steps"], 1):
        called = (each["capability"] or "", each["status"], each["source"] or "")
        share = each["tokens"] / max(answer["tokens"], 1)
        rows.append(
            [number, *called, f"{each['raw_tokens']:,}", f"{each['tokens']:,}", f"{share:.0%}", each["task_id"]]
        )
    output(answer, table(rows, ["#", "CAPABILITY", "STATUS", "SOURCE", "RAW", "KEPT", "SHARE", "TASK"]))
    say(f"{count(len(rows), 'step')} kept {count(answer['tokens'], 'token')} of {answer['raw_tokens']:,} raw.")
