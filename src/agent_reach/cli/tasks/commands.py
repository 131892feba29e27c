"""`reach ask`, `reach call`, `reach task` and `reach more`."""

import base64
import contextlib
import re
import sys
from typing import Any

import click

from agent_reach.cli.client import Gateway, segment, with_gateway
from agent_reach.cli.exits import Exit
from agent_reach.cli.outcomes import awaiting, report
from agent_reach.cli.terminal import inert, line, output, print_json, to_json, wants_json
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import Conflict, NotFound

_TASK_OPTIONS = (
    click.Option(["--tag", "tags"], multiple=True, metavar="TAG", help="Consider only capabilities with this tag."),
    click.Option(["--session"], metavar="ID", help="The conversation that the task belongs to."),
    click.Option(["--user"], metavar="ID", help="The end user on whose behalf you ask."),
    click.Option(["--source"], metavar="NAME", help="The platform or channel that the task comes from."),
    click.Option(["--timezone"], metavar="ZONE", help='Where "tomorrow" is worked out, such as Asia/Shanghai.'),
    click.Option(["--idempotency-key"], metavar="KEY", help="One key within 24 hours gives one task."),
    click.Option(
        ["--timeout", "timeout_s"],
        type=click.FloatRange(0, limits.MAX_TIMEOUT_S, min_open=True),
        metavar="SECONDS",
        help="The deadline.  [default: the capability's, else 12]",
    ),
    click.Option(
        ["--budget", "budget_tokens"],
        type=click.IntRange(limits.MIN_BUDGET_TOKENS, limits.MAX_BUDGET_TOKENS),
        metavar="TOKENS",
        help="The size of the result.  [default: 600]",
    ),
    click.Option(["--whole"], is_flag=True, default=None, help="Leave the result uncut, whatever the budget."),
    click.Option(["--no-wait"], is_flag=True, help="Print the task's id as soon as it is accepted."),
)
_task_id = click.argument("task_id", metavar="ID")


@click.command(params=[*_TASK_OPTIONS])
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--arguments", metavar="JSON", help="Arguments that the text does not hold; - reads stdin.")
@with_gateway
async def ask(gateway: Gateway, words: tuple[str, ...], arguments: str | None, **given: Any) -> Exit:
    """Find and call whatever can do what TEXT says."""
    from agent_reach.cli.tasks.arguments import from_json

    return await _send(gateway, text=" ".join(words), arguments=from_json(arguments) if arguments else None, **given)


@click.command(params=[*_TASK_OPTIONS])
@click.argument("name")
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--text", help="What the result is wanted for, which guides what is kept of it.")
@click.option("--version", metavar="VERSION", help="Call this version, and no other.")
@click.option("--file", "files", metavar="KEY=PATH", multiple=True, help="Upload a file as this argument.")
@with_gateway
async def call(gateway: Gateway, name: str, pairs: tuple[str, ...], files: tuple[str, ...], **given: Any) -> Exit:
    """Call a capability by name.

    A value gets the type that the capability's schema wants; repeat a key for a list. Instead of pairs, give one JSON
    object, or - to read it from stdin.
    """
    import asyncio

    from agent_reach.cli.tasks.arguments import from_file_option, from_json, from_pairs

    if len(pairs) == 1 and (pairs[0] == "-" or pairs[0].lstrip().startswith(("{", "["))):
        arguments = from_json(pairs[0])
    else:
        arguments = from_pairs(pairs, await _schema(gateway, name) if pairs else {})
    for each in files:
        key, file = await asyncio.to_thread(from_file_option, each)
        arguments[key] = (await gateway.upload(file)).model_dump(exclude_none=True)
    return await _send(gateway, capability=name, arguments=arguments, **given)


@click.group()
def task() -> None:
    """Show, answer, cancel, approve or reject a task."""


@task.command()
@_task_id
@click.option("--wait", is_flag=True, help="Wait until the task has ended, through approvals and questions too.")
@with_gateway
async def show(gateway: Gateway, task_id: str, wait: bool) -> Exit:
    """Show a task's outcome so far."""
    return report(await gateway.outcome(_checked(task_id), wait_s=None if wait else 0, final=wait))


@task.command()
@_task_id
@click.argument("words", metavar="ANSWER", nargs=-1, required=True)
@with_gateway
async def answer(gateway: Gateway, task_id: str, words: tuple[str, ...]) -> Exit:
    """Answer a task's question, and show its outcome or its next question.

    ANSWER is text. If the question wants a number, true or false, a list or an object, write that as JSON.
    """
    from agent_reach.shared.contracts import wire
    from agent_reach.shared.contracts.messages.jobs import PersonsAnswer

    await gateway.answer(_checked(task_id), wire.validate(PersonsAnswer, {"value": " ".join(words)}))
    return report(await awaiting(task_id, gateway.outcome(task_id)))


@task.command()
@_task_id
@with_gateway
async def stream(gateway: Gateway, task_id: str) -> None:
    """Print the text that a task emits, from its first piece until the task ends."""
    async for text in gateway.texts(_checked(task_id)):
        if wants_json():
            click.echo(to_json({"text": text}, indent=None))
        else:
            click.echo(inert(text), nl=False)


@task.command()
@_task_id
@with_gateway
async def cancel(gateway: Gateway, task_id: str) -> Exit:
    """Stop a task. It exits with 0 only if the task ends as cancelled, with no write begun."""
    outcome = await gateway.act(_checked(task_id), "cancel")
    code = report(outcome)
    if code == Exit.MAY_HAVE_RUN:
        return code
    if outcome.status != "cancelled":
        raise Conflict(f"Nothing was cancelled: the task had already ended as {outcome.status}.")
    return Exit.OK


@task.command()
@_task_id
@with_gateway
async def approve(gateway: Gateway, task_id: str) -> Exit:
    """Let a waiting task run, and show its outcome or what it waits for next."""
    held_task_id = await _held_by(gateway, task_id)
    approved = await gateway.act(task_id, "approve", held_task_id=held_task_id)
    for each in dict.fromkeys([task_id, held_task_id]):  # an approver sees a parent only while it waits for one
        with contextlib.suppress(NotFound):
            return report(await awaiting(each, gateway.outcome(each)))
    # An earlier gateway shows an approver another principal's task only while it waits.
    output(approved.model_dump(mode="json"), f"Approved {task_id}. Its outcome goes to its caller.")
    return Exit.OK


@task.command()
@_task_id
@with_gateway
async def reject(gateway: Gateway, task_id: str) -> None:
    """End a waiting call without running it, and show that call."""
    held_task_id = await _held_by(gateway, task_id)
    rejected = await gateway.act(task_id, "reject", held_task_id=held_task_id)
    with contextlib.suppress(NotFound):
        rejected = rejected if held_task_id == task_id else await gateway.outcome(held_task_id, wait_s=0)
    report(rejected)


@click.command()
@click.argument("handle")
@with_gateway
async def more(gateway: Gateway, handle: str) -> None:
    """Print the whole result that an outcome was cut from, or a file that came with it.

    A file or a pipe gets the tool's exact bytes.
    """
    content_type, body = await gateway.read(handle)
    if wants_json():
        print_json({"content_type": content_type, "bytes": len(body), **_content(body)})
    elif sys.stdout.isatty():
        click.echo(inert(body.decode(errors="backslashreplace")).removesuffix("\n"))
    else:
        # Buffered whatever the interpreter's mode, since an unbuffered write may stop short without an error.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:  # noqa: ASYNC230
            out.write(body)


def _content(body: bytes) -> dict[str, str]:
    try:
        return {"text": body.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(body).decode()}


async def _send(gateway: Gateway, *, no_wait: bool, **fields: Any) -> Exit:
    from agent_reach.sdk.transport import OutcomeUnknown
    from agent_reach.shared.contracts import wire
    from agent_reach.shared.contracts.task import Task, new_id

    task_id = new_id()
    sent = wire.validate(Task, {"task_id": task_id, **fields})
    if not no_wait:
        return report(await awaiting(task_id, gateway.run(sent)))
    try:
        task_id = await gateway.submit(sent)
    except OutcomeUnknown as unknown:
        return report(unknown.outcome)
    output({"task_id": task_id}, line(task_id))
    return Exit.OK


async def _held_by(gateway: Gateway, task_id: str) -> str:
    """The call that a verdict on this task is for: its own, or a child's."""
    outcome = await gateway.outcome(_checked(task_id), wait_s=0)
    return (outcome.waiting_on or outcome).task_id


async def _schema(gateway: Gateway, name: str) -> dict[str, Any]:
    try:
        return dict((await gateway.request("GET", f"/v1/capabilities/{segment(name)}"))["parameters"])
    except NotFound:
        return {}  # the task is sent all the same: its outcome names the nearest, and it becomes a dead letter


def _checked(task_id: str) -> str:
    from agent_reach.shared.contracts.task import ID_PATTERN

    if not re.fullmatch(ID_PATTERN, task_id):
        raise NotFound(f'"{task_id}" is not the id of a task.')
    return task_id
