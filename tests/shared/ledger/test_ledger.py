"""The ledger's state machine under arbitrary orders of events, on Redis and on SQLite."""

import asyncio
import contextlib
from collections import Counter
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.outbox import NOTICE_GRACE_S
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.state.commands import Writes
from tests.support import stores, unique
from tests.support.stores import keys_that_never_expire, ledger_on

IDS = ["a", "b"]
TIMEOUT_S = 10

ids, holders = st.sampled_from(IDS), st.sampled_from(["r1/0", "r2/0", "r3/0"])
EVENTS = st.one_of(
    st.tuples(st.just("admit"), ids, st.sampled_from([None, "key"])),
    st.tuples(st.just("route"), ids, st.sampled_from(["x", "y"])),
    st.tuples(st.just("hold"), ids),
    st.tuples(st.just("approve"), ids),
    st.tuples(st.just("begin"), ids, holders, st.booleans()),
    st.tuples(st.just("begin"), ids, holders, st.booleans()),
    st.tuples(st.just("settle"), ids, st.integers(0, 1)),
    st.tuples(st.just("announce"), ids),
    st.tuples(st.just("switch_process")),
    st.tuples(st.just("switch_process")),
    st.tuples(st.just("wait"), st.sampled_from([1, 4, TIMEOUT_S])),
)


class World:
    """Drives a ledger, and keeps what its users were told."""

    def __init__(self, store, *, idempotent):
        self.now = 1_000_000.0
        self.store = store
        # Each process remembers the entries that it has seen, so each may be out of date.
        self.ledger, self.other, self.observer = (
            Ledger(store, Records(store.prefix, 2), 600, may_pack=lambda: True, clock=lambda: self.now) for _ in "abc"
        )
        self.idempotent = idempotent
        self.keys = {}
        self.allowed = {task_id: set() for task_id in IDS}
        self.outcomes = {}
        self.calls = {}
        self.announced = set()

    async def admit(self, task_id, key):
        task = Task(text="refund", idempotency_key=self.keys.setdefault(task_id, key))
        times = {"at": self.now, "deadline": self.now + TIMEOUT_S}
        return await self.ledger.admit(task_id, task, caller=Principal(name="p"), watcher="", steps=[], **times)

    async def route(self, task_id, capability):
        fields = {"arguments": {}, "budget_tokens": 600, "admitted_at": self.now, "timeout_s": TIMEOUT_S}
        entry = await self.ledger.route(Call(task_id=task_id, principal="p", capability=capability, **fields), [])
        if entry and entry.call_json:
            assert self.calls.setdefault(task_id, entry.call_json) == entry.call_json, "the decision changed"

    async def hold(self, task_id):
        await self.ledger.hold(task_id, until=self.now + TIMEOUT_S, notice=b"held", steps=[])

    async def approve(self, task_id):
        await self.ledger.approve(task_id, by="boss", deadline=self.now + TIMEOUT_S, steps=[])

    async def begin(self, task_id, holder, take_over):
        before = await self.observer.get(task_id)
        dead = before.holder if before and take_over else ""
        verdict, begun = await self.ledger.begin(
            task_id, holder=holder, idempotent=self.idempotent, dead_holder=dead, steps=[]
        )
        if verdict == "ok":
            assert before.state == "open" and self.now < before.deadline, "work started on a closed or expired task"
            assert before.holder in ("", holder, dead), "a live attempt was displaced"
            assert (begun.version > before.version) == (before.holder != holder), "the old attempt is not fenced"
            self.allowed[task_id].add(holder)

    async def settle(self, task_id, behind):
        before = await self.observer.get(task_id)
        outcome = unique("outcome").encode()
        won, _ = await self.ledger.settle(task_id, (before.version if before else 0) - behind, outcome, [])
        assert won == bool(before and not before.settled and not behind)
        if won:
            self.outcomes[task_id] = outcome

    async def announce(self, task_id):
        await self.ledger.outbox.announced(task_id, await self.ledger.get(task_id))
        self.announced |= {task_id} & self.outcomes.keys()

    async def switch_process(self):
        self.ledger, self.other = self.other, self.ledger

    async def wait(self, seconds):
        self.now += seconds

    async def check(self):
        entries = [entry for task_id in IDS if (entry := await self.observer.get(task_id))]
        assert {each.task_id: each.outcome_json for each in entries if each.state == "final"} == self.outcomes
        late = {each.task_id for each in entries if not each.settled and each.deadline <= self.now}
        assert set(await self.ledger.overdue()) == late
        if not self.idempotent:
            assert all(len(holders) <= 1 for holders in self.allowed.values()), "a write may start twice"
            assert {each.task_id for each in entries if each.intent} == {i for i in IDS if self.allowed[i]}
        assert sum(bool(self.allowed[i]) for i in IDS if self.keys.get(i)) <= 1, "one key led to two calls"

    async def check_at_the_end(self):
        self.now += NOTICE_GRACE_S
        assert set(await self.ledger.outbox.unannounced()) >= self.outcomes.keys() - self.announced
        assert await keys_that_never_expire(self.store) == []


@pytest.fixture
def open_store(any_redis_url):
    return partial(stores.open_store, any_redis_url)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    keys=st.lists(st.sampled_from([None, "key"]), max_size=2),
    events=st.lists(EVENTS, min_size=8, max_size=24),
    idempotent=st.booleans(),
)
def test_no_order_of_events_breaks_a_promise(open_store, keys, events, idempotent):
    async def play():
        async with open_store() as store:
            world = World(store, idempotent=idempotent)
            for name, *arguments in [*(("admit", *pair) for pair in zip(IDS, keys, strict=False)), *events]:
                await getattr(world, name)(*arguments)
                await world.check()
            await world.check_at_the_end()

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(play())


async def test_of_many_who_race_for_a_key_a_call_or_an_outcome_one_wins(open_store):
    async with open_store() as store:
        world = World(store, idempotent=False)
        ledger = world.ledger

        (task_id,) = {each.task_id for each in await asyncio.gather(*(world.admit(f"t{n}", "k") for n in range(20)))}
        tries = (ledger.begin(task_id, holder=f"r{n}/0", idempotent=False, dead_holder="", steps=[]) for n in range(20))
        begun = await asyncio.gather(*tries)
        settled = await asyncio.gather(*(ledger.settle(task_id, 1, b"%d" % n, []) for n in range(20)))

        assert Counter(verdict for verdict, _ in begun) == {"ok": 1, "held": 19}
        assert sum(won for won, _ in settled) == 1


async def test_a_process_whose_memory_of_a_task_is_out_of_date_decides_by_the_store(open_store):
    async with open_store() as store:
        world = World(store, idempotent=False)
        await world.admit("a", None)
        await world.route("a", "pay")
        await world.other.begin("a", holder="r2/0", idempotent=False, dead_holder="", steps=[])

        verdict, entry = await world.ledger.begin("a", holder="r1/0", idempotent=False, dead_holder="", steps=[])

        assert (verdict, entry.holder) == ("held", "r2/0")


async def test_a_packed_read_that_the_earlier_release_has_admitted_again_can_end(open_store):
    async with open_store() as store:
        world = World(store, idempotent=True)
        await world.admit("a", None)
        await world.route("a", "look")
        admitted = await store.hash(key := world.ledger.records.entry("a"))
        for again in (False, True):
            if again:
                await store.write(Writes().set_fields(key, admitted))
            await world.begin("a", "r1/0", take_over=False)
            await world.settle("a", behind=0)
            assert list(await store.hash(key)) == ["packed"]


async def test_tasks_and_keys_belong_to_their_principal(open_store):
    async with open_store() as store:
        ledger, task = ledger_on(store), Task(text="refund", idempotency_key="k")
        common = {"at": 0, "deadline": 4e9, "watcher": "", "steps": []}
        await ledger.admit("a", task, caller=Principal(name="ann"), **common)

        assert (await ledger.admit("b", task, caller=Principal(name="bob"), **common)).task_id == "b"
        assert await ledger.watch("a", "", principal="bob") is None
        with pytest.raises(Conflict):
            await ledger.admit("a", task, caller=Principal(name="bob"), **common)


@pytest.mark.parametrize(("sender", "text"), [("bob", "refund"), ("ann", "pay")])
async def test_restoring_a_task_that_was_refused_for_its_id_takes_no_key(open_store, sender, text):
    async with open_store() as store:
        ledger, ann, times = ledger_on(store), Principal(name="ann"), {"at": 0, "deadline": 4e9}
        await ledger.admit("a", Task(text="refund"), caller=ann, watcher="", steps=[], **times)
        refused = Task(text=text, idempotency_key="k")

        await ledger.restore(Entry.new("a", refused, Principal(name=sender), **times), refused)

        later = Task(text="ship", idempotency_key="k")
        assert (await ledger.admit("b", later, caller=ann, watcher="", steps=[], **times)).task_id == "b"


async def test_a_task_whose_route_was_lost_waits_for_approval_with_its_call(open_store):
    async with open_store() as store:
        world = World(store, idempotent=False)
        await world.admit("a", None)
        fields = {"arguments": {}, "budget_tokens": 600, "admitted_at": world.now, "timeout_s": TIMEOUT_S}
        call = Call(task_id="a", principal="p", capability="pay", access="full", **fields)

        held = await world.ledger.hold("a", until=world.now + 60, notice=b"held", steps=[], call=call)

        assert (held.state, held.call(), held.is_write) == ("approval", call, True)


def admitting(store):
    ledger, common = ledger_on(store), {"at": 0, "deadline": 4e9, "watcher": "", "steps": []}

    async def admit(task_id, amount, **fields):
        task = Task(text="refund", arguments={"lines": [{"amount": amount}]}, idempotency_key="k", **fields)
        return (await ledger.admit(task_id, task, caller=Principal(name="ann"), **common)).task_id

    return admit


async def test_5_and_5_point_0_are_one_payload_and_another_time_zone_is_not(open_store):
    async with open_store() as store:
        admit = admitting(store)

        assert [await admit("a", 5.0), await admit("a", 5), await admit("b", 5)] == ["a", "a", "a"]
        for task_id, amount, zone in (("a", 5.5, None), ("c", 5.5, None), ("a", 5.0, "UTC"), ("d", 5.0, "UTC")):
            with pytest.raises(Conflict):
                await admit(task_id, amount, timezone=zone)


@pytest.mark.parametrize(
    ("amount", "stored"), [(5, "61dfc45e26dbe57ca4ba336f4134a376"), (5.0, "88433cccdc9bc8ca89ff2517d7c4e7e5")]
)
async def test_an_entry_of_the_first_release_matches_its_task(open_store, amount, stored):
    async with open_store() as store:
        admit = admitting(store)
        await admit("a", amount)
        key = Records(store.prefix).entry("a")
        await store.write(Writes().remove_fields(key, ["payload"]))
        assert await store.hash_values(key, "fingerprint") == [stored.encode()]

        assert [await admit("a", amount), await admit("b", amount), await admit("c", 5.0)] == ["a", "a", "a"]
        for task_id in "ad":
            with pytest.raises(Conflict):
                await admit(task_id, 6)
