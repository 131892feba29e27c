"""`reach import mcp-servers`."""

from pathlib import Path

import click

from agent_reach.cli.exits import Exit
from agent_reach.cli.terminal import inert, line, print_json


@click.command("mcp-servers")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def mcp_servers(file: Path, as_json: bool) -> None:
    """Print a catalog file for the MCP servers that Claude Desktop, Cursor or VS Code is set up with.

    Secrets in FILE become references, and stderr says how to set them.
    """
    import yaml

    from agent_reach.registry.importers.mcp.client_config import sources_in

    converted = sources_in(file)
    catalog = {"sources": [each.model_dump(mode="json", exclude_defaults=True) for each in converted.sources]}
    settings = {
        "gateway": {"secrets": {each.name: {"env": each.env, "hosts": [each.host]} for each in converted.secrets}}
    }
    if as_json:
        skipped = [{"server": server, "reason": reason} for server, reason in converted.skipped]
        print_json({**catalog, "settings": settings, "skipped": skipped})
    else:
        click.echo(inert(yaml.safe_dump(catalog, allow_unicode=True, sort_keys=False)), nl=False)
        if converted.sources:
            click.echo("Save that as a file, and start the mesh with `reach up --catalog FILE`.", err=True)
        for server, reason in converted.skipped:
            click.echo(line(f"Skipped {server}: {reason}."), err=True)
        if converted.secrets:
            click.echo("Add this to the gateway's settings:\n", err=True)
            click.echo(inert(yaml.safe_dump(settings, default_flow_style=None, sort_keys=False)), err=True)
            click.echo("Then set these where the gateway runs:", err=True)
        for each in converted.secrets:
            click.echo(f"  {line(each.env)}: {line(each.found_in)}", err=True)
    click.get_current_context().exit(Exit.OK if converted.sources else Exit.ERROR)
