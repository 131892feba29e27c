"""What a session has been shown, kept in Redis so that every replica knows it."""

import asyncio
import hashlib
from dataclasses import dataclass

from agent_reach.adapter.sessions.repeats import Origin, pieces_of, without_repeats
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages import Result
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.session_usage import session_key
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.state.store import Script, Store

#: After this long, or this much, the first showing has probably left the model's window.
REMEMBERED_S = 1800
REMEMBERED_PIECES = 5000

_GET_OR_ADD = Script("""
if redis.call('HLEN', KEYS[1]) > tonumber(ARGV[3]) then redis.call('DEL', KEYS[1]) end
local firsts, new = redis.call('HMGET', KEYS[1], unpack(ARGV, 4)), {}
for i = 1, #ARGV - 3 do
  if not firsts[i] then firsts[i] = ''; new[#new + 1] = ARGV[i + 3]; new[#new + 1] = ARGV[1] end
end
if #new > 0 then redis.call('HSET', KEYS[1], unpack(new)) end
if redis.call('TTL', KEYS[1]) < 0 then redis.call('EXPIRE', KEYS[1], ARGV[2]) end
return firsts
""")


@dataclass(frozen=True)
class SeenStore:
    store: Store
    ledger: Ledger

    async def show_once(self, result: Result, outcome: Outcome) -> Outcome:
        """`outcome`, less what its session has already been shown. Whoever asks the same thing again gets all of it."""
        call = result.call
        if not call.session or outcome.status != Status.OK or not (pieces := pieces_of(outcome)):
            return outcome
        arguments = sorted(wire.with_integers(call.arguments).items())
        asked = hashlib.sha256(wire.dump_json([call.capability, arguments])).hexdigest()[:12]
        digests = list({piece.digest for series in pieces for piece in series})
        key = session_key(self.store, "shown", call.principal, call.session)
        ours = f"{call.task_id} {call.capability} {asked}"
        stored = await self.store.run(_GET_OR_ADD, [key], ours, REMEMBERED_S, REMEMBERED_PIECES, *digests)
        if result.source == "cache":
            return outcome
        earlier = {digest: each.decode().split() for digest, each in zip(digests, stored, strict=True) if each}
        origins = {digest: Origin(*fields[:2]) for digest, fields in earlier.items() if fields[2] != asked}
        # A task that was cancelled or ran out of time at the last moment showed nothing.
        entries = await asyncio.gather(*map(self.ledger.get, {origin.task_id for origin in origins.values()}))
        shown = {each.task_id for each in entries if each and outcome_so_far(each).status == Status.OK}
        origins = {digest: origin for digest, origin in origins.items() if origin.task_id in shown}
        return without_repeats(outcome, pieces, origins, result.more)
