"""Either store, for the tests that hold both to one contract."""

import contextlib

from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.state.redis import RedisStore
from agent_reach.shared.state.sqlite import SqliteStore
from agent_reach.shared.state.sqlite.database import Database
from tests.support import unique


@contextlib.asynccontextmanager
async def open_store(redis_url=None, *, prefix=None):
    prefix = prefix or unique("t") + "."
    store = RedisStore(redis_url, prefix=prefix) if redis_url else SqliteStore(Database(), prefix=prefix)
    try:
        yield store
    finally:
        await store.close()


def ledger_on(store, *, retention_s=60, **options):
    return Ledger(store, Records(store.prefix), retention_s, **options)


async def keys_in(store):
    if isinstance(store, RedisStore):
        found = [await each.call("KEYS", f"{store.prefix}*") for each in await store.connection.primaries()]
        return [key.decode() for keys in found for key in keys]
    in_use = "SELECT name FROM keys WHERE value NOT NULL OR id IN (SELECT key FROM elements)"
    return [name for (name,) in store.database.connection.execute(in_use)]


async def keys_that_never_expire(store):
    return [key for key in await keys_in(store) if await store.expires_at(key) is None]
