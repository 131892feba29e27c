"""Jobs as callers and providers see them, embedded and on Kafka."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest

from agent_reach import Conflict, File, InvalidInput, Mesh, Registry, TaskContext
from agent_reach.sdk.context import run_of
from agent_reach.sdk.provider import Provider
from tests.support import eventually, unique


class Agents:
    """Functions under names of their own, since the mesh is shared."""

    def __init__(self):
        self.registry, self.stem, self.ran = Registry(), unique("job"), Counter()

    def __call__(self, **fields):
        return lambda function: self.registry.register(
            function, name=self[fields.pop("name", function.__name__)], summary="Test fixture", **fields
        )

    def __getitem__(self, name):
        return f"{self.stem}.{name}"


@pytest.fixture
def agents():
    return Agents()


async def collect(texts):
    return [text async for text in texts]


async def test_a_job_asks_streams_and_returns_a_file_and_repeats_nothing(mesh, agents):
    @agents(access="conditional_write", constraints={})
    async def charge(user: str):
        agents.ran["charge"] += 1
        return {"paid": user}

    def draft(product):
        agents.ran["draft"] += 1
        return product.upper()

    @agents(durable=True, concurrency=1)
    async def plan(product: str, logo: File, task: TaskContext) -> File:
        task.emit("一 ")
        text = await task.step("draft", draft, product)
        paid = await task.mesh.call(agents["charge"], {"user": task.user})
        venue = await task.ask("Which venue?", schema={"enum": ["Lyon", "Nice"]})
        task.emit("two\n")
        return File(f"{text} {paid.result['paid']} {venue} ".encode() + logo.content, name="plan.pdf")

    async with mesh.serving(agents.registry):
        arguments = {"product": "kettle", "logo": File(b"\xff\x00", name="logo.png")}
        handle, other = [await mesh.submit(capability=agents["plan"], arguments=arguments, user="u-7") for _ in "12"]
        early = asyncio.create_task(collect(handle.stream()))
        waiting = await handle.outcome()
        assert (await other.outcome()).status == "needs_answer", "the first job holds the only slot"
        assert (waiting.status, waiting.question) == ("needs_answer", "Which venue?")
        assert "Which venue?" in waiting.context and waiting.expires_in_s > 6 * 24 * 3600

        with pytest.raises(InvalidInput, match="Paris"):
            await handle.answer("Paris")
        assert (await handle.answer("Lyon")).status != "needs_answer"
        outcome = await handle.outcome()

        assert await mesh.read(outcome.more) == b"KETTLE u-7 Lyon \xff\x00"
        assert await early == await collect(mesh.attach(handle.task_id).stream()) == ["一 ", "two\n"]
        assert agents.ran == {"draft": 2, "charge": 2}
        with pytest.raises(Conflict):
            await handle.answer("Nice")
        assert (await other.cancel()).status == "cancelled"


@pytest.mark.parametrize("durable", [True, False])
async def test_a_grandchild_s_questions_and_text_reach_the_top_and_stop_every_clock(mesh, agents, durable):
    @agents(durable=durable)
    async def leaf(task: TaskContext):
        task.emit("leaf")
        return [await task.ask("First?"), await task.ask("Second?"), task.user]

    @agents(durable=durable)
    async def middle(task: TaskContext):
        return (await task.mesh.call(agents["leaf"])).result

    @agents(durable=durable)
    async def top(task: TaskContext):
        task.emit("top")
        return (await task.mesh.call(agents["middle"])).result

    async with mesh.serving(agents.registry):
        handle = await mesh.submit(capability=agents["top"], timeout_s=30, user="u-7")
        first = await handle.outcome()
        assert (first.question, first.capability) == ("First?", agents["top"])
        assert first.waiting_on.capability == agents["leaf"] and first.expires_in_s > 3600
        stale = mesh.attach(handle.task_id)
        await stale.outcome()

        await handle.answer(1)
        assert (await handle.outcome()).question == "Second?"
        with pytest.raises(Conflict, match="another question"):
            await stale.answer(1)
        await handle.answer(None)

        assert (await handle.outcome()).result == [1, None, "u-7"]
        assert await collect(handle.stream()) == ["top", "leaf"]


@pytest.mark.parametrize(("verdict", "status"), [("approve", "ok"), ("reject", "denied")])
async def test_a_child_s_approval_is_decided_at_the_top(mesh, agents, verdict, status):
    @agents(access="full")
    async def refund(amount: int):
        agents.ran["refund"] += 1
        return amount

    @agents(durable=True)
    async def top(task: TaskContext):
        return (await task.mesh.call(agents["refund"], {"amount": 5})).status

    async with mesh.serving(agents.registry):
        handle = await mesh.submit(capability=agents["top"])
        waiting = await handle.outcome()
        assert (waiting.status, waiting.waiting_on.arguments) == ("needs_approval", {"amount": 5})

        await getattr(handle, verdict)()

        assert ((await handle.outcome()).result, agents.ran["refund"]) == (status, int(status == "ok"))


async def test_a_question_is_shown_while_another_child_still_runs(mesh, agents):
    answered = asyncio.Event()

    @agents()
    async def slow():
        await answered.wait()
        return [{"row": number, "text": "x" * 200} for number in range(2000)]

    @agents(durable=True)
    async def top(task: TaskContext):
        rows, answer = await asyncio.gather(task.mesh.call(agents["slow"]), task.ask("Now?"))
        return [len(rows.result), answer, await task.ask("And?")]

    async with mesh.serving(agents.registry):
        handle = await mesh.submit(capability=agents["top"], timeout_s=60)
        assert (await handle.outcome()).question == "Now?"
        await handle.answer("a")
        answered.set()
        assert (await handle.outcome()).question == "And?"
        await handle.answer("b")

        assert (await handle.outcome()).result == [2000, "a", "b"]


async def test_an_unanswered_question_ends_its_task_and_the_parent_goes_on(mesh, agents):
    @agents(durable=True, idempotent=True)
    async def child(task: TaskContext):
        await task.ask("Anyone?", expires_in_s=0.3)

    @agents(durable=True)
    async def top(task: TaskContext):
        error = (await task.mesh.call(agents["child"])).error
        return [error.code, error.message]

    async with mesh.serving(agents.registry):
        outcome = await (await mesh.submit(capability=agents["top"])).outcome(final=True)

    assert outcome.result == ["deadline", "Nobody answered the task's question in time."]


@pytest.mark.slow
async def test_time_that_a_job_sleeps_or_a_child_reports_progress_does_not_run_out(mesh, agents):
    @agents(timeout_s=6)
    async def slow(task: TaskContext):
        until = time.monotonic() + 8
        while time.monotonic() < until:
            task.progress("working")
            await asyncio.sleep(0.1)
        return "done"

    @agents(timeout_s=7)
    async def plain(task: TaskContext):
        return (await task.mesh.call(agents["slow"])).result

    @agents(durable=True)
    async def sleeper(task: TaskContext):
        agents.ran["sleeper"] += 1
        await task.sleep(8)
        return "awake"

    async with mesh.serving(agents.registry):
        outcomes = await asyncio.gather(mesh.call(agents["plain"]), mesh.call(agents["sleeper"], timeout_s=7))

    assert ([each.result for each in outcomes], agents.ran["sleeper"]) == (["done", "awake"], 2)


async def test_a_verdict_on_a_parent_is_for_the_call_that_its_handle_showed(mesh, agents):
    @agents(access="full")
    async def pay(amount: int):
        agents.ran[amount] += 1

    @agents(durable=True)
    async def shop(task: TaskContext):
        for amount in (10, 9999):
            await task.mesh.call(agents["pay"], {"amount": amount})

    async with mesh.serving(agents.registry):
        stale = await mesh.submit(capability=agents["shop"])
        assert (await stale.outcome()).waiting_on.arguments == {"amount": 10}
        await stale.approve()
        other = mesh.attach(stale.id)
        assert (await other.outcome()).waiting_on.arguments == {"amount": 9999}

        with pytest.raises(Conflict, match="no longer waits for that approval"):
            await stale.approve()
        await other.reject()
        await stale.outcome(final=True)

    assert agents.ran == {10: 1}


async def test_two_children_that_ask_the_same_words_have_different_questions(mesh, agents):
    @agents(durable=True)
    async def confirm(number: int, task: TaskContext):
        return await task.ask("Go on?")

    @agents(durable=True)
    async def both(task: TaskContext):
        return [(await task.mesh.call(agents["confirm"], {"number": number})).result for number in (1, 2)]

    async with mesh.serving(agents.registry):
        stale = await mesh.submit(capability=agents["both"])
        await stale.outcome()
        await (other := mesh.attach(stale.id)).answer("first")
        await other.outcome()

        with pytest.raises(Conflict, match="another question"):
            await stale.answer("late")
        await other.answer("second")
        assert (await other.outcome()).result == ["first", "second"]


def versioned(stem, version, *, needs_city=False):
    async def old(name: str, task: TaskContext, wait: bool = False):
        return [version, wait and await task.ask("Go on?")]

    async def new(name: str, city: str, task: TaskContext):
        return [version, city]

    registry = Registry()
    registry.register(new if needs_city else old, name=stem, summary="Test fixture", version=version, durable=True)
    return registry


async def test_versions_serve_side_by_side_can_be_pinned_and_roll_back(mesh):
    name = unique("greet")

    async def reached(version=None, **arguments):
        outcome = await mesh.call(name, {"name": "a", **arguments}, version=version)
        return outcome.error.code if outcome.error else outcome.result[0]

    async with mesh.serving(versioned(name, "1.9.0")):
        in_flight = await mesh.submit(capability=name, arguments={"name": "a", "wait": True})
        await in_flight.outcome()
        async with mesh.serving(versioned(name, "2.0.0", needs_city=True)), mesh.serving(versioned(name, "1.10.0")):
            assert [await reached(city="b"), await reached(), await reached("1.9.0")] == ["2.0.0", "1.10.0", "1.9.0"]
            assert [await reached("2.0.0"), await reached("3")] == ["missing_argument", "unknown_capability"]
            await in_flight.answer("yes")
            assert (await in_flight.outcome()).result == ["1.9.0", "yes"]

        assert [await reached(), await reached("2.0.0", city="b")] == ["1.9.0", "unavailable"]
        assert await reached(city="b") == "invalid_argument"


async def test_a_job_waits_for_a_provider_of_its_own_version(mesh):
    name = unique("greet")
    async with mesh.serving(versioned(name, "1")):
        handle = await mesh.submit(capability=name, arguments={"name": "a", "wait": True})
        await handle.outcome()

    async with mesh.serving(versioned(name, "2")):
        await handle.answer("yes")
        assert (await handle.outcome(wait_s=1.2)).status == "pending"
        async with mesh.serving(versioned(name, "1")):
            assert (await handle.outcome()).result == ["1", "yes"]


@pytest.mark.slow
async def test_a_function_that_is_run_again_gets_the_same_children_and_a_job_its_steps(mesh, agents, monkeypatch):
    monkeypatch.setattr(Provider, "_hand_over", lambda *_: asyncio.sleep(0))  # one that dies says nothing
    payments, crashed = Registry(), asyncio.Event()

    @payments.register(name=agents["charge"], summary="Test fixture", access="conditional_write", constraints={})
    async def charge(who: str):
        agents.ran[who] += 1
        return agents.ran[who]

    async def charge_twice(who, task):
        paid = [(await task.mesh.call(agents["charge"], {"who": who})).result for _ in "12"]
        agents.ran["waiting"] += 1
        await crashed.wait()
        return paid

    @agents(idempotent=True, timeout_s=60)
    async def plain(task: TaskContext):
        return await charge_twice("plain", task)

    @agents(durable=True, timeout_s=5)  # shorter than it takes to miss a provider
    async def job(task: TaskContext):
        await task.step("count", agents.ran.update, ["step"])
        return await charge_twice("job", task)

    async with mesh.serving(payments), contextlib.AsyncExitStack() as first:
        await first.enter_async_context(mesh.serving(agents.registry, drain_s=0))
        handles = [await mesh.submit(capability=agents[name]) for name in ("plain", "job")]
        await eventually(lambda: agents.ran["waiting"] == 2)
        await first.aclose()
        crashed.set()
        async with mesh.serving(agents.registry):
            assert [(await each.outcome()).result for each in handles] == [[1, 2], [1, 2]]

    assert agents.ran == {"plain": 2, "job": 2, "step": 1, "waiting": 4}


async def test_a_job_whose_provider_drains_is_handed_over_once_its_step_has_ended(mesh, agents):
    may_end, runs = asyncio.Event(), []

    async def first_step():
        agents.ran["first"] += 1
        await may_end.wait()

    @agents(durable=True, timeout_s=60)
    async def job(task: TaskContext):
        runs.append(run_of(task))
        await task.step("first", first_step)
        return await task.step("second", lambda: len(runs))

    async with contextlib.AsyncExitStack() as first:
        await first.enter_async_context(mesh.serving(agents.registry, drain_s=60))
        handle = await mesh.submit(capability=agents["job"])
        await eventually(lambda: agents.ran["first"])
        async with mesh.serving(agents.registry):
            draining = asyncio.create_task(first.aclose())
            await eventually(lambda: runs[0].is_leaving)
            may_end.set()
            assert ((await handle.outcome()).result, agents.ran["first"]) == (2, 1)
            await draining


async def test_a_job_with_no_other_provider_finishes_while_its_own_drains(mesh, agents):
    @agents(durable=True)
    async def job(task: TaskContext):
        for _ in range(5):
            agents.ran["steps"] += 1
            await task.step("pause", asyncio.sleep, 0.05)
        return "done"

    async with mesh.serving(agents.registry):
        handle = await mesh.submit(capability=agents["job"])
        await eventually(lambda: agents.ran["steps"])

    assert (await handle.outcome()).result == "done"


async def test_what_a_job_does_as_it_is_cut_off_is_not_part_of_it(mesh, agents):
    @agents(durable=True)
    async def job(task: TaskContext):
        agents.ran["runs"] += 1
        try:
            await task.step("work", asyncio.Event().wait if agents.ran["runs"] == 1 else int)
        except asyncio.CancelledError:
            task.emit("undone")
            await task.step("undo", agents.ran.update, ["undo"])
            raise
        task.emit("done")

    async with mesh.serving(agents.registry, drain_s=0.2):
        handle = await mesh.submit(capability=agents["job"])
        await eventually(lambda: agents.ran["runs"])
    async with mesh.serving(agents.registry):
        assert (await collect(handle.stream()), agents.ran["undo"]) == (["done"], 0)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["key", "attach"])
async def test_a_job_outlasts_an_earlier_task_that_it_waits_for(mesh, agents, how):
    @agents(timeout_s=60)
    async def slow():
        await asyncio.sleep(4)
        return "slow"

    @agents(durable=True, timeout_s=3)
    async def job(earlier: str, task: TaskContext):
        if how == "attach":
            return (await task.mesh.attach(earlier).outcome(final=True)).result
        return (await task.mesh.call(agents["slow"], idempotency_key=agents.stem)).result

    async with mesh.serving(agents.registry):
        earlier = await mesh.submit(capability=agents["slow"], idempotency_key=agents.stem)
        assert (await mesh.call(agents["job"], {"earlier": earlier.task_id})).result == "slow"


async def test_a_child_that_was_refused_with_an_error_is_refused_alike_in_a_replay(mesh, agents):
    @agents()
    async def echo(text: str):
        return text

    @agents(durable=True)
    async def job(task: TaskContext):
        await task.mesh.call(agents["echo"], {"text": "a"}, idempotency_key=agents.stem)
        try:
            await task.mesh.call(agents["echo"], {"text": "b"}, idempotency_key=agents.stem)
        except Conflict as error:
            return [await task.ask("Well?"), error.field]

    async with mesh.serving(agents.registry):
        handle = mesh.attach((await mesh.call(agents["job"])).task_id)
        await handle.answer("yes")
        assert (await handle.outcome()).result == ["yes", "idempotency_key"]


async def test_cancelling_a_waiting_job_cancels_its_waiting_children(mesh, agents):
    @agents(durable=True, idempotent=True)
    async def child(task: TaskContext):
        await task.ask("Anyone?")

    @agents(durable=True, idempotent=True)
    async def top(task: TaskContext):
        await task.mesh.call(agents["child"])

    async with mesh.serving(agents.registry):
        waiting = await mesh.call(agents["top"])
        assert (await mesh.attach(waiting.task_id).cancel()).status == "cancelled"
        assert (await mesh.attach(waiting.waiting_on.task_id).outcome(final=True)).status == "cancelled"


@pytest.mark.parametrize("closed_for_s", [0, 3600])
async def test_a_job_goes_on_in_an_embedded_mesh_that_is_closed_and_opened_again(agents, tmp_path, closed_for_s):
    @agents()
    async def charge():
        agents.ran["charge"] += 1
        return "paid"

    async def until_closing(task):
        agents.ran["step"] += 1
        await eventually(lambda: run_of(task).unserved)

    @agents(durable=True)
    async def job(task: TaskContext):
        await task.step("wait", until_closing, task)
        return (await task.mesh.call(agents["charge"])).result

    async with Mesh.embedded(agents.registry, data=tmp_path) as mesh:
        task_id = (await mesh.submit(capability=agents["job"])).task_id
        await eventually(lambda: agents.ran["step"])
    async with Mesh.embedded(data=tmp_path) as mesh:

        async def aged(entry, _now, _transaction):
            return entry._replace(deadline=entry.deadline - closed_for_s, review_at=entry.review_at - closed_for_s)

        await mesh._transport.ledger.update(task_id, aged)
        async with mesh.serving(agents.registry):
            assert (await mesh.attach(task_id).outcome()).result == "paid"
        assert "provider_lost" not in [each["event"] for each in await mesh._transport.trace(task_id)]

    assert agents.ran == {"step": 1, "charge": 1}


async def test_a_job_that_waits_for_an_answer_leaves_no_claim_for_the_sweep(rig, agents, monkeypatch):
    @agents(durable=True)
    async def asks(task: TaskContext):
        return await task.ask("Well?")

    async def connect(_stack):
        return rig.client, rig.gateway.providers

    async def is_released():
        return waiting.task_id not in await rig.gateway.providers.queue.claimed()

    monkeypatch.setattr("agent_reach.gateway.providers.queue.CLAIM_LEASE_S", 3600)
    async with Mesh(connect, agents.registry) as mesh:
        waiting = await mesh.call(agents["asks"])
        assert waiting.status == "needs_answer"
        await eventually(is_released)
        await mesh.attach(waiting.task_id).answer("Yes")
        assert (await mesh.attach(waiting.task_id).outcome()).result == "Yes"
