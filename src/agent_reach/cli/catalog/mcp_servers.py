"""`reach import mcp-servers`."""

from pathlib import Path

import click

from agent_reach.cli.exits import Exit
from agent_reach.cli.terminal import json_option, line, output, say, to_yaml


@click.command("mcp-servers")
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
