"""Runs a statement on PostgreSQL, in a read-only transaction that is always rolled back."""

import json
import ssl
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import asyncpg  # type: ignore[import-untyped]
from pydantic import TypeAdapter, ValidationError

from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult
from agent_reach.gateway.outbound.connectors.sql.rows import Rows, Statement
from agent_reach.gateway.outbound.security.egress import Egress, EgressRefused
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.sql import Server
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.memory import FREE_BYTES, reserve

CONNECTIONS = 10
_IDLE_S = 60
_FIRST_ROWS, _ROWS_AT_ONCE = 2, 200
#: SQLSTATE classes: connection, transaction rollback, resources, operator intervention, system error.
_TRANSIENT = ("08", "40", "53", "57", "58")
#: The driver wants these as Python objects, and would cut 1.5 to an integer silently.
_READERS: dict[str, TypeAdapter[Any]] = {
    "date": TypeAdapter(date),
    "interval": TypeAdapter(timedelta),
    "numeric": TypeAdapter(Decimal),
    **dict.fromkeys(("time", "timetz"), TypeAdapter(time)),
    **dict.fromkeys(("timestamp", "timestamptz"), TypeAdapter(datetime)),
    **dict.fromkeys(("int2", "int4", "int8"), TypeAdapter(int)),
}


class _NamedContext(ssl.SSLContext):
    """We connect to the address that the egress guard checked, but the certificate is for the host's name."""

    host: str

    def wrap_bio(self, incoming: Any, outgoing: Any, *_: Any, **__: Any) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_hostname=self.host)


class Postgres:
    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._pools: dict[tuple[Server, str], asyncpg.Pool] = {}

    async def run(self, server: Server, password: str, statement: Statement, connect_s: float) -> RawResult | Failure:
        name = statement.capability
        try:
            # By password too, so that a capability without the secret never gets a connection that was made with it.
            if (server, password) not in self._pools:
                connect = partial(self._connect, server, password, connect_s)
                pool = await asyncpg.create_pool(
                    connect=connect, min_size=0, max_size=CONNECTIONS, max_inactive_connection_lifetime=_IDLE_S
                )
                self._pools.setdefault((server, password), pool)
            async with self._pools[server, password].acquire() as connection:
                return await _read(connection, statement)
        except EgressRefused as refusal:
            return Failure.unsent(Code.FORBIDDEN, f"{name} was not called: {refusal.strerror}.")
        except (asyncpg.InvalidAuthorizationSpecificationError, asyncpg.InsufficientPrivilegeError) as error:
            return Failure(Code.UPSTREAM_AUTH, statement.refused(error).message, conclusive=True, blame="neither")
        except asyncpg.QueryCanceledError:
            return statement.too_slow()
        except (InvalidInput, OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            if _is_outage(error):
                reason = str(error).partition("\n")[0].rstrip(".") or "it did not answer"
                return Failure(Code.UNREACHABLE, f"The database of {name} cannot be reached: {reason}.", transient=True)
            return statement.refused(error)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.terminate()

    async def _connect(self, server: Server, password: str, timeout_s: float, *_: Any, **options: Any) -> Any:
        # Everything is stated, even an empty password: the driver would else use the gateway's PG* and ~/.pgpass.
        connection = await asyncpg.connect(
            host=list(await self._egress.resolve(server.host, server.port)),
            port=server.port,
            user=server.user,
            password=password,
            database=server.database,
            ssl=_tls(server),
            timeout=timeout_s,
            server_settings={"application_name": "agent-reach"},
            **options,
        )
        for kind in ("json", "jsonb"):
            await connection.set_type_codec(kind, encoder=json.dumps, decoder=_exact_json, schema="pg_catalog")
        return connection


def _is_outage(error: Exception) -> bool:
    if isinstance(error, asyncpg.PostgresError):
        return str(error.sqlstate).startswith(_TRANSIENT)
    return not isinstance(error, InvalidInput | ValueError) or isinstance(error, ssl.SSLError)


def _tls(server: Server) -> ssl.SSLContext | bool:
    if server.sslmode == "disable":
        return False
    context = _NamedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.host = server.host
    if server.sslmode == "require":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context.load_default_certs()
    return context


async def _read(connection: Any, statement: Statement) -> RawResult:
    transaction = connection.transaction(readonly=True)
    await transaction.start()
    try:
        await connection.execute(f"SET LOCAL statement_timeout = {round(statement.timeout_s * 1000)}")
        # A prepared statement is a single one, so nothing can follow a COMMIT.
        prepared = await connection.prepare(statement.text)
        # COPY and DO return no rows, and can have effects that a read-only transaction allows.
        rows = Rows([column.name for column in prepared.get_attributes()], statement.max_rows)
        if len(prepared.get_parameters()) != len(statement.values):
            raise InvalidInput("write its parameters as :name, not as $1")
        if statement.run:
            kinds = (each.name for each in prepared.get_parameters())
            values = [_typed(*pair, kind) for pair, kind in zip(statement.values.items(), kinds, strict=True)]
            await _fetch(await prepared.cursor(*values), rows)
        return rows.result()
    finally:
        if not connection.is_closed():
            await transaction.rollback()


async def _fetch(cursor: Any, rows: Rows) -> None:
    """The driver holds all the rows that it is asked for, so the wider they prove, the fewer it is asked for."""
    count = _FIRST_ROWS
    while True:
        before, fetched = rows.size, await cursor.fetch(count)
        if not all(rows.add(row.values()) for row in fetched) or len(fetched) < count:
            return
        await reserve(rows.size)
        count = max(1, min(_ROWS_AT_ONCE, count * FREE_BYTES // (rows.size - before)))


def _typed(name: str, value: Any, kind: str) -> Any:
    if kind.endswith("[]") and isinstance(value, list):
        return [_typed(name, each, kind.removesuffix("[]")) for each in value]
    if value is None or kind not in _READERS:
        return value
    try:
        typed = _READERS[kind].validate_python(value)
    except ValidationError:
        raise InvalidInput(f'the argument "{name}" is not a valid {kind}') from None
    if kind == "timestamptz" and typed.tzinfo is None:
        raise InvalidInput(f'the argument "{name}" needs a time zone, as in 2030-01-31T09:00:00+08:00')
    return typed


def _exact_json(text: str) -> Any:
    return json.loads(wire.exact_result(text.encode()))
