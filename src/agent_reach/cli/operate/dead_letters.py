"""`reach dead-letters`."""

import base64
from typing import Any

import click

from agent_reach.cli.client import Gateway, admin, listing_group, since_option, with_gateway
from agent_reach.cli.exits import Exit, exit_for_error
from agent_reach.cli.outcomes import awaiting, exit_for_outcome, status_word
from agent_reach.cli.terminal import dim, inert, line, local_time, output, say, table, to_json
from agent_reach.shared.contracts.errors import ReachError, Unavailable

_PAGE = 1000

_FILTERS = (
    click.Option(["--reason"], metavar="CODE", help="Such as no_match, unknown_capability or undecodable."),
    click.Option(["--capability"], metavar="NAME", help="The capability that the task named."),
    click.Option(["--service"], metavar="NAME", help="The service that gave up."),
    click.Option(["--text"], help="Words in the task, the record or the message."),
    since_option,
)


dead_letters = listing_group("dead-letters", "List, show or replay what could not be served.")


@dead_letters.command("list", params=[*_FILTERS])
@click.option("--limit", type=click.IntRange(1, _PAGE), default=50, show_default=True, help="How many to show.")
@click.option("--before", type=click.IntRange(0), metavar="ID", help="Start below this letter.")
@with_gateway
async def list_(gateway: Gateway, **query: Any) -> None:
    """List dead letters, newest first."""
    page = await admin(gateway).dead_letters(**query)
    rows = [(e["id"], local_time(e["at"]), e["service"], e["reason"], _subject(e)) for e in page["letters"]]
    output(page, table(rows, ("ID", "WHEN", "SERVICE", "REASON", "WHAT")) if rows else "No dead letters match.")
    if page["next_before"] is not None:
        say(dim(f"There are older ones; add --before {page['next_before']}."), err=True)


@dead_letters.command()
@click.argument("letter_id", metavar="ID", type=click.IntRange(0))
@with_gateway
async def show(gateway: Gateway, letter_id: int) -> None:
    """Show a letter with its task, or its original record."""
    letter = await admin(gateway).dead_letter(letter_id)
    origin = letter["origin"] and "{topic}, partition {partition}, offset {offset}".format_map(letter["origin"])
    facts = {"when": local_time(letter["at"]), "service": letter["service"], "task": letter["task_id"], "from": origin}
    facts["replayed as"] = letter.get("replay") and letter["replay"]["task_id"]
    output(letter, f"{click.style(line(letter['reason']), bold=True)} {line(letter['message'])}")
    say(table([(name, value) for name, value in facts.items() if value], indent=2))
    if letter["task"]:
        ours = ("v", "task_id", "admitted", "catalog_offset", "reply_partition")
        say(to_json({name: value for name, value in letter["task"].items() if value and name not in ours}))
    elif original := base64.b64decode(letter["original"] or ""):
        say(dim(f"The record ({len(original):,} of {letter['original_bytes'] or len(original):,} bytes):"))
        say(inert(original.decode(errors="backslashreplace")))


@dead_letters.command(params=[*_FILTERS])
@click.argument("ids", metavar="[ID]...", nargs=-1, type=click.IntRange(0))
@click.option("--all", "everything", is_flag=True, help="Replay every letter.")
@with_gateway
async def replay(gateway: Gateway, ids: tuple[int, ...], everything: bool, **filters: Any) -> Exit:
    """Run letters again as new tasks: by id, or all that match, oldest first.

    Replaying a letter twice never repeats its call.
    """
    if bool(ids) == (everything or any(filters.values())):
        raise click.UsageError("Give either ids, or filters or --all.", click.get_current_context())
    # Chosen beforehand, since a replay that finds no route adds a letter.
    chosen = ids or await _matching(gateway, filters)
    reports, code = [], Exit.OK
    try:
        for letter_id in chosen:
            report, text, ended = await _replay(gateway, letter_id)
            reports.append({"id": letter_id, **report})
            code = ended if ended == Exit.MAY_HAVE_RUN else code or ended
            say(f"{letter_id}  {text}")
    finally:
        output({"replays": reports})
    if not chosen:
        say("No dead letters match.")
    return code


async def _replay(gateway: Gateway, letter_id: int) -> tuple[dict[str, Any], str, Exit]:
    from agent_reach.shared.contracts.messages import Problem

    try:
        task_id = await admin(gateway).replay(letter_id)
    except Unavailable:
        raise
    except ReachError as error:
        text = f"{status_word('refused')} {line(error)}"
        return {"problem": Problem.of(error).model_dump()}, text, exit_for_error(error)
    outcome = await awaiting(task_id, gateway.outcome(task_id))
    text = f"{status_word(outcome.status)} {line(outcome.summary)} {dim(f'(task {line(task_id)})')}"
    return {"outcome": outcome.model_dump(mode="json")}, text, exit_for_outcome(outcome)


async def _matching(gateway: Gateway, filters: dict[str, Any]) -> list[int]:
    ids: list[int] = []
    while True:
        page = await admin(gateway).dead_letters(**filters, limit=_PAGE, before=ids[-1] if ids else None)
        ids += [each["id"] for each in page["letters"]]
        if page["next_before"] is None:
            return ids[::-1]


def _subject(brief: dict[str, Any]) -> str:
    subject = ": ".join(filter(None, [brief["capability"], brief["text"]])) or brief["message"]
    if not (latest := brief.get("replay")):
        return subject
    caution = (
        ", and may have run" if latest["is_spent"] and latest["status"] in ("failed", "timed_out", "cancelled") else ""
    )
    return f"(replayed: {latest['status'] or 'no longer kept'}{caution}) {subject}"
