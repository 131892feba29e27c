"""What registry replicas agree on in Redis: who writes, what has been answered, and when a source is due."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from agent_reach.shared.background import Background, repeat
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import ReachError, Unavailable
from agent_reach.shared.contracts.messages import Answer, Declared, Problem, Receipt
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.state.store import Script, Store

LEASE_MS = 5000
ANSWER_KEPT_S = 900

_TAKE = Script("""
local holder = redis.call('GET', KEYS[1])
if holder == ARGV[1] or (not holder and ARGV[3] == 'new') then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return 1
end
return 0
""")
_RELEASE = Script("if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end")


class RegistryStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._prefix = f"{store.prefix}registry:"
        self._queue = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """One partition is not enough for one writer: after a rebalance, its last owner finishes what it began.

        Yields a check, to be made just before writing, that raises `Unavailable` if the lease has been lost.
        """
        keys, token, renewing = [f"{self._prefix}writer"], new_id(), Background()

        async def confirm() -> None:
            if not await self._store.run(_TAKE, keys, token, LEASE_MS, "held"):
                raise Unavailable("Another registry has begun to write the catalog.")

        async with self._queue:
            while not await self._store.run(_TAKE, keys, token, LEASE_MS, "new"):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            renewing.spawn(repeat("renew the lease on the catalog", confirm, every_s=1))
            try:
                yield confirm
            finally:
                await renewing.cancel()
                with contextlib.suppress(Unavailable):
                    await self._store.run(_RELEASE, keys, token)

    async def catalog_end(self) -> int | None:
        """The offset after the last write, unless one is under way or was cut short."""
        end = await self._store.call("GET", f"{self._prefix}end")
        return int(end) if end else None

    async def set_catalog_end(self, offset: int | None) -> None:
        await self._store.call("SET", f"{self._prefix}end", "" if offset is None else offset)

    async def answer_to(self, delivery: str) -> Receipt | ReachError | None:
        """What the registration was told. One that is delivered again must not undo those that followed it."""
        if (stored := await self._store.call("GET", f"{self._prefix}answered:{delivery}")) is None:
            return None
        answer = wire.decode(Answer, stored)
        return answer.problem.as_exception() if answer.problem else Receipt.model_validate(answer.body)

    async def keep_answer(self, delivery: str, answer: Receipt | ReachError) -> None:
        problem = Problem.of(answer) if isinstance(answer, ReachError) else None
        stored = wire.dump_json(Answer(id=delivery, body=None if problem else answer, problem=problem))
        await self._store.call("SET", f"{self._prefix}answered:{delivery}", stored, "NX", "EX", ANSWER_KEPT_S)

    async def declare(self, files: Mapping[str, Declared]) -> None:
        for origin, declared in files.items():
            await self._store.call("SET", f"{self._prefix}file:{origin}", wire.dump_json(declared.sources))

    async def is_declared(self, origin: str, namespace: str, digest: str) -> bool:
        """Whether the file, as last read by any replica, lists the source in this form."""
        stored = await self._store.call("GET", f"{self._prefix}file:{origin}")
        return stored is None or wire.load_json(stored).get(namespace) == digest

    async def claim_refresh(self, source: str, for_s: float) -> bool:
        """True for one replica, once the source is due."""
        return bool(await self._store.call("SET", f"{self._prefix}turn:{source}", 1, "NX", "PX", _ms(for_s)))

    async def schedule_refresh(self, source: str, in_s: float) -> None:
        await self._store.call("SET", f"{self._prefix}turn:{source}", 1, "PX", _ms(in_s))


def _ms(seconds: float) -> int:
    return max(1, int(seconds * 1000))
