"""What the router remembers of a session. It is in the store, so that any replica can take the next task."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.outcome import Code, Frozen
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.state.store import Store, Transaction
from agent_reach.shared.text.rewriting import clip

MAX_TURNS = 20
TURN_BYTES = 16 * limits.KB
_SHOWN_TURNS = 5


class SessionTurn(Frozen):
    """One task of a session, and what was decided for it."""

    task_id: str
    text: str = ""
    request: str = ""  # a digest of the words and tags
    capability: str | None = None
    arguments: dict[str, Any] = {}
    chosen: bool = False  # whether the same request should reach the same capability again
    resumed: bool = False  # whether it answered an earlier task
    asks: Code | None = None  # if it ended by asking for input: the error that a reply could mend
    candidates: list[str] = []
    leftover: list[str] = []  # what it may have stated, and no argument has


@dataclass(frozen=True)
class Session:
    turns: tuple[SessionTurn, ...] = ()  # oldest first

    @property
    def waiting(self) -> SessionTurn | None:
        """The task that last asked for input, unless the session has moved on since."""
        last = next((turn for turn in reversed(self.turns) if turn.capability or turn.asks or turn.resumed), None)
        return last if last and last.asks else None

    @property
    def recent_turns(self) -> list[SessionTurn]:
        """The newest first."""
        return list(reversed(self.turns[-_SHOWN_TURNS:]))

    @property
    def recent_capability(self) -> str | None:
        return next((turn.capability for turn in self.recent_turns if turn.capability), None)

    @property
    def recent_requests(self) -> list[str]:
        """The latest requests and their arguments, for an LLM to read."""
        parts = ((turn.text, turn.arguments and wire.dump_json(turn.arguments).decode()) for turn in self.turns)
        return [clip(part) for pair in list(parts)[-_SHOWN_TURNS:] for part in pair if part]

    def chosen_for(self, task: Task) -> str | None:
        request = request_digest(task) if self.turns else ""
        return next((turn.capability for turn in reversed(self.turns) if turn.chosen and turn.request == request), None)


class SessionStore:
    """A session is a list of lines: a task's id, its turn and the id of the task that it resumes, between spaces."""

    def __init__(self, store: Store, *, idle_s: int) -> None:
        self._store = store
        self._idle_s = idle_s

    async def before(self, task_id: str, caller: Principal, session: str) -> Session:
        """The session as the task first found it, so that a redelivery is decided in the same way."""
        turns = []
        for line in await self._store.list_items(self._key(caller, session)):
            turn = wire.decode(SessionTurn, line.partition(b" ")[2].rpartition(b" ")[0])
            if turn.task_id == task_id:
                break
            turns.append(turn)
        return Session(tuple(turns))

    async def add(self, turn: SessionTurn, caller: Principal, session: str, *, resumes: str | None) -> bool:
        """False, and nothing is added, if another follow-up has completed the task `resumes` meanwhile."""
        key, start, end = self._key(caller, session), f"{turn.task_id} ".encode(), f" {resumes or ''}".encode()

        async def append(transaction: Transaction) -> bool:
            lines = await transaction.list_items(key)
            if any(line.startswith(start) for line in lines):
                return True  # the task has been delivered again
            if resumes and any(line.endswith(end) for line in lines):
                return False
            transaction.append(key, start + wire.dump_json(turn) + end, keep=MAX_TURNS).expire(key, self._idle_s)
            return True

        return await self._store.transact(append, hot_key=key)

    def _key(self, caller: Principal, session: str) -> str:
        return f"{self._store.prefix}session:{digest(caller.name, session)}"


def request_digest(task: Task) -> str:
    return digest(" ".join((task.text or "").casefold().split()), sorted(task.tags))


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
