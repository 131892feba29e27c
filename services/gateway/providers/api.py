"""The gateway as one provider sees it, whichever way the provider has come."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Awaitable, Set
from dataclasses import dataclass
from typing import Self

from agent_reach.gateway import SERVICE
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.gateway.providers.dispatch import traceparent_of
from agent_reach.gateway.providers.lineage import (
    child_id_for,
    child_principal,
    child_task,
    child_timeout_s,
    refusal_of,
)
from agent_reach.gateway.providers.queue import ProviderQueue
from agent_reach.gateway.providers.updates import JobUpdates, is_held
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.catalog.leases import Subscription
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput, NotFound, Unavailable
from agent_reach.shared.contracts.files import handles_in
from agent_reach.shared.contracts.messages import Call, Reply, Request, providers
from agent_reach.shared.contracts.messages.jobs import JobUpdate, JobView
from agent_reach.shared.contracts.messages.versions import without_version
from agent_reach.shared.contracts.outcome import REPORTS_PER_VERSION, Code, Refusal
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.entry import PROVIDER, BeginResult, Entry, Parent
from agent_reach.shared.ledger.jobs import state as job_state
from agent_reach.shared.ledger.settling import about
from agent_reach.shared.ledger.starting import Starter
from agent_reach.shared.overload.durations import CallDurations, too_late_for
from agent_reach.shared.telemetry import tracing
from agent_reach.shared.text.prompt_block import refusal_outcome

#: No further call is added to an answer of this size, so that it fits in a record.
JOBS_BYTES = limits.MB
#: A claim that waits looks at its queue this often, because a signal is lost if it finds us reconnecting.
LOOK_AGAIN_S = 2
#: Or a wait would look at the queue for every call of a busy capability that it skips.
AFTER_SKIPPED_S = 0.02


@dataclass(frozen=True)
class ProviderApi:
    client: MeshClient  # says who the provider is, and submits the tasks that it delegates
    queue: ProviderQueue
    availability: Availability
    ledger: Ledger
    durations: CallDurations
    starter: Starter
    auditor: Auditor

    def acting_as(self, caller: Principal) -> Self:
        return dataclasses.replace(self, client=self.client.acting_as(caller))

    async def wait_for_work(self, capability: str, wait_s: float) -> None:
        """Return once a call waits, or after `wait_s`. It takes nothing, so it is safe to cancel."""
        self._check_provides(capability)
        until = time.monotonic() + wait_s
        while (left_s := until - time.monotonic()) > 0:
            if await self._wait(capability, {capability}, min(left_s, LOOK_AGAIN_S)):
                return

    async def wait(self, wait: providers.Wait) -> providers.Waiting:
        """The same for a whole subscription, whose heartbeats make up for a lost signal."""
        if (subscription := await self._own(wait.subscription)) is None:
            raise NotFound(f"There is no subscription {wait.subscription}; send a heartbeat that subscribes again.")
        wanted = set(subscription.capabilities).difference(wait.skip)
        return providers.Waiting(waiting=await self._wait(subscription.subject, wanted, wait.wait_s))

    async def claim(self, claim: providers.Claim) -> providers.Claimed:
        """The calls that wait now. For one that is not idempotent, this records the intent."""
        if not self._check_provides(claim.capability):
            return providers.Claimed(jobs=[], waiting=False)
        task_ids, left = await self.queue.take(claim.capability, claim.limit)
        starts, size = [], 0
        for task_id, entry in zip(task_ids, await asyncio.gather(*map(self.ledger.get, task_ids)), strict=True):
            if size > JOBS_BYTES:
                left += 1
                await self.queue.renew([task_id], for_s=0)
                await self.queue.enqueue(claim.capability, task_id, lost=True)
            else:
                size += len(entry.call_json) if entry else 0
                starts.append(self._start(task_id, entry, claim))
        jobs = await asyncio.gather(*map(_unless_unavailable, starts))
        return providers.Claimed(jobs=[job for job in jobs if job], waiting=left > 0)

    async def heartbeat(
        self, beat: providers.Heartbeat, subscription: str | None = None, *, address: Request | None = None
    ) -> providers.HeartbeatReply:
        """`subscription` is `SUBSCRIBE` or an id. On Kafka, notices go to the `address` of the one that subscribes."""
        subscribed = await self._subscription(beat, subscription, address) if subscription else None
        names = subscribed.capabilities if subscribed else beat.capabilities
        for name in names:
            self._check_provides(name)
        waiting: dict[str, int] = {}
        if names:
            leasing = self._lease(beat, subscribed, is_new=subscription == providers.SUBSCRIBE)
            _, waiting = await asyncio.gather(leasing, self.queue.depths(set(names)))
            if beat.leaving or not all(name in self.availability.leases for name in names):
                await self.availability.refresh()
        entries = [entry for entry in await asyncio.gather(*map(self._still_running, beat.running)) if entry]
        await self.queue.renew([entry.task_id for entry in entries])
        answers = {entry.task_id: job_state.job_of(entry).answers for entry in entries if entry.job_json}
        return providers.HeartbeatReply(
            expires_in_s={entry.task_id: entry.deadline - time.time() for entry in entries},
            waiting=list(waiting),
            subscription=subscribed.id if subscribed else None,
            answers={task_id: each for task_id, each in answers.items() if each},
            served_by_others=[name for name in names if name in self.availability.leases] if beat.leaving else [],
        )

    async def update(self, update: JobUpdate) -> JobView:
        lease = await self.queue.lease_of(update.task_id) if update.awaited and update.awaited.suspend else None
        view = await JobUpdates(self.client).apply(update)
        if lease and view.suspended:
            with contextlib.suppress(Unavailable):  # the claim then lapses, and a sweep removes it
                await self.queue.release_unless_renewed(update.task_id, past=lease)
        return view

    async def complete(self, reply: Reply) -> None:
        """Safe to repeat. A reply to a task that has ended, or that another provider has now, is dropped."""
        if await self.held(reply.task_id, reply.version):
            await self.client.publisher.send(self.client.publisher.topics.replies, reply.task_id, reply)

    async def delegate(self, delegation: providers.Delegation) -> providers.Delegated:
        """Admit a child of a task that this provider runs. Safe to repeat if the task has an id."""
        child_id = child_id_for(delegation.parent, delegation.task.task_id or new_id())
        ended = Refusal.of(Code.CANCELLED, f"The task that would delegate this one, {delegation.parent}, has ended.")
        parent = await self.held(delegation.parent, delegation.version)
        if parent is None or (call := parent.call()) is None:
            return _refused(child_id, delegation, ended)
        child = child_principal(self.client.caller, call)
        refusal = refusal_of(delegation.task, child, call, self.client.access)
        if refusal is None:
            steps = [step(SERVICE, "delegated", child=child_id)]
            verdict = await self.ledger.adopt(parent.task_id, parent.version, child_id, steps)
            if verdict == "closed":
                return _refused(child_id, delegation, ended)
            if verdict == "full":
                refusal = Refusal.of(Code.LOOP_DETECTED, f"A task may delegate at most {limits.CHILDREN} others.")
        if refusal:
            details = {"task_id": parent.task_id, "code": refusal.error.code, "detail": refusal.error.message}
            await self.auditor.record("denied", child.name, capability=delegation.task.capability, **details)
            return _refused(child_id, delegation, refusal)
        asked, client = delegation.task, self.client.acting_as(child)
        timeout_s = child_timeout_s(asked, parent, usual_s=client.catalog.timeout_for(asked), now=time.time())
        task = child_task(asked, child, call, timeout_s=timeout_s).model_copy(update={"task_id": child_id})
        # If an earlier attempt started it, and it has expired since, it must not run again.
        has_expired = child_id in parent.children and time.time() > parent.admitted_at + self.ledger.retention_s
        with tracing.span("delegate", "internal", parent=await traceparent_of(self.ledger, parent.task_id)):
            task_id = await client.submit(
                task,
                parent=Parent(parent.task_id, fixes_deadline=parent.fixed or bool(asked.timeout_s)),
                first_sent_at=parent.admitted_at if has_expired else None,
            )
        # The parent may have been cancelled just before there was a child to find.
        if parent := await self.ledger.get(parent.task_id):
            await self.client.settler.cancel_orphans(parent, [child_id])
        return providers.Delegated(task_id=task_id)

    async def held(self, task_id: str, version: int) -> Entry | None:
        entry = await self.ledger.get(task_id)
        return entry if entry and is_held(entry, version, self.client.principal) else None

    async def _wait(self, subject: str, wanted: Set[str], wait_s: float) -> list[str]:
        """Those of `wanted` for which a call waits, as soon as there is one."""
        signals, notifications = asyncio.Queue[bytes](), self.client.notifications
        until = time.monotonic() + wait_s
        with notifications.listening(f"work/{subject}", signals.put_nowait):
            while True:
                # Before we look, or a call that came in between would wake nobody.
                await self.queue.add_waiter(subject, notifications.replica_id)
                if (waiting := await self.queue.depths(wanted)) or (left_s := until - time.monotonic()) <= 0:
                    return list(waiting)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(left_s):
                        if (name := (await signals.get()).decode()) in wanted:
                            return [name]
                    await asyncio.sleep(AFTER_SKIPPED_S)

    async def _subscription(
        self, beat: providers.Heartbeat, given: str, address: Request | None
    ) -> Subscription | None:
        if given != providers.SUBSCRIBE:
            if beat.capabilities:
                advice = f'to change the list, subscribe again with "{providers.SUBSCRIBE}"'
                raise InvalidInput(f"A subscription's id stands for its capabilities; {advice}.", field="capabilities")
            return await self._own(given)
        if not beat.capabilities:
            return None
        return Subscription.of(
            principal=self.client.caller.name,
            provider=beat.provider,
            capabilities=sorted(set(beat.capabilities)),
            partition=address.reply_partition if address else None,
            own_topic=address.own_topic if address else False,
        )

    async def _own(self, subscription_id: str) -> Subscription | None:
        found = await self.availability.leases.find(subscription_id)
        return found if found and found.principal == self.client.caller.name else None

    async def _lease(self, beat: providers.Heartbeat, subscribed: Subscription | None, *, is_new: bool) -> None:
        leases = self.availability.leases
        if subscribed is None:
            await (leases.release if beat.leaving else leases.renew)(beat.provider, beat.capabilities)
        elif beat.leaving:
            await leases.release_subscription(subscribed)
        else:
            if is_new:
                await leases.subscribe(subscribed)
            await leases.renew_subscription(subscribed)

    def _check_provides(self, capability: str) -> bool:
        """Whether the catalog has the capability yet. Raises `Forbidden` if it is not this principal's to serve."""
        access, caller = self.client.access, self.client.caller
        entry = self.client.catalog.entries.get(capability := without_version(capability))
        if entry is None:
            access.require(caller, "register")  # a provider takes its lease first, to be routable once it registers
        elif entry.registrant != caller.name and not access.may(caller, "operate"):
            raise Forbidden(f"Only the principal that registered {capability} may provide it.")
        return entry is not None and isinstance(entry.capability.endpoint, ProviderEndpoint)

    async def _start(self, task_id: str, entry: Entry | None, claim: providers.Claim) -> providers.ClaimedCall | None:
        call = entry.call() if entry else None
        listed = self.client.catalog.entry_for(call) if call else None
        capability = listed.capability if listed else None
        if entry and call and capability and self._is_too_late(entry, call, idempotent=bool(capability.idempotent)):
            refusal = Refusal.of(Code.DEADLINE, too_late_for(call.capability), retryable=True)
            await self.client.settler.refuse(entry, about(call, refusal), SERVICE)
        elif entry and call and capability:
            # It would not be in the queue if an earlier provider's claim were still alive. A job's entry says that too.
            takes_over = entry.is_queued or (entry.holder.startswith(PROVIDER) and not entry.durable)
            begun = await self.starter.begin(
                call,
                holder=f"{PROVIDER}{new_id()[:12]}/{self.client.principal}",
                idempotent=bool(capability.idempotent),
                dead_holder=entry.holder if takes_over else "",
                steps=[step("provider", "call_started", capability=call.capability, provider=claim.provider)],
            )
            if begun.verdict == "ok":
                return await self._claimed(call, begun)
            if begun.verdict == "held" and call.durable:
                return None  # the claim is that of the provider which runs it
            # After an intent of this task's own, its result may be on its way to the adapter.
            if begun.verdict == "spent" and not entry.intent:
                cause = "An earlier attempt began the call, and did not report the result."
                await self.client.settler.abort(task_id, Code.INTERNAL_ERROR, cause, SERVICE)
        await self.queue.release(task_id)
        return None

    async def _claimed(self, call: Call, begun: BeginResult) -> providers.ClaimedCall:
        results, expires_in_s = self.client.results, begun.deadline - time.time()
        terms = {"principal": call.principal, "reader": self.client.principal}
        kept_s = expires_in_s + results.retention_s
        shown = call.model_dump(include=providers.ClaimedCall.model_fields.keys() - {"version"})
        shown["files"] = [
            more for more in set(handles_in(call.arguments)) if await results.share(more, **terms, for_s=kept_s)
        ]
        parent = await traceparent_of(self.ledger, call.task_id)
        return providers.ClaimedCall(**shown, traceparent=parent, version=begun.version, expires_in_s=expires_in_s)

    def _is_too_late(self, entry: Entry, call: Call, *, idempotent: bool) -> bool:
        needed_s = self.durations.needed_s(call.capability, call.timeout_s, idempotent=idempotent)
        return not entry.called and time.time() + needed_s > entry.deadline

    async def _still_running(self, running: providers.Running) -> Entry | None:
        entry = await self.held(running.task_id, running.version)
        may_outlast = entry and not entry.fixed and (entry.durable or entry.children)
        if entry and may_outlast and entry.deadline < time.time() + job_state.LAST_WORD_S:
            entry = await self.client.settler.scheduler.keep_alive(entry)
        if entry is None or not running.progress or (call := entry.call()) is None:
            return entry
        # Numbers go on rising when another provider takes the task over. One that gives none is numbered for it.
        first = running.version * REPORTS_PER_VERSION
        last = max([first, *(each.number for each in entry.progress())])
        numbers = [first + each.number if each.number else last + n for n, each in enumerate(running.progress, 1)]
        numbered = zip(numbers, running.progress, strict=True)
        if fresh := [each.model_copy(update={"number": number}) for number, each in numbered if number > last]:
            deadline = min(
                time.time() + JobUpdates(self.client).timeout_of(entry, call), job_state.latest_deadline(entry)
            )
            return await self.ledger.report(entry.task_id, entry.version, fresh, deadline=deadline)
        return entry


async def _unless_unavailable(start: Awaitable[providers.ClaimedCall | None]) -> providers.ClaimedCall | None:
    """The calls that have begun beside this one must still reach the provider. Its own claim lapses."""
    with contextlib.suppress(Unavailable):
        return await start
    return None


def _refused(task_id: str, delegation: providers.Delegation, refusal: Refusal) -> providers.Delegated:
    outcome = refusal_outcome(task_id, refusal, budget_tokens=delegation.task.budget_tokens, elapsed_ms=0)
    return providers.Delegated(task_id=task_id, refusal=outcome)
