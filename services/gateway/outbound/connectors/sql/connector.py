"""The connector for SQL queries."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.gateway.outbound.connectors.pool import ConnectorContext
from agent_reach.gateway.outbound.connectors.sql.rows import Statement
from agent_reach.gateway.outbound.connectors.sql.sqlite import Sqlite
from agent_reach.gateway.outbound.security.secrets import SecretUnusable
from agent_reach.shared.contracts.endpoints.sql import SqlEndpoint, locate, numbered
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code

if TYPE_CHECKING:
    from agent_reach.gateway.outbound.connectors.sql.postgres import Postgres

NO_DRIVER = "PostgreSQL needs the sql extra at the gateway: pip install 'agent-reach-mesh[sql]'."


class SqlConnector:
    def __init__(self, context: ConnectorContext) -> None:
        self._context = context
        self._sqlite = Sqlite()
        self._postgres: Postgres | None = None

    def prepare(self, job: Job) -> Send:
        return self._prepare(job, run=True)

    async def probe(self, job: Job) -> Failure | None:
        try:
            answer = await self._prepare(job, run=False)()
        except SecretUnusable as error:
            return Failure.unsent(Code.UPSTREAM_AUTH, str(error))
        return answer if isinstance(answer, Failure) else None

    async def close(self) -> None:
        self._sqlite.close()
        if self._postgres:
            self._postgres.close()

    def _prepare(self, job: Job, *, run: bool) -> Send:
        endpoint = job.capability.endpoint
        assert isinstance(endpoint, SqlEndpoint)
        place = locate(endpoint.database)
        text, names = numbered(endpoint.query, "?" if isinstance(place, Path) else "$")
        values = _values(job, names) if run else dict.fromkeys(names)
        statement = Statement(job.name, text, values, endpoint.max_rows, endpoint.statement_timeout_s, run)
        if isinstance(place, Path):
            if not job.entry.origin:
                reason = "only the operator's catalog files may declare a SQLite file"
                return partial(_unsent, Code.FORBIDDEN, f"{job.name} was not called: {reason}.")
            return partial(self._sqlite.run, place, statement)
        if self._postgres is None:
            if not find_spec("asyncpg"):
                return partial(_unsent, Code.UNREACHABLE, NO_DRIVER)
            from agent_reach.gateway.outbound.connectors.sql.postgres import Postgres

            self._postgres = Postgres(self._context.egress)
        reveal = partial(self._context.secrets.reveal, url=place.origin, registrant=job.entry.registrant)
        password = reveal(endpoint.secret) if endpoint.secret else ""
        return partial(self._postgres.run, place, password, statement, job.rules.connect_timeout_s)


async def _unsent(code: Code, message: str) -> RawResult | Failure:
    return Failure.unsent(code, message)


def _values(job: Job, names: list[str]) -> dict[str, Any]:
    """A parameter that the schema makes optional is its default, or NULL."""
    arguments, declared = job.call.arguments, job.capability.parameters.get("properties", {})
    if unknown := arguments.keys() - set(names):
        raise InvalidInput(f'The query of {job.name} has no parameter "{min(unknown)}".')
    if absent := set(names) - arguments.keys() - declared.keys():
        raise InvalidInput(f'{job.name} needs "{min(absent)}"; add it to the task\'s arguments.')
    defaults = {name: schema.get("default") for name, schema in declared.items() if isinstance(schema, Mapping)}
    return {name: arguments.get(name, defaults.get(name)) for name in names}
