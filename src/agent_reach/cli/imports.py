"""`reach import`."""

import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent_reach.cli.client import with_gateway
from agent_reach.cli.exits import Exit
from agent_reach.cli.terminal import count, line, print_json, working

if TYPE_CHECKING:
    from agent_reach.cli.gateway import Gateway

_LONGEST_NAMESPACE = 64


@click.group("import")
def import_() -> None:
    """Make capabilities from an API's description."""


@import_.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.option("--namespace", metavar="NAME", help="What the names start with.  [default: from the file's name]")
@click.option("--base-url", metavar="URL", help="Where the API runs, instead of the description's server.")
@with_gateway
async def openapi(gateway: "Gateway", file: str, namespace: str | None, base_url: str | None, as_json: bool) -> Exit:
    """Import a Swagger 2.0 or OpenAPI 3 file; - reads stdin."""
    from agent_reach.shared import wire
    from agent_reach.shared.files import read_text
    from agent_reach.shared.messages import Import

    if namespace is None and file == "-":
        raise click.UsageError("A description from stdin needs --namespace.", click.get_current_context())
    path = Path("/dev/stdin" if file == "-" else file)
    namespace = namespace_for(path.stem) if namespace is None else namespace
    fields = {"type": "openapi", "document": read_text(path), "namespace": namespace, "base_url": base_url}
    with working(f"Importing {namespace}") as on_progress:
        answer = await gateway.load(wire.validate(Import, fields), on_progress)
    if as_json:
        print_json(answer)
    else:
        click.echo(f"Imported {count(len(answer['imported']), 'operation')} as {namespace}.*")
        if answer["skipped"]:
            click.echo(f"Skipped {len(answer['skipped']):,}:")
        for each in answer["skipped"]:
            click.echo(f"  {line(each['operation'])}: {line(each['reason'])}")
    return Exit.OK if answer["imported"] else Exit.ERROR


def namespace_for(stem: str) -> str:
    """A valid name that stays the same for one file, so that importing it again replaces its capabilities."""
    import hashlib

    letters = "".join(each for each in unicodedata.normalize("NFKD", stem) if not unicodedata.combining(each))
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", letters)[:_LONGEST_NAMESPACE].strip("-.")
    if name and letters.isascii() and len(letters) <= _LONGEST_NAMESPACE:
        return name
    # 订单.json and 库存.json must not overwrite each other.
    return f"{name or 'api'}-{hashlib.sha256(letters.encode()).hexdigest()[:6]}"
