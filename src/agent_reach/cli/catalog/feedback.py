"""`reach feedback`."""

from typing import TYPE_CHECKING

import click

from agent_reach.cli.client import gateway_options, segment, with_gateway
from agent_reach.cli.terminal import line, print_json, table

if TYPE_CHECKING:
    from agent_reach.cli.transport import Gateway


@click.group(invoke_without_command=True)
@gateway_options
@click.pass_context
def feedback(context: click.Context, /, **_: object) -> None:
    """Teach the router where a request should go, and review or undo that."""
    if context.invoked_subcommand is None:
        context.forward(list_)


@feedback.command()
@click.argument("capability")
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--task", "task_id", metavar="ID", help="Take the words of this task.")
@with_gateway
async def add(gateway: "Gateway", capability: str, words: tuple[str, ...], task_id: str | None, as_json: bool) -> None:
    """Say that TEXT, or a task, should reach CAPABILITY."""
    if bool(words) == bool(task_id):
        raise click.UsageError("Give either TEXT or --task")
    about = {"task_id": task_id} if task_id else {"text": " ".join(words)}
    lesson = await gateway.request("POST", "/v1/feedback", {"capability": capability, **about})
    if as_json:
        print_json(lesson)
    else:
        click.echo(line(f'{capability} has learned "{lesson["text"]}". To undo: reach feedback undo {lesson["id"]}'))


@feedback.command("list")
@with_gateway
async def list_(gateway: "Gateway", as_json: bool) -> None:
    """List the corrections, newest first."""
    answer = await gateway.request("GET", "/v1/feedback")
    if as_json:
        print_json(answer)
        return
    rows = [[each["id"], each["capability"], each["principal"], each["text"]] for each in answer["feedback"]]
    click.echo(table(rows, ["ID", "CAPABILITY", "BY", "REQUEST"]) if rows else "There is no feedback yet.")


@feedback.command()
@click.argument("feedback_id", metavar="ID")
@with_gateway
async def undo(gateway: "Gateway", feedback_id: str, as_json: bool) -> None:
    """Withdraw a correction."""
    lesson = await gateway.request("DELETE", f"/v1/feedback/{segment(feedback_id)}")
    if as_json:
        print_json(lesson)
    else:
        click.echo(line(f'{lesson["capability"]} has forgotten "{lesson["text"]}".'))
