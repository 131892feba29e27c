"""`reach doctor`, `reach topics` and `reach status`. They ask Kafka and Redis, so they work while the mesh is down."""

import contextlib
import dataclasses
import sys
from collections.abc import Coroutine
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agent_reach.cli.exits import Exit
from agent_reach.cli.run.services import config_option
from agent_reach.cli.terminal import line, print_json, table
from agent_reach.shared.contracts.errors import InvalidInput

if TYPE_CHECKING:
    from agent_reach.shared.settings import Settings

T = TypeVar("T")

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@config_option
@_json
def doctor(config: Path | None, as_json: bool) -> None:
    """Check Kafka, Redis and the services, and say how to fix what is wrong. Exits with 1 on a fault."""
    from agent_reach.cli.operate import cluster

    findings = _run(cluster.examine(_cluster_settings(config)))
    if as_json:
        print_json([dataclasses.asdict(each) for each in findings])
    else:
        for each in findings:
            click.echo(f"{click.style(f'{each.level:8}', fg=_COLOURS[each.level])}{each.check:15}{line(each.detail)}")
            if each.fix:
                click.echo(f"{'':23}Fix: {each.fix}")
    if any(each.level == "fault" for each in findings):
        sys.exit(Exit.ERROR)


@click.command()
@click.option("--create", is_flag=True, help="Create those that Kafka lacks. Existing ones are left as they are.")
@config_option
@_json
def topics(create: bool, config: Path | None, as_json: bool) -> None:
    """Print the topics that the mesh needs, with their partitions and configuration."""
    from agent_reach.cli.operate import cluster
    from agent_reach.shared.bus.kafka import topic_config
    from agent_reach.shared.settings import read_settings

    settings = _cluster_settings(config) if create else read_settings(config)
    wanted = cluster.needed_topics(settings)
    if create:
        created = _run(cluster.create_topics(settings, wanted))
        if as_json:
            print_json({"created": created})
        else:
            click.echo(f"Created {', '.join(created)}." if created else f"All {len(wanted)} topics exist.")
        return
    rows = [
        (each.name, 1 if each.ordered else settings.kafka_options.partitions, topic_config(each)) for each in wanted
    ]
    if as_json:
        print_json([dict(zip(("name", "partitions", "config"), row, strict=True)) for row in rows])
    else:
        # Not cut to the terminal's width, as a last column is: it is there to be copied.
        cells = [(name, n, ",".join(map("=".join, options.items())), "") for name, n, options in rows]
        click.echo(table(cells, ("TOPIC", "PARTITIONS", "CONFIGURATION", "")))


@click.command()
@config_option
@_json
def status(config: Path | None, as_json: bool) -> None:
    """Show the replicas that run, and each consumer group's lag.

    Lag counts from the committed offsets, which stay behind a long call until it ends.
    """
    from agent_reach.cli.operate import cluster

    settings = _cluster_settings(config)
    replicas, groups = _run(cluster.replicas(settings)), _run(cluster.groups(settings))
    if as_json:
        print_json({"replicas": replicas, "groups": [dataclasses.asdict(each) for each in groups]})
        return
    rows = [(e["service"], e["id"], e["host"], f"{datetime.fromtimestamp(e['started_at']):%F %T}") for e in replicas]
    click.echo(table(rows, ("SERVICE", "REPLICA", "HOST", "STARTED")) if rows else "No service runs.")
    click.echo("\n" + table([dataclasses.astuple(each) for each in groups], ("GROUP", "MEMBERS", "LAG")))


def _cluster_settings(config: Path | None) -> "Settings":
    from agent_reach.shared.settings import load_settings

    settings = load_settings(config)
    if not settings.clustered:
        raise InvalidInput("This command looks at a cluster: set REACH_KAFKA and REACH_REDIS, or give --config.")
    return settings


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio
    import logging

    with contextlib.ExitStack() as stack:
        # aiokafka logs each failed connection, which the error that follows says better.
        logger = logging.getLogger("aiokafka")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        return asyncio.run(work)
