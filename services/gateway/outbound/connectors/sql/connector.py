"""The connector for SQL queries."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.gateway.outbound.connectors.sql.rows import Statement
from agent_reach.gateway.outbound.connectors.sql.sqlite import Sqlite
from agent_reach.shared.contracts.endpoints.sql import SqlEndpoint, locate, numbered
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code

if TYPE_CHECKING:
    from agent_reach.gateway.outbound.connectors.sql.postgres import Postgres

NO_DRIVER = "PostgreSQL needs the sql extra at the gateway: pip install 'agent-reach-mesh[sql]'."


class SqlConnector(Connector[SqlEndpoint]):
    def __init__(self, context: ConnectorContext) -> None:
        super().__init__(context)
        self._sqlite = Sqlite()
        self._postgres: Postgres | None = None

    def prepare(self, job: Job[SqlEndpoint], *, run: bool = True) -> Send | Failure:
        endpoint = job.endpoint
        place = locate(endpoint.database)
        text, names = numbered(endpoint.query, "?" if isinstance(place, Path) else "$")
        values = _values(job, names) if run else dict.fromkeys(names)
        statement = Statement(job.name, text, values, endpoint.max_rows, endpoint.statement_timeout_s, run)
        if isinstance(place, Path):
            if not job.entry.origin:
                reason = "only the operator's catalog files may declare a SQLite file"
                return Failure.unsent(Code.FORBIDDEN, f"{job.name} was not called: {reason}.")
            return partial(self._sqlite.run, place, statement)
        if self._postgres is None:
            if not find_spec("asyncpg"):
                return Failure.unsent(Code.UNREACHABLE, NO_DRIVER)
            from agent_reach.gateway.outbound.connectors.sql.postgres import Postgres

            self._postgres = Postgres(self.context.egress)
        reveal = partial(self.secrets.reveal, url=place.origin, registrant=job.entry.registrant)
        password = reveal(endpoint.secret) if endpoint.secret else ""
        return partial(self._postgres.run, place, password, statement, job.rules.connect_timeout_s)

    async def probe(self, job: Job[SqlEndpoint]) -> RawResult | Failure:
        """The database only compiles the statement."""
        send = self.prepare(job, run=False)
        return send if isinstance(send, Failure) else await send()

    async def close(self) -> None:
        self._sqlite.close()
        if self._postgres:
            self._postgres.close()


def _values(job: Job, names: list[str]) -> dict[str, Any]:
    """A parameter that the schema makes optional is its default, or NULL."""
    arguments, declared = job.call.arguments, job.capability.parameters.get("properties", {})
    if unknown := arguments.keys() - set(names):
        raise InvalidInput(f'The query of {job.name} has no parameter "{min(unknown)}".')
    if absent := set(names) - arguments.keys() - declared.keys():
        raise InvalidInput(f'{job.name} needs "{min(absent)}"; add it to the task\'s arguments.')
    defaults = {name: schema.get("default") for name, schema in declared.items() if isinstance(schema, Mapping)}
    return {name: arguments.get(name, defaults.get(name)) for name in names}
