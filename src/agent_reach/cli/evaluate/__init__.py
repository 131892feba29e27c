"""`reach eval`: measuring the mesh on one's own data."""

import click

from agent_reach.cli.evaluate import context, knowledge, routing


@click.group("eval", commands=[routing.routing, context.context, knowledge.knowledge])
def evaluate() -> None:
    """Measure routing, shrinking or retrieval on your own data."""
