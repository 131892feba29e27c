"""The order of one caller's MCP writes and of the answers that it was given, kept where every replica sees it."""

from dataclasses import dataclass
from functools import partial

from agent_reach.shared.state.store import Store, Transaction

#: After its last use. It outlasts the longest task and the longest repeat window together.
_KEPT_S = 48 * 3600


@dataclass(frozen=True)
class WriteOrder:
    store: Store
    caller_key: str
    connection_key: str  # empty if the connection is unknown

    async def tick(self) -> int:
        """A counter puts a caller's requests and answers in order, which the clocks of two replicas cannot."""

        async def count(transaction: Transaction) -> int:
            (clock,) = await transaction.hash_values(self.caller_key, "clock")
            transaction.increment(self.caller_key, "clock", 1).expire(self.caller_key, _KEPT_S)
            return int(clock or 0) + 1

        return await self.store.transact(count, hot_key=self.caller_key)

    async def note_write(self, began: int) -> None:
        async def note(key: str, transaction: Transaction) -> None:
            (latest,) = await transaction.hash_values(key, "latest")
            transaction.set_fields(key, {"latest": max(int(latest or 0), began)}).expire(key, _KEPT_S)

        for key in filter(None, (self.caller_key, self.connection_key)):
            await self.store.transact(partial(note, key), hot_key=key)

    async def note_answer_to(self, call: str, *, kept_s: int) -> None:
        answer = f"{await self.tick()} {self.connection_key}"
        await self.store.put(f"{self.caller_key}:{call}", answer, kept_s=kept_s)

    async def any_since_answer_to(self, call: str) -> bool:
        """A connection that repeats its own call is judged by its own writes, since others may share its principal."""
        if not (answer := await self.store.get(f"{self.caller_key}:{call}")):
            return False
        answered, _, connection_key = answer.decode().partition(" ")
        key = connection_key if connection_key and connection_key == self.connection_key else self.caller_key
        (latest,) = await self.store.hash_values(key, "latest")
        return int(latest or 0) > int(answered)
