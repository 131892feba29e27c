"""Holds a call with `access: full` until a person approves it."""

import time
from dataclasses import dataclass

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.security.permissions import approved_part
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Code, Refusal, Status
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.settling import Settler, elapsed_ms, encode_outcome
from agent_reach.shared.text.prompt_block import waiting_outcome


@dataclass(frozen=True)
class Approvals:
    ledger: Ledger
    settler: Settler
    expiry_s: float

    async def is_approved(self, call: Call, capability: Capability) -> bool:
        """Unless the call has been approved, leave it waiting. Approving it publishes the call again."""
        notice = waiting_outcome(
            call.task_id,
            Status.NEEDS_APPROVAL,
            capability=call.capability,
            arguments=call.arguments,
            budget_tokens=call.budget_tokens,
            elapsed_ms=elapsed_ms(call.admitted_at),
        ).model_copy(update={"expires_in_s": self.expiry_s})
        definition = approved_part(capability)
        steps = [step(SERVICE, "approval_requested", definition=definition)]
        until = time.time() + self.expiry_s
        entry = await self.ledger.hold(call.task_id, until=until, notice=encode_outcome(notice), steps=steps)
        if entry and entry.state == "approval":
            await self.settler.announce(entry)
        if not (entry and entry.approved and entry.call() == call):
            return False
        if entry.called or any(each.get("definition") == definition for each in await self.ledger.trace(call.task_id)):
            return True
        message = f"{call.capability} was redefined while the call waited for approval, so it has not run; ask again."
        await self.settler.refuse_call(call, Refusal.of(Code.REJECTED, message), SERVICE)
        return False
