"""`reach keys`, `reach acls`, `reach approvals` and `reach audit`."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agent_reach.cli.client import Gateway, admin, with_gateway
from agent_reach.cli.run.services import SERVICES, config_option
from agent_reach.cli.terminal import json_option, local_time, output, say, table, to_json, to_yaml
from agent_reach.shared.contracts.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from agent_reach.shared.auth.keys import StoredKey
    from agent_reach.shared.settings import Settings


@click.group()
def keys() -> None:
    """Create, list or revoke API keys. Running services notice within a second."""


@keys.command()
@click.argument("principal")
@click.option("--role", "roles", multiple=True, required=True, help="A role in auth.roles, or admin.")
@click.option("--kafka", is_flag=True, help="Let it sign Kafka records, and give it reply topics of its own.")
@config_option
def create(principal: str, roles: tuple[str, ...], kafka: bool, config: Path | None) -> None:
    """Print a new key for PRINCIPAL. It is shown once: only its hash is stored."""
    from agent_reach.shared.auth.access import Access
    from agent_reach.shared.auth.keys import ApiKey, StoredKey
    from agent_reach.shared.contracts import wire

    settings = _settings(config)
    known = Access(settings.auth.roles).roles
    if unknown := [role for role in roles if role not in known]:
        raise InvalidInput(f'There is no role "{unknown[0]}"; the roles are {", ".join(known)}.')
    key = ApiKey.generate(principal)
    stored = {"principal": principal, "roles": roles, "sha256": key.sha256, "created": f"{datetime.now(UTC):%F}"}
    with _editing(settings) as held:
        held.append(wire.validate(StoredKey, stored | {"public_key": key.public_key if kafka else None}))
    click.echo(key.secret)


@keys.command("list")
@config_option
@json_option
def list_keys(config: Path | None) -> None:
    """List the keys, without their secrets."""
    held = _stored(_key_file(_settings(config)))
    rows = [(key.id, key.principal, key.created, "yes" if key.public_key else "", " ".join(key.roles)) for key in held]
    listed = [{"id": key.id, **key.model_dump(exclude={"sha256"})} for key in held]
    output(listed, table(rows, ("ID", "PRINCIPAL", "CREATED", "KAFKA", "ROLES")))


@keys.command()
@click.argument("name", metavar="ID_OR_PRINCIPAL")
@config_option
def revoke(name: str, config: Path | None) -> None:
    """Revoke one key, or all of a principal's."""
    with _editing(_settings(config)) as held:
        revoked = [key for key in held if name in (key.id, key.principal)]
        if not revoked:
            raise NotFound(f'No key has the id or principal "{name}".')
        held[:] = [key for key in held if key not in revoked]
    click.echo("Revoked " + ", ".join(f"{key.id} ({key.principal})" for key in revoked) + ".")


@click.command()
@click.option("--provider", "provided", multiple=True, metavar="PRINCIPAL=CAPABILITY", help="Who serves what.")
@config_option
@json_option
def acls(provided: tuple[str, ...], config: Path | None) -> None:
    """Print the Kafka ACLs for the users reach-SERVICE, and for each principal that has a Kafka key."""
    from agent_reach.shared.auth.access import Access
    from agent_reach.shared.auth.kafka_acls import for_principal, for_service
    from agent_reach.shared.contracts.topics import Topics

    settings = _settings(config)
    topics, access = Topics(settings.prefix), Access(settings.auth.roles)
    creating = settings.kafka_options.create_topics
    signers = [key for key in _stored(settings.auth.keys) if key.public_key] if settings.auth.keys else []
    pairs = [each.partition("=")[::2] for each in provided]
    for principal, capability in pairs:
        if not capability or principal not in {key.principal for key in signers}:
            raise InvalidInput(f'--provider takes PRINCIPAL=CAPABILITY, and "{principal}" must have a Kafka key.')
    listed = [acl for each in SERVICES for acl in for_service(topics, each, f"reach-{each}", create_topics=creating)]
    for key in signers:
        provides = [capability for principal, capability in pairs if principal == key.principal]
        registers = access.may(key.holder, "register")
        listed += for_principal(topics, key.principal, key.principal, registers=registers, provides=provides)
    output([dataclasses.asdict(acl) for acl in dict.fromkeys(listed)])
    for acl in dict.fromkeys(listed):
        words = ["--allow-principal", f"User:{acl.user}", "--operation", acl.operation, f"--{acl.resource}", acl.name]
        pattern = ["--resource-pattern-type", "prefixed"] if acl.prefixed else []
        say(f'kafka-acls.sh "$@" --add {shlex.join(words + pattern)}')


@click.command()
@with_gateway
async def approvals(gateway: Gateway) -> None:
    """List the calls that wait for your approval."""
    waiting = await admin(gateway).approvals()
    rows = [(e["task_id"], _who(e), e["capability"], to_json(e["arguments"], indent=None)) for e in waiting]
    headings = ("TASK", "CALLER", "CAPABILITY", "ARGUMENTS")
    output(waiting, table(rows, headings) if rows else "Nothing waits for approval.")


@click.command()
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@with_gateway
async def audit(gateway: Gateway, limit: int) -> None:
    """Show the latest denials, approvals, writes and catalog changes."""
    events = await admin(gateway).audit(limit=limit)
    rows = [
        (local_time(e["at"]), e["event"], _who(e), e["capability"] or "-", e["status"] or "-", _detail(e))
        for e in events
    ]
    output(events, table(rows, ("TIME", "EVENT", "PRINCIPAL", "CAPABILITY", "STATUS", "DETAIL")))


def _who(listed: dict[str, Any]) -> str:
    return " for ".join(filter(None, [listed["principal"] or "-", listed.get("user")]))


def _detail(event: dict[str, Any]) -> str:
    key = event.get("idempotency_key")  # an event of the first release has none
    by = event.get("approved_by") or event.get("answered_by")
    return "; ".join(filter(None, [by and f"by {by}", event["detail"] or (key and f"idempotency key {key}")])) or "-"


def _settings(config: Path | None) -> "Settings":
    from agent_reach.shared.settings import read_settings

    return read_settings(config)


def _key_file(settings: "Settings") -> Path:
    if settings.auth.keys is None:
        raise InvalidInput("Name the key file first, as auth.keys in --config or as REACH_AUTH__KEYS.")
    return settings.auth.keys


def _stored(path: Path) -> "list[StoredKey]":
    from agent_reach.shared.auth.keys import KeyFile
    from agent_reach.shared.parsing.files import load_file

    return list(load_file(path, KeyFile).keys) if path.exists() else []


@contextlib.contextmanager
def _editing(settings: "Settings") -> "Iterator[list[StoredKey]]":
    """Edit the key file under a lock, and replace it in one step, so that no service reads half of it."""
    import filelock

    path = _key_file(settings).resolve()
    try:
        with filelock.FileLock(f"{path}.lock", timeout=10):
            held = _stored(path)
            yield held
            draft = path.with_name(f"{path.name}.draft")
            listed = [key.model_dump(exclude_none=True) for key in held]
            draft.write_text(to_yaml({"keys": listed}) + "\n", encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise InvalidInput(f"The key file {path} cannot be written: {error.strerror or error}.") from error
