"""What registry replicas agree on: who writes, what has been answered, and when a source is due."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial

from agent_reach.shared.background import Background, repeat
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import ReachError, Unavailable
from agent_reach.shared.contracts.messages import Answer, Declared, Problem, Receipt
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.state.store import Store, Transaction

LEASE_S = 5
ANSWER_KEPT_S = 900


class RegistryStore:
    def __init__(self, store: Store) -> None:
        self._store = store.transient
        self._prefix = f"{store.prefix}registry:"
        self._queue = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """One partition is not enough for one writer: after a rebalance, its last owner finishes what it began.

        Yields a check, to be made just before writing, that raises `Unavailable` if the lease has been lost.
        """
        key, token, renewing = f"{self._prefix}writer", new_id(), Background()

        async def renew(transaction: Transaction) -> None:
            if await transaction.get(key) != token.encode():
                raise Unavailable("Another registry has begun to write the catalog.")
            transaction.expire(key, LEASE_S)

        async def release(transaction: Transaction) -> None:
            if await transaction.get(key) == token.encode():
                transaction.delete(key)

        confirm = partial(self._store.transact, renew)
        async with self._queue:
            while await self._store.put_if_absent(key, token, kept_s=LEASE_S) != token:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            renewing.spawn(repeat("renew the lease on the catalog", confirm, every_s=1))
            try:
                yield confirm
            finally:
                await renewing.cancel()
                with contextlib.suppress(Unavailable):
                    await self._store.transact(release)

    async def catalog_end(self) -> int | None:
        """The offset after the last write, unless one is under way or was cut short."""
        end = await self._store.get(f"{self._prefix}end")
        return int(end) if end else None

    async def set_catalog_end(self, offset: int | None) -> None:
        await self._store.put(f"{self._prefix}end", "" if offset is None else offset, kept_s=None)

    async def answer_to(self, delivery: str) -> Receipt | ReachError | None:
        """What the registration was told. One that is delivered again must not undo those that followed it."""
        if (stored := await self._store.get(f"{self._prefix}answered:{delivery}")) is None:
            return None
        answer = wire.decode(Answer, stored)
        return answer.problem.as_exception() if answer.problem else Receipt.model_validate(answer.body)

    async def keep_answer(self, delivery: str, answer: Receipt | ReachError) -> None:
        problem = Problem.of(answer) if isinstance(answer, ReachError) else None
        stored = wire.dump_json(Answer(id=delivery, body=None if problem else answer, problem=problem))
        await self._store.put_if_absent(f"{self._prefix}answered:{delivery}", stored.decode(), kept_s=ANSWER_KEPT_S)

    async def declare(self, files: Mapping[str, Declared]) -> None:
        for origin, declared in files.items():
            await self._store.put(f"{self._prefix}file:{origin}", wire.dump_json(declared.sources), kept_s=None)

    async def is_declared(self, origin: str, namespace: str, digest: str) -> bool:
        """Whether the file, as last read by any replica, lists the source in this form."""
        stored = await self._store.get(f"{self._prefix}file:{origin}")
        return stored is None or wire.load_json(stored).get(namespace) == digest

    async def claim_refresh(self, source: str, for_s: float) -> bool:
        """True for one replica, once the source is due."""
        return await self._store.put_if_absent(f"{self._prefix}turn:{source}", ours := new_id(), kept_s=for_s) == ours

    async def schedule_refresh(self, source: str, in_s: float) -> None:
        await self._store.put(f"{self._prefix}turn:{source}", 1, kept_s=in_s)
