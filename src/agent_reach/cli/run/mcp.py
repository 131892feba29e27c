"""`reach mcp`."""

import os
import signal
from pathlib import Path

import click

from agent_reach.cli.client import DEFAULT_URL, checked_url
from agent_reach.cli.run.services import config_option


@click.command()
@click.option("--url", metavar="URL", help=f"The gateway.  [default: REACH_URL, else {DEFAULT_URL}]")
@click.option(
    "--catalog", type=click.Path(path_type=Path), multiple=True, help="Run a mesh of its own, with this file or folder."
)
@config_option
def mcp(url: str | None, catalog: tuple[Path, ...], config: Path | None) -> None:
    """Serve MCP on standard input and output, for a desktop client.

    It uses a running gateway, with the key in REACH_API_KEY. With --catalog or --config it runs a mesh of its own.
    """
    source = click.get_current_context().get_parameter_source("config")
    embedded = bool(catalog) or source == click.core.ParameterSource.COMMANDLINE
    if embedded and url:
        raise click.UsageError("Give --url for a running gateway, or --catalog or --config for a mesh of its own")

    import asyncio

    from agent_reach.host import stdio
    from agent_reach.shared.settings import load_settings
    from agent_reach.shared.telemetry.logs import configure_logs

    # The orderly end is the end of input. A thread blocks on that, so Python's own Ctrl-C would wait for it too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if embedded:
        settings = load_settings(config, kafka=None, redis=None, **({"catalog": catalog} if catalog else {}))
        configure_logs(settings.log_level)
        asyncio.run(stdio.serve_embedded(settings))
    else:
        url = checked_url(url or os.environ.get("REACH_URL") or DEFAULT_URL)
        configure_logs("warning")
        asyncio.run(stdio.serve_remote(url, os.environ.get("REACH_API_KEY", "").strip()))
