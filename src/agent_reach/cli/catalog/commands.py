"""`reach search` and `reach catalog`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agent_reach.cli.catalog.imports import changes_in, print_changes, print_import
from agent_reach.cli.client import gateway_options, segment, with_gateway
from agent_reach.cli.exits import Exit, exit_for
from agent_reach.cli.outcomes import candidate_rows, status_word
from agent_reach.cli.terminal import count, inert, line, print_json, table, to_json, working

if TYPE_CHECKING:
    from agent_reach.cli.transport import Gateway

_DECISIONS = {
    "route": "A task would go to the first of these.",
    "ambiguous": "A task would be asked which of these is meant.",
    "no_route": "Nothing fits well enough.",
}
_EMPTY = "The catalog is empty; add to it with `reach catalog apply` or `reach import openapi`."
_PATIENCE_S = 600

_files = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 100), default=5, show_default=True, help="How many to show.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Consider only capabilities with this tag.")
@with_gateway
async def search(gateway: "Gateway", words: tuple[str, ...], limit: int, tags: tuple[str, ...], as_json: bool) -> Exit:
    """Rank the capabilities for TEXT, without calling any."""
    from agent_reach.shared.contracts import wire
    from agent_reach.shared.contracts.task import Search

    ranking = await gateway.search(wire.validate(Search, {"text": " ".join(words), "limit": limit, "tags": tags}))
    if as_json:
        print_json(ranking.model_dump(mode="json"))
    else:
        click.echo(f"{status_word(ranking.decision)} {_DECISIONS.get(ranking.decision, '')}".rstrip())
        if ranking.candidates:
            click.echo(candidate_rows(ranking.candidates))
    return exit_for(ranking.decision)


@click.group(invoke_without_command=True)
@gateway_options
@click.pass_context
def catalog(context: click.Context, /, **_: object) -> None:
    """List, compare, change or export capabilities."""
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
    listed = [each | {"state": "disabled" if each["disabled"] else None} for each in answer["capabilities"]]
    optional = [column for column in ("version", "owner", "state") if any(each[column] for each in listed)]
    columns = ("name", "kind", "access", *optional, "summary")
    rows = [[each[column] or "-" for column in columns] for each in listed]
    click.echo(table(rows, [column.upper() for column in columns]) if rows else _EMPTY)


@catalog.command()
@click.argument("name")
@with_gateway
async def show(gateway: "Gateway", name: str, as_json: bool) -> None:
    """Show a capability, as in a catalog file."""
    capability = await gateway.request("GET", f"/v1/capabilities/{segment(name)}")
    if as_json:
        print_json(capability)
        return
    _print_yaml(_stated(capability))


@catalog.command()
@with_gateway
async def export(gateway: "Gateway", as_json: bool) -> None:
    """Print every capability as one catalog file."""
    answer = await gateway.request("GET", "/v1/catalog", timeout_s=_PATIENCE_S)
    exported = {"capabilities": [_stated(each) for each in answer["capabilities"]]}
    (print_json if as_json else _print_yaml)(
        exported | ({"disabled": answer["disabled"]} if answer["disabled"] else {})
    )


def _stated(capability: dict[str, Any]) -> dict[str, Any]:
    from agent_reach.shared.contracts.output_profile import OutputProfile

    usual = OutputProfile().model_dump(mode="json", by_alias=True)
    output = {field: value for field, value in capability["output"].items() if value != usual.get(field)}
    schemas = ("constraints", "parameters", "result_schema")
    fields = capability | {"output": output}
    return {field: value for field, value in fields.items() if value not in ("", [], {}) or field in schemas}


def _print_yaml(value: Any) -> None:
    import yaml

    class Dumper(yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper):  # type: ignore[misc]
        def represent_str(self, data: str) -> yaml.ScalarNode:
            # PyYAML quotes by the rules of YAML 1.1, and would leave text such as 1e3 or 089 to be read as a number.
            plain = data.isprintable() and not data.startswith(tuple("0123456789+-."))
            return yaml.ScalarNode("tag:yaml.org,2002:str", data, style=None if plain else '"')

    Dumper.add_representer(str, Dumper.represent_str)
    click.echo(inert(yaml.dump(value, Dumper=Dumper, allow_unicode=True, sort_keys=False, width=120)), nl=False)


@catalog.command()
@_files
@with_gateway
async def apply(gateway: "Gateway", files: tuple[Path, ...], as_json: bool) -> None:
    """Add or replace the capabilities in catalog files, all or none, and then import their sources."""
    answer = await _send(gateway, files, dry_run=False, quiet=as_json)
    if as_json:
        print_json(answer)


@catalog.command()
@_files
@with_gateway
async def diff(gateway: "Gateway", files: tuple[Path, ...], as_json: bool) -> Exit:
    """Show what `apply` would change. Exits 1 if anything would."""
    answer = await _send(gateway, files, dry_run=True, quiet=as_json)
    if as_json:
        print_json(answer)
    return Exit.ERROR if any(map(changes_in, [answer, *answer["sources"].values()])) else Exit.OK


async def _send(gateway: "Gateway", files: tuple[Path, ...], *, dry_run: bool, quiet: bool) -> dict[str, Any]:
    from agent_reach.registry.sources.files import read_catalogs
    from agent_reach.shared.contracts.errors import Forbidden

    catalogs = read_catalogs(files).values()
    # In a file, no overrides means none, where an import without them keeps those that it had.
    sources = [
        each.model_copy(update={"overrides": each.overrides or {}}) for file in catalogs for each in file.sources
    ]
    if local := [each.namespace for each in sources if each.command]:
        raise Forbidden(f"The source {local[0]} starts a process, so give its file to `reach up --catalog` instead.")
    capabilities = [each.as_json() for file in catalogs for each in file.capabilities]
    body = {"capabilities": capabilities, "disabled": [name for file in catalogs for name in file.disabled]}
    counted = count(len(capabilities), "capability", "capabilities")
    with working(f"Checking {counted}" if dry_run else f"Registering {counted}"):
        query = {"dry_run": int(dry_run)}
        answer: dict[str, Any] = await gateway.request(
            "PUT", "/v1/capabilities", body, query=query, timeout_s=_PATIENCE_S
        )
    if not quiet and (capabilities or not sources):
        click.echo(f"{'Would register' if dry_run else 'Registered'} {counted}.")
        if dry_run or answer["added"] != answer["registered"]:
            print_changes(answer)
    answer["sources"] = {}
    for source in sources:
        with working(f"Importing {source.namespace}") as on_progress:
            imported = answer["sources"][source.namespace] = await gateway.load(source, on_progress, dry_run=dry_run)
        if not quiet:
            print_import(source.namespace, imported, dry_run=dry_run)
    return answer


@catalog.command()
@click.argument("name")
@click.option("--source", is_flag=True, help="NAME is an import's namespace: remove all that it brought.")
@with_gateway
async def remove(gateway: "Gateway", name: str, source: bool, as_json: bool) -> None:
    """Remove a capability."""
    removed = await gateway.request("DELETE", f"/v1/{'imports' if source else 'capabilities'}/{segment(name)}")
    if as_json:
        print_json(removed)
    else:
        click.echo(f"Removed {count(len(removed['removed']), 'capability', 'capabilities') if source else line(name)}.")


@catalog.command()
@click.argument("name")
@with_gateway
async def disable(gateway: "Gateway", name: str, as_json: bool) -> None:
    """Take a capability out of use until it is enabled."""
    answer = await gateway.request("POST", f"/v1/capabilities/{segment(name)}/disable")
    click.echo(to_json(answer) if as_json else f"Disabled {line(name)}.")


@catalog.command()
@click.argument("name")
@with_gateway
async def enable(gateway: "Gateway", name: str, as_json: bool) -> None:
    """Put a disabled capability back in use."""
    answer = await gateway.request("POST", f"/v1/capabilities/{segment(name)}/enable")
    said = f"Removed {name}, which its file or source no longer offers." if answer["removed"] else f"Enabled {name}."
    click.echo(to_json(answer) if as_json else line(said))


@catalog.command()
def schema() -> None:
    """Print the JSON Schema of a catalog file, for editors."""
    from agent_reach.shared.contracts.sources import CatalogWithSources

    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **CatalogWithSources.model_json_schema()})
