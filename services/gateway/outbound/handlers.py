"""Runs calls: checks that each may run, makes it or hands it to a provider, and passes on what came back."""

import time
from functools import partial

from agent_reach.gateway.outbound.connector import Failure, Raw
from agent_reach.gateway.outbound.failures import refusal_for
from agent_reach.gateway.outbound.http import HttpConnector
from agent_reach.gateway.outbound.http_request import build_request
from agent_reach.gateway.outbound.permissions import violated_constraint
from agent_reach.shared import limits, wire
from agent_reach.shared.bus import Record
from agent_reach.shared.capability import Capability
from agent_reach.shared.endpoints import HttpEndpoint
from agent_reach.shared.errors import InvalidInput
from agent_reach.shared.frame import waiting_outcome
from agent_reach.shared.ledger import Step, step
from agent_reach.shared.ledger.entry import Begun
from agent_reach.shared.messages import Call, Reply, Result
from agent_reach.shared.outcome import Code, Refusal, Status
from agent_reach.shared.results import new_handle
from agent_reach.shared.runtime import Runtime
from agent_reach.shared.settling import about, elapsed_ms, encode_outcome

SERVICE = "gateway"
#: Leaves room for base64 and the call itself in a record that travels inline.
INLINE_RESULT_BYTES = limits.INLINE_BYTES // 2


class Caller:
    def __init__(self, runtime: Runtime, http: HttpConnector) -> None:
        self._runtime = runtime
        self._http = http

    async def on_call(self, _record: Record, body: bytes) -> None:
        call = wire.decode(Call, body)
        await self._runtime.catalog.reach(call.catalog_offset)
        capability = self._runtime.catalog.get(call.capability)
        if capability is None:
            await self._refuse(call, Refusal.of(Code.UNKNOWN_CAPABILITY, f"{call.capability} has just been removed."))
        elif refusal := violated_constraint(capability, call.arguments):
            await self._refuse(call, refusal)
        elif capability.access == "full" and not await self._approved(call):
            return
        elif isinstance(capability.endpoint, HttpEndpoint):
            await self._call_http(call, capability, capability.endpoint)
        else:
            topic = self._runtime.topics.agent(capability.name)
            await self._runtime.post.send(topic, call.task_id, body, wait_s=call.timeout_s)

    async def on_reply(self, _record: Record, body: bytes) -> None:
        reply = wire.decode(Reply, body)
        entry = await self._runtime.ledger.get(reply.task_id)
        call = entry.call() if entry and entry.version == reply.version and entry.called else None
        if call is None:
            return  # the task has ended, or a later attempt has it
        steps = [step(SERVICE, "provider_replied")]
        if reply.error:
            await self._runtime.settler.fail(call, reply.version, Refusal(error=reply.error), steps)
        elif isinstance(reply.result, str):
            await self._pass_on(call, reply.version, Raw(reply.result.encode(), "text/plain; charset=utf-8"), steps)
        else:
            await self._pass_on(call, reply.version, Raw(wire.dump_json(reply.result), "application/json"), steps)

    async def _approved(self, call: Call) -> bool:
        """Unless the call has been approved, leave it waiting. Approving it sends it here again."""
        expiry_s = self._runtime.settings.gateway.approval_expiry_s
        notice = waiting_outcome(
            call.task_id,
            Status.NEEDS_APPROVAL,
            capability=call.capability,
            arguments=call.arguments,
            budget_tokens=call.budget_tokens,
            elapsed_ms=elapsed_ms(call.admitted_at),
        ).model_copy(update={"expires_in_s": expiry_s})
        steps = [step(SERVICE, "approval_requested")]
        until = time.time() + expiry_s
        entry = await self._runtime.ledger.hold(call.task_id, until=until, notice=encode_outcome(notice), steps=steps)
        if entry and entry.state == "approval":
            await self._runtime.settler.announce(entry)
        return bool(entry and entry.approved and entry.call() == call)

    async def _call_http(self, call: Call, capability: Capability, endpoint: HttpEndpoint) -> None:
        try:
            request = build_request(endpoint, call.arguments)
        except InvalidInput as error:
            await self._refuse(call, Refusal.of(Code.INVALID_ARGUMENT, str(error)))
            return
        idempotent = bool(capability.idempotent)
        await self._runtime.attempts.run(
            call,
            lambda _begun: self._http.send(request, call.capability),
            partial(self._report, call, idempotent),
            idempotent=idempotent,
            service=SERVICE,
        )

    async def _report(self, call: Call, idempotent: bool, begun: Begun, answer: Raw | Failure) -> None:
        if isinstance(answer, Raw):
            await self._pass_on(call, begun.version, answer, [step(SERVICE, "call_finished", bytes=len(answer.body))])
        else:
            refusal = refusal_for(answer, idempotent=idempotent)
            steps = [step(SERVICE, "settled", status=Status.FAILED, code=refusal.error.code)]
            await self._runtime.settler.fail(call, begun.version, refusal, steps, uncalled=not answer.sent)

    async def _pass_on(self, call: Call, version: int, raw: Raw, steps: list[Step]) -> None:
        more, inline = new_handle(), len(raw.body) <= INLINE_RESULT_BYTES
        if not inline:
            await self._runtime.results.put(more, raw.body, principal=call.principal, content_type=raw.content_type)
        body = raw.body if inline else None
        result = Result(call=call, version=version, more=more, body=body, content_type=raw.content_type, steps=steps)
        await self._runtime.post.send(self._runtime.topics.results, call.task_id, result, wait_s=call.timeout_s)

    async def _refuse(self, call: Call, refusal: Refusal) -> None:
        entry = await self._runtime.ledger.get(call.task_id)
        if entry and not entry.settled:
            await self._runtime.settler.refuse(entry, about(call, refusal), SERVICE)
