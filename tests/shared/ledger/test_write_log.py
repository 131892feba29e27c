"""A cluster whose Redis loses data. Only this mesh's keys are lost, since other tests share the server."""

import asyncio
import contextlib
import time
from functools import partial
from unittest.mock import patch

import pytest

from agent_reach.router.admission import Admission
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.reading import last_records
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict, NotFound, Unavailable
from agent_reach.shared.contracts.messages import AuditEvent, Call
from agent_reach.shared.contracts.principal import OPERATOR
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger.write_log.checkpoints import Checkpoint, LedgerBehind
from agent_reach.shared.ledger.write_log.recovery import is_behind
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.service.task_control import PUBLISH_PATIENCE_S
from agent_reach.shared.state.redis import UNKNOWN_PRIMARY
from agent_reach.shared.state.redis.connection import Script
from tests.faults.meshes import open_runtime
from tests.gateway.rig import Crowd, Rig, ending
from tests.support import eventually, unique

BACK_UP = Script("""
local saved = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  table.insert(saved, key)
  table.insert(saved, redis.call('DUMP', key))
end
return saved
""")
RESTORE = Script("""
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do redis.call('DEL', key) end
for i = 2, #ARGV, 2 do redis.call('RESTORE', ARGV[i], 600000, ARGV[i + 1]) end
""")


async def back_up(runtime):
    return await runtime.store.run(BACK_UP, [], runtime.store.prefix)


async def lose_data(runtime, backup=()):
    """Go back to `backup`, which by default is empty. The mesh has seen a later checkpoint than that."""
    since, checkpoints = time.time(), runtime.recovery.checkpoints

    async def has_moved_on():
        return all(each.current_at > since for each in await checkpoints.all())

    if backup:
        await eventually(has_moved_on)
    await runtime.recovery.check()
    await runtime.store.run(RESTORE, [], runtime.store.prefix, *backup)


async def refilled(runtime):
    async def is_current():
        with contextlib.suppress(LedgerBehind):
            await runtime.write_log.require_current()
            return True

    await eventually(is_current)


@pytest.fixture(scope="module")
async def rig(cluster):
    settings = {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
    async with Rig.running(
        **settings, kafka_options={"partitions": 2}, auth={"roles": {"clerk": {"grants": ["*"]}}}
    ) as running:
        yield running


@pytest.fixture(params=["flush", "old backup"])
async def backup(request, rig):
    return await back_up(rig.runtime) if request.param == "old backup" else ()


async def test_keys_and_outcomes_come_back_and_no_write_runs_again(rig, tool, backup):
    ann, pay, look = (
        rig.acting_as("ann", "clerk"),
        tool.capability({"paid": 1}, method="POST"),
        tool.capability({"a": 1}),
    )
    await rig.register(pay, look)
    keys = [unique("key") for _ in range(10)]
    paid = [await ann.call(pay, idempotency_key=key) for key in keys]
    others = [await ann.call(look), await rig.call({"name": "absent"})]

    await lose_data(rig.runtime, backup)
    await refilled(rig.runtime)

    assert [await ann.call(pay, idempotency_key=key) for key in keys] == paid
    assert await ann.call(pay, task_id=paid[0].task_id) == paid[0]
    assert [ending(each) for each in paid] == ["ok"] * 10 and len(tool.requests(pay)) == 10
    assert [await ann.client.outcome(others[0].task_id), await rig.client.outcome(others[1].task_id)] == others
    with pytest.raises(Conflict):
        await ann.call(look, idempotency_key=keys[0])
    with pytest.raises(NotFound):
        await rig.acting_as("bob", "clerk").client.outcome(paid[0].task_id)


async def test_calls_under_way_end_well_and_a_write_among_them_runs_once(rig, tool, backup):
    crowd = Crowd()
    await rig.register(pay := tool.capability(crowd, method="POST"), look := tool.capability(crowd))
    waiting = asyncio.gather(rig.call(pay, timeout_s=60), rig.call(look, timeout_s=60))
    await eventually(lambda: crowd.now == 2)

    await lose_data(rig.runtime, backup)
    crowd.answer.set()

    assert [ending(each) for each in await waiting] == ["ok", "ok"]
    assert len(tool.requests(pay)) == 1


async def test_a_task_that_was_open_in_the_backup_keeps_the_outcome_that_it_had_since(rig, tool):
    crowd = Crowd()
    await rig.register(pay := tool.capability(crowd, method="POST"), look := tool.capability(crowd))
    waiting = asyncio.gather(rig.call(pay, timeout_s=60), rig.call(look, timeout_s=60))
    await eventually(lambda: crowd.now == 2)
    backup = await back_up(rig.runtime)
    crowd.answer.set()
    outcomes = await waiting

    await lose_data(rig.runtime, backup)
    await refilled(rig.runtime)

    assert [await rig.client.act(each.task_id, "cancel") for each in outcomes] == outcomes


async def test_a_wait_for_approval_comes_back_with_its_key_and_a_rejection_stays_one(rig, tool):
    await rig.register(wire_money := tool.capability({"sent": 1}, method="POST", access="full"))
    held, rejected = await rig.call(wire_money, idempotency_key=(key := unique("key"))), await rig.call(wire_money)
    await rig.client.act(rejected.task_id, "reject")
    await rig.runtime.background.wait(10)

    await lose_data(rig.runtime)
    await refilled(rig.runtime)

    assert (await rig.call(wire_money, idempotency_key=key)).task_id == held.task_id
    assert await eventually(rig.runtime.auditor.awaiting_approval) == [held.task_id]
    assert ending(await rig.client.outcome(rejected.task_id)) == "rejected"
    await rig.client.act(held.task_id, "approve")
    assert ending(await rig.client.outcome(held.task_id, final=True)) == "ok"
    assert len(tool.requests(wire_money)) == 1


async def test_until_the_refill_reads_run_and_writes_wait_and_no_task_is_said_not_to_exist(rig, tool, monkeypatch):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"), look := tool.capability({"a": 1}))
    earlier, go_on, refill = await rig.call(pay), asyncio.Event(), rig.runtime.recovery._refill

    async def refill_later(primaries):
        await go_on.wait()
        await refill(primaries)

    monkeypatch.setattr(rig.runtime.recovery, "_refill", refill_later)
    await lose_data(rig.runtime)
    write = asyncio.create_task(rig.call(pay, timeout_s=60))

    assert ending(await rig.call(look)) == "ok"
    for refused in (
        rig.runtime.write_log.require_current(),
        rig.client.outcome(earlier.task_id),
        rig.call(pay, idempotency_key="k"),
    ):
        with pytest.raises(LedgerBehind):
            await refused
    assert len(tool.requests(pay)) == 1
    go_on.set()
    assert ending(await write) == "ok"


async def test_a_read_logs_nothing_and_a_write_is_in_the_audit_log_with_its_key_before_it_is_sent(rig, tool):
    bus, topics = rig.runtime.bus, rig.runtime.topics

    async def its_audit_event(_request):
        events = (wire.decode(AuditEvent, each.value) for each in await last_records(bus, topics.audit, 200))
        return next(each.model_dump() for each in events if each.capability == pay["name"])

    await rig.register(pay := tool.capability(its_audit_event, method="POST"), look := tool.capability({"a": 1}))
    read, write = await rig.call(look, idempotency_key="look-1"), await rig.call(pay, idempotency_key="pay-1")

    logged = {record.task_id for record in await last_records(bus, topics.writes, 200)}
    assert write.task_id in logged and read.task_id not in logged
    assert [write.result[name] for name in ("event", "task_id", "idempotency_key")] == [
        "write_started",
        write.task_id,
        "pay-1",
    ]


async def test_a_task_that_repeated_a_key_is_still_found_by_its_own_id(rig, tool, backup):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    paid = await rig.call(pay, idempotency_key=(key := unique("key")))
    await rig.call(pay, idempotency_key=key, task_id=(repeat := unique("t")))

    await lose_data(rig.runtime, backup)
    await refilled(rig.runtime)

    assert await rig.client.outcome(repeat) == paid


@contextlib.contextmanager
def refusing(rig, *topics):
    """Kafka takes nothing on these topics."""
    send = rig.runtime.bus._send

    async def unless_refused(topic, *arguments):
        if topic in topics:
            raise Unavailable("Kafka is out of reach.")
        return await send(topic, *arguments)

    with patch.object(rig.runtime.bus, "_send", unless_refused):
        yield


async def test_a_task_that_timed_out_before_kafka_took_it_keeps_that_outcome(rig, tool):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    with refusing(rig, rig.runtime.topics.tasks):
        expired = await rig.call(pay, timeout_s=0.2)
        await eventually(partial(is_logged, rig, expired.task_id))

        await lose_data(rig.runtime)
        await refilled(rig.runtime)

        assert ending(expired) == "deadline" and await rig.client.outcome(expired.task_id) == expired


async def test_a_task_that_was_shown_as_pending_ends_though_its_gateway_died_before_publishing_it(rig, tool, backup):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    entry = await rig.client.record(task_id := unique("t"), Task(capability=pay["name"], timeout_s=60))
    await eventually(lambda: time.time() > entry.admitted_at + PUBLISH_PATIENCE_S)
    assert (await rig.client.outcome(task_id, wait_s=0)).status == "pending"

    await eventually(partial(is_in_the_log, rig, task_id))
    await lose_data(rig.runtime, backup)
    await refilled(rig.runtime)

    assert (await rig.runtime.ledger.get(task_id)).deadline == entry.deadline
    assert ending(await rig.client.act(task_id, "cancel")) == "cancelled" and not tool.requests(pay)


async def test_a_task_that_was_accepted_while_kafka_was_down_is_logged_by_any_replica_once_it_is_back(rig, tool):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    topics = rig.runtime.topics
    with refusing(rig, topics.tasks, topics.writes):  # this gateway never reaches Kafka, as if it had died
        task_id = await rig.client.submit(Task(capability=pay["name"], timeout_s=60))
        async with Runtime.open(rig.runtime.settings, "adapter"):
            await eventually(partial(is_in_the_log, rig, task_id))
        await lose_data(rig.runtime)
        await refilled(rig.runtime)

        assert (await rig.client.outcome(task_id, wait_s=0)).status == "pending"


async def is_in_the_log(rig, task_id):
    return task_id in [each.task_id for each in await last_records(rig.runtime.bus, rig.runtime.topics.writes, 10)]


async def is_logged(rig, task_id):
    return (await rig.runtime.ledger.get(task_id)).logged


async def test_a_task_that_is_lost_and_reaches_kafka_after_its_deadline_ends_and_does_not_run(rig, tool):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    with refusing(rig, rig.runtime.topics.tasks):
        task_id = await rig.client.submit(Task(capability=pay["name"], timeout_s=2))
        deadline = (await rig.runtime.ledger.get(task_id)).deadline
        await lose_data(rig.runtime)
        await refilled(rig.runtime)
        await eventually(lambda: time.time() > deadline)

    await eventually(partial(rig.runtime.ledger.get, task_id))
    assert ending(await rig.client.outcome(task_id)) == "deadline" and not tool.requests(pay)


async def test_nobody_is_told_of_a_cancellation_that_a_loss_would_undo(rig, tool):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    topics, task_id = rig.runtime.topics, unique("t")
    with refusing(rig, topics.tasks):
        with refusing(rig, topics.writes):
            waiting = asyncio.create_task(rig.call(pay, task_id=task_id, timeout_s=60))
            await eventually(partial(rig.runtime.ledger.get, task_id))
            again = rig.call(pay, task_id=task_id, timeout_s=60)
            for asking in (rig.client.act(task_id, "cancel"), rig.client.outcome(task_id), again):
                with pytest.raises(Unavailable):
                    await asking
            assert not waiting.done()
        assert ending(await waiting) == "cancelled"

        await lose_data(rig.runtime)
    await refilled(rig.runtime)

    assert ending(await rig.client.outcome(task_id)) == "cancelled" and not tool.requests(pay)


async def test_no_lost_task_is_admitted_afresh_while_a_restore_is_overdue(rig, tool, monkeypatch):
    await rig.register(look := tool.capability({"a": 1}))
    earlier, recovery = await rig.call(look), rig.runtime.recovery
    await rig.runtime.background.wait(10)
    go_on = asyncio.Event()
    monkeypatch.setattr(recovery, "hold_for_router", lambda _: go_on.wait())
    monkeypatch.setattr("agent_reach.shared.ledger.write_log.recovery.WAIT_FOR_ROUTER_S", 0)
    await lose_data(rig.runtime)
    await eventually(lambda: recovery.unrestored)

    with pytest.raises(LedgerBehind):
        await rig.runtime.ledger.get(earlier.task_id)
    runtime, task = rig.runtime, Task(task_id=earlier.task_id, capability=look["name"])
    admission = Admission(
        runtime.identity,
        runtime.catalog,
        rig.client.admission,
        runtime.ledger,
        runtime.write_log,
        runtime.settler,
        runtime.auditor,
        3600,
    )
    for age_s in (2, 60):  # its record is delivered again before its deadline, and after
        with pytest.raises(LedgerBehind):
            await admission.admit(Record("tasks", 0, 0, None, b"", time.time() - age_s), task, OPERATOR)
    with pytest.raises(LedgerBehind):
        await rig.client.submit(task, first_sent_at=time.time() - 2)
    go_on.set()
    await refilled(rig.runtime)
    assert await rig.client.outcome(earlier.task_id) == earlier


@pytest.mark.parametrize("kafka_answers", [True, False])
async def test_a_restore_that_keeps_failing_is_given_up_only_if_no_outage_explains_it(rig, monkeypatch, kafka_answers):
    failures = []

    async def refuse(*_):
        failures.append(1)
        raise Unavailable("Kafka refused the request.")

    async def down():
        raise Unavailable("Kafka cannot be reached.")

    with monkeypatch.context() as patched:
        patched.setattr("agent_reach.router.restoring.MOST_FAILURES", 2)
        patched.setattr("agent_reach.router.restoring.LEASE_S", 0.05)
        patched.setattr("agent_reach.router.restoring.Restorer._read_topics", refuse)
        if not kafka_answers:
            patched.setattr(rig.runtime.bus, "check", down)
        await lose_data(rig.runtime)
        if kafka_answers:
            await eventually(lambda: len(failures) >= 2)
            await refilled(rig.runtime)
        else:
            await eventually(lambda: len(failures) >= 4)
            with pytest.raises(LedgerBehind):
                await rig.runtime.recovery.require_current()
    await refilled(rig.runtime)


async def test_a_restore_stops_when_redis_loses_data_again(rig):
    recovery = rig.runtime.recovery
    before = dict(zip(recovery.checkpoints.keys, await recovery.checkpoints.all(), strict=True))
    await recovery.require_no_loss_since(before)

    await lose_data(rig.runtime)
    await refilled(rig.runtime)

    with pytest.raises(LedgerBehind):
        await recovery.require_no_loss_since(before)


async def test_an_unreadable_record_in_the_log_holds_up_no_write(rig, tool):
    await rig.register(pay := tool.capability({"paid": 1}, method="POST"))
    junk = [b"junk", b'{"task_id": "a", "entry": {}}', b'{"task_id": "a", "entry": {"state": "open"}}']
    await rig.runtime.bus.append(rig.runtime.topics.writes, [("a", each) for each in junk])

    assert ending(await rig.call(pay)) == "ok"


@pytest.mark.slow
async def test_a_read_that_has_run_for_longer_than_outcomes_are_kept_is_restored(cluster, tool):
    settings = {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
    async with Rig.running(**settings, kafka_options={"partitions": 1}, retention_s=1) as rig:
        await rig.register(look := tool.capability(crowd := Crowd()))
        task_id = await rig.submit(look, timeout_s=60)
        await eventually(lambda: crowd.now == 1)
        called_at = time.time()
        await eventually(lambda: time.time() > called_at + 1)

        await lose_data(rig.runtime)
        await refilled(rig.runtime)
        crowd.answer.set()

        assert ending(await rig.client.outcome(task_id)) == "ok"


@pytest.fixture(scope="module")
async def split_brain(cluster):
    """Two replicas that share Kafka, and each take another database for the ledger."""
    prefix, server = unique("t") + ".", cluster["REACH_REDIS"].rpartition("/")[0]
    async with contextlib.AsyncExitStack() as stack:
        sides = []
        for database in (1, 2):
            runtime = await stack.enter_async_context(
                open_runtime(cluster | {"REACH_REDIS": f"{server}/{database}"}, prefix)
            )
            stack.callback(asyncio.create_task(runtime.write_log.follow()).cancel)
            sides.append(runtime)
        yield sides


async def admitted(runtime, task_id, key=None):
    """Returns the call that a router would make of the task."""
    now, task = time.time(), Task(capability="pay", idempotency_key=key)
    await runtime.ledger.admit(task_id, task, caller=OPERATOR, at=now, deadline=now + 60, watcher="", steps=[])
    fields = {"arguments": {}, "budget_tokens": 600, "admitted_at": now, "timeout_s": 60, "idempotency_key": key}
    return Call(task_id=task_id, principal="local", capability="pay", **fields)


async def routed(runtime, task_id, key=None):
    await runtime.ledger.route(call := await admitted(runtime, task_id, key), [])
    return runtime, call


async def begin(runtime, call):
    holder = f"{runtime.replica.id}/0"
    return await runtime.starter.begin(call, holder=holder, idempotent=False, dead_holder="", steps=[])


@pytest.mark.parametrize("shared", ["task", "key"])
async def test_of_two_primaries_that_both_grant_a_write_only_one_may_send_it(split_brain, shared):
    for _ in range(10):
        name = unique("t")
        attempts = [await routed(each, name if shared == "task" else unique("t"), name) for each in split_brain]

        verdicts = [each.verdict for each in await asyncio.gather(*(begin(*each) for each in attempts))]

        assert verdicts.count("ok") == 1


async def test_a_write_whose_route_was_lost_still_contends_for_its_key(split_brain):
    (one, other), key = split_brain, unique("key")
    assert (await begin(*await routed(one, unique("t"), key))).verdict == "ok"
    with patch.object(type(other.ledger), "_alias_if_key_is_held", lambda _, entry, __: asyncio.sleep(0, entry)):
        call = await admitted(other, unique("t"), key)  # before that side has taken in the first write

    assert (await begin(other, call)).verdict == "spent"


def test_a_replica_that_may_not_ask_for_the_server_s_id_accepts_any_refill_and_still_notices_a_flush():
    assert not is_behind(Checkpoint(primary="8f3a"), UNKNOWN_PRIMARY)
    assert is_behind(Checkpoint(), UNKNOWN_PRIMARY) and is_behind(Checkpoint(primary=UNKNOWN_PRIMARY), "8f3a")


async def test_a_key_whose_write_provably_never_left_passes_on_also_when_the_log_is_replayed(split_brain):
    runtime, key, (first, second, third) = split_brain[0], unique("key"), (unique("t") for _ in range(3))
    begun = await begin(*await routed(runtime, first, key))
    _, unsent = await runtime.ledger.settle(first, begun.version, b"{}", [], called=False)
    await runtime.ledger.outbox.announced(first, unsent)
    assert (await begin(*await routed(runtime, second, key))).verdict == "ok"

    await lose_data(runtime)
    await runtime.recovery.check()
    await runtime.recovery.mark_restored(runtime.recovery.unrestored)

    await routed(runtime, third, key)
    assert (await runtime.ledger.get(third)).alias == second
