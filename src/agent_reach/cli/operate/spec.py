"""`reach spec`."""

import click

from agent_reach.cli.terminal import to_json


@click.command()
@click.argument("kind", type=click.Choice(["openapi", "asyncapi"]))
def spec(kind: str) -> None:
    """Print the description of the HTTP API, or of the Kafka topics."""
    if kind == "openapi":
        from agent_reach.gateway.inbound.http.app import routed_app
        from agent_reach.gateway.inbound.http.openapi import describe as describe_http

        click.echo(to_json(describe_http(routed_app()), indent=1))
    else:
        from agent_reach.cli.operate.asyncapi import describe

        click.echo(to_json(describe(), indent=1))
