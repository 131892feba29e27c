"""The `reach` command. Its modules import anything heavy inside their functions, so that `--help` is quick."""

import sys

import click

from agent_reach.cli import serve
from agent_reach.shared.errors import ReachError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agent-reach-mesh")
def reach() -> None:
    """Agent-Reach: give it a task, and it finds the tool, calls it safely and returns a small result."""


reach.add_command(serve.up)
reach.add_command(serve.run)


def main() -> None:
    try:
        reach(prog_name="reach")
    except ReachError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(1)
