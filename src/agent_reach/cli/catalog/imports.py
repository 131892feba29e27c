"""`reach import`."""

import hashlib
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import click

from agent_reach.cli.client import Gateway, admin, with_gateway
from agent_reach.cli.exits import Exit
from agent_reach.cli.terminal import count, json_option, line, output, say, to_yaml, working
from agent_reach.shared.contracts.errors import TooLarge

_LONGEST_NAMESPACE = 64
_NAMES_SHOWN = 20


class _SourceTypes(click.Group):
    """A command for each installed type of source. They are looked up late, to keep `reach --help` quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from agent_reach.shared.contracts.endpoints.installed import installed

        return sorted({*self.commands, *installed().importers})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from agent_reach.shared.contracts.endpoints.installed import installed

        if cmd_name in self.commands or cmd_name not in installed().importers | installed().problems:
            return self.commands.get(cmd_name)
        return _command_for(cmd_name, installed().importer_for(cmd_name)[0].help)


@click.group("import", cls=_SourceTypes)
def import_() -> None:
    """Make capabilities from an API's description."""


def _command_for(kind: str, purpose: str) -> click.Command:
    @click.command(kind, help=f"{purpose}\n\nSOURCE is a URL, which the gateway fetches, or a file; - reads stdin.")
    @click.argument("source", type=click.Path(allow_dash=True))
    @click.option("--namespace", metavar="NAME", help="What the names start with.  [default: from the file's name]")
    @click.option("--base-url", metavar="URL", help="Where the API runs, instead of the description's server.")
    @click.option("--secret", metavar="NAME", help="One of the gateway's secrets, to send as a bearer token.")
    @click.option("--questions", is_flag=True, hidden=kind != "mcp", help="Let a server from before 2026 ask a person.")
    @click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
    @with_gateway
    async def command(
        gateway: Gateway, source: str, namespace: str | None, secret: str | None, dry_run: bool, **fields: Any
    ) -> Exit:
        fields = {name: value for name, value in fields.items() if value not in (None, False)}
        fields["auth"] = secret and {"kind": "bearer", "secret": secret}
        fields |= _located(source, namespace)
        with working(f"Importing {fields['namespace']}") as advance:
            answer = await admin(gateway).import_source(kind, dry_run=dry_run, on_progress=advance, **fields)
        print_import(fields["namespace"], answer, dry_run=dry_run)
        output(answer)
        return Exit.OK if answer["imported"] else Exit.ERROR

    return command


def _located(source: str, namespace: str | None) -> dict[str, str]:
    from agent_reach.shared.contracts import limits
    from agent_reach.shared.parsing.files import decoded, read_text

    is_url = source.lower().startswith(("http://", "https://"))
    if namespace is None and (is_url or source == "-"):
        message = f"A description from {'a URL' if is_url else 'stdin'} needs --namespace."
        raise click.UsageError(message, click.get_current_context())
    path = Path(source)
    named = {"namespace": namespace_for(path.stem) if namespace is None else namespace}
    if source == "-":
        if len(data := sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1)) > limits.DOCUMENT_BYTES:
            raise TooLarge(
                f"The description on stdin is larger than the limit of {limits.DOCUMENT_BYTES // limits.MB} MB."
            )
        return named | {"document": decoded(data, Path("stdin"))}
    return named | ({"url": source} if is_url else {"document": read_text(path)})


def print_import(namespace: str, answer: dict[str, Any], *, dry_run: bool) -> None:
    operations = count(len(answer["imported"]), "operation")
    say(f"{'Would import' if dry_run else 'Imported'} {operations} as {namespace}.*")
    if dry_run or answer["added"] != answer["imported"] or answer["removed"]:
        print_changes(answer, most=None if dry_run else _NAMES_SHOWN)
    if skipped := [f"  {line(each['operation'])}: {line(each['reason'])}" for each in answer["skipped"]]:
        say(f"Skipped {len(skipped):,}:", *skipped)


def changes_in(answer: dict[str, Any]) -> list[str]:
    return [
        *(f"- {name}" for name in answer.get("removed", ())),
        *(f"~ {name}: {', '.join(fields)}" for name, fields in answer["changed"].items()),
        *(f"+ {name}" for name in answer["added"]),
    ]


def print_changes(answer: dict[str, Any], *, most: int | None = None) -> None:
    changes = changes_in(answer)
    say(*(f"  {line(each)}" for each in changes[:most] or ["Nothing differs."]))
    if most and len(changes) > most:
        say(f"  and {len(changes) - most:,} more; --json lists them all")


def namespace_for(stem: str) -> str:
    """A valid name that stays the same for one file, so that importing it again replaces its capabilities."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", stem) if not unicodedata.combining(each))
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", letters)[:_LONGEST_NAMESPACE].strip("-.")
    if name and letters.isascii() and len(letters) <= _LONGEST_NAMESPACE:
        return name
    # 订单.json and 库存.json must not overwrite each other.
    return f"{name or 'api'}-{hashlib.sha256(letters.encode()).hexdigest()[:6]}"


@import_.command("mcp-servers")
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def mcp_servers(file: Path) -> None:
    """Print a catalog file for the MCP servers that Claude Desktop, Cursor or VS Code is set up with.

    Secrets in FILE become references, and stderr says how to set them.
    """
    from agent_reach.registry.importers.mcp.client_config import sources_in

    converted = sources_in(file)
    catalog = {"sources": [each.model_dump(mode="json", exclude_defaults=True) for each in converted.sources]}
    settings = {
        "gateway": {"secrets": {each.name: {"env": each.env, "hosts": [each.host]} for each in converted.secrets}}
    }
    skipped = [{"server": server, "reason": reason} for server, reason in converted.skipped]
    output({**catalog, "settings": settings, "skipped": skipped}, to_yaml(catalog))
    if converted.sources:
        say("Save that as a file, and start the mesh with `reach up --catalog FILE`.", err=True)
    say(*(line(f"Skipped {server}: {reason}.") for server, reason in converted.skipped), err=True)
    if converted.secrets:
        say("Add this to the gateway's settings:\n", to_yaml(settings, default_flow_style=None), err=True)
        variables = [f"  {line(each.env)}: {line(each.found_in)}" for each in converted.secrets]
        say("\nThen set these where the gateway runs:", *variables, err=True)
    click.get_current_context().exit(Exit.OK if converted.sources else Exit.ERROR)
