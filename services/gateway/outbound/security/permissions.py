"""Whether a call may run: within its constraints, or once a person has approved it."""

import hashlib
import json
import time
from dataclasses import dataclass
from typing import Any

from agent_reach.gateway import SERVICE
from agent_reach.shared.contracts.capability import Capability, is_known_access
from agent_reach.shared.contracts.files import handles_in
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Code, Outcome, Refusal, Status
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.settling import Settler, elapsed_ms, encode_outcome
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.text.prompt_block import with_waiting_block
from agent_reach.shared.text.unknown_outcomes import FIRST_ATTEMPT_UNKNOWN, may_have_run

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def approved_part(capability: Capability) -> str:
    """A digest of what an approval relies on: where the call goes, and what its arguments mean."""
    relied_on = capability.model_dump(mode="json", include={"endpoint", "parameters", "fallback"})
    return hashlib.sha256(json.dumps(relied_on, sort_keys=True).encode()).hexdigest()[:16]


def violated_constraint(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
    if not is_known_access(capability.access):
        message = f'{capability.name} has the access "{capability.access}", which only a later gateway can enforce.'
        return Refusal.of(Code.FORBIDDEN, message)
    if capability.access != "conditional_write":
        return None
    problem = next(iter(capability.constraints_validator.iter_errors(arguments)), None)
    if problem:
        path, why = list(problem.instance_path), problem.message[:300]
    elif path := _unbounded(capability.constraints, arguments):
        why = "it has bounds, so it must be a number"
    else:
        return None
    field = ".".join(map(str, path)) or "the arguments"
    return Refusal.of(
        Code.CONSTRAINT_VIOLATED, f"{capability.name} may run only within its constraints; {field}: {why}."
    )


def _unbounded(schema: Any, value: Any) -> list[str | int]:
    """The path to a value that escapes its bounds by being no number: to JSON Schema, "500" meets `maximum: 10`."""
    if not isinstance(schema, dict):
        return []
    inner: list[tuple[str | int, Any, Any]] = []
    if isinstance(value, dict):
        inner = [(name, each, value[name]) for name, each in schema.get("properties", {}).items() if name in value]
    elif isinstance(value, list):
        inner = [(number, schema.get("items"), each) for number, each in enumerate(value)]
    for key, rule, held in inner:
        bounded = isinstance(rule, dict) and "type" not in rule and not rule.keys().isdisjoint(_BOUNDS)
        if bounded and type(held) not in (int, float):
            return [key]
        if deeper := _unbounded(rule, held):
            return [key, *deeper]
    return next(filter(None, (_unbounded(each, value) for each in schema.get("allOf", []))), [])


@dataclass(frozen=True)
class Approvals:
    """Holds a call with `access: full` until a person approves it."""

    ledger: Ledger
    settler: Settler
    results: ResultStore
    expiry_s: float

    async def is_approved(self, call: Call, capability: Capability) -> bool:
        """Unless the call has been approved, leave it waiting. Approving it publishes the call again."""
        waiting = Outcome(
            task_id=call.task_id,
            status=Status.NEEDS_APPROVAL,
            capability=call.capability,
            arguments=call.arguments,
            elapsed_ms=elapsed_ms(call.admitted_at),
            expires_in_s=self.expiry_s,
        )
        notice = with_waiting_block(waiting, call.budget_tokens)
        definition = approved_part(capability)
        steps = [step(SERVICE, "approval_requested", capability=call.capability, definition=definition)]
        until = time.time() + self.expiry_s
        entry = await self.ledger.hold(call.task_id, until=until, notice=encode_outcome(notice), steps=steps, call=call)
        if entry and entry.state == "approval":
            terms = {"principal": call.principal, "reader": call.principal}
            for more in set(handles_in(call.arguments)):  # its files must outlast the wait
                await self.results.share(more, **terms, for_s=self.expiry_s + call.timeout_s)
            await self.settler.announce(entry)
        if entry and entry.resent:  # it will not run, so nobody is asked
            await self.settler.refuse(entry, may_have_run(FIRST_ATTEMPT_UNKNOWN), SERVICE)
        if not (entry and entry.approved and entry.call() == call):
            return False
        if entry.called or any(each.get("definition") == definition for each in await self.ledger.trace(call.task_id)):
            return True
        message = f"{call.capability} was redefined while the call waited for approval, so it has not run; ask again."
        await self.settler.refuse_call(call, Refusal.of(Code.REJECTED, message), SERVICE)
        return False
