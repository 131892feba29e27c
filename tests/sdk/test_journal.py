"""What a durable function sees of its journal. The test kit stands in for the mesh."""

import asyncio
import datetime
import decimal
import enum
import io
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SecretStr, ValidationError

from agent_reach import Code, File, InvalidInput, Registry, TaskContext, testing
from agent_reach.testing import Error, run_job


def only(function, **fields):
    registry = Registry()
    registry.register(function, name="job", summary="A job", **{"durable": True, **fields})
    return registry


def planner(ran):
    def draft(product):
        ran["draft"] += 1
        return f"a draft on {product}"

    async def plan(product: str, task: TaskContext):
        task.emit("Drafting. ")
        text = await task.step("draft", draft, product)
        charge = await task.mesh.call("cards.charge", {"user": task.user})
        venue = await task.ask("Which venue?")
        await task.sleep(3 * 24 * 3600)
        task.emit("Rendering.")
        return File(f"{text} in {venue} for {charge.result['paid']}", name="plan.txt")

    return only(plan)


SCRIPT = {"children": {"cards.charge": lambda user: {"paid": user}}, "answers": ["Lyon"], "user": "u-7"}


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("when", ["crash_after", "crash_during"])
async def test_a_crash_at_any_place_changes_nothing_but_a_step_that_was_running(when, place):
    ran = Counter()

    report = await run_job(planner(ran), "job", {"product": "kettle"}, **SCRIPT, **{when: place})

    assert report.result == File(b"a draft on kettle in Lyon for u-7", name="plan.txt", media_type="text/plain")
    assert ([each.capability for each in report.children], report.questions) == (["cards.charge"], ["Which venue?"])
    assert report.emitted == ["Drafting. ", "Rendering."]
    assert ran["draft"] == (2 if (when, place) == ("crash_during", 0) else 1)


async def test_a_question_with_no_scripted_answer_is_where_the_job_waits():
    report = await run_job(planner(Counter()), "job", {"product": "kettle"}, children=SCRIPT["children"])

    assert (report.status, report.questions) == ("needs_answer", ["Which venue?"])


async def test_a_crash_that_never_comes_is_an_error_of_the_test():
    with pytest.raises(InvalidInput, match="'drafts' is not among"):
        await run_job(planner(Counter()), "job", {"product": "kettle"}, **SCRIPT, crash_after="drafts")


@pytest.mark.parametrize("seed", range(6))
async def test_branches_see_their_own_results_and_the_first_order_of_finishing(seed):
    dice, orders = random.Random(seed), []

    async def work(item):
        await asyncio.sleep(dice.random() / 100)
        return item["name"]

    async def job(task: TaskContext):
        orders.append(finished := [])

        async def branch(name):
            first = await task.step("work", work, {"name": name})
            child = await task.mesh.call("echo", {"text": first})
            finished.append(second := await task.step("work", work, {"name": child.result + "!"}))
            return second

        results = await asyncio.gather(*map(branch, "abcd"))
        await task.ask("Go on?")
        return results

    report = await run_job(only(job), "job", children={"echo": lambda text: text}, answers=[1], crash_after=seed * 2)

    assert (report.result, len(report.children)) == (["a!", "b!", "c!", "d!"], 4)
    assert orders[-1] == orders[-2] and orders[-1][: len(orders[0])] == orders[0]


async def test_the_winner_of_a_race_stays_the_winner():
    delays = {"hare": 0.05, "tortoise": 0}

    async def race(name):
        await asyncio.sleep(delays[name])
        return name

    async def job(task: TaskContext):
        runners = [asyncio.create_task(task.step("race", race, name)) for name in delays]
        (winner,), _ = await asyncio.wait(runners, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*runners)
        return await task.ask(f"Cheer for {winner.result()}?")

    report = await run_job(only(job), "job", answers=["yes"])

    assert (report.result, report.questions, report.runs) == ("yes", ["Cheer for tortoise?"], 2)


async def test_a_question_may_race_a_sleep():
    async def job(task: TaskContext):
        asked, slept = asyncio.create_task(task.ask("Anyone?")), asyncio.create_task(task.sleep(3600))
        done, _ = await asyncio.wait([asked, slept], return_when=asyncio.FIRST_COMPLETED)
        return "answered" if asked in done else "gave up"

    assert (await run_job(only(job), "job")).result == "gave up"
    assert (await run_job(only(job), "job", answers=[1])).result == "answered"


async def charges(task, amount=5):
    await task.mesh.call("cards.charge", {"amount": amount})


async def before(task: TaskContext):
    await task.step("price", abs, 5)
    await charges(task)
    await task.ask("Sure?")


async def renamed(task: TaskContext):
    await task.step("cost", abs, 5)


async def other_argument(task: TaskContext):
    await task.step("price", abs, 6)


async def other_child(task: TaskContext):
    await task.step("price", abs, 5)
    await charges(task, 6)


async def shorter(task: TaskContext):
    return await task.step("price", abs, 5)


async def swallows(task: TaskContext):
    try:
        await task.step("cost", abs, 5)
    except BaseException:
        return "all is well"


@pytest.mark.parametrize("after", [renamed, other_argument, other_child, shorter, swallows])
async def test_changed_code_fails_clearly_and_starts_nothing(after):
    script = {"children": {"cards.charge": "paid"}}
    waiting = await run_job(only(before), "job", **script)

    report = await run_job(only(after), "job", **script, journal=waiting.journal)

    assert (report.status, report.children, report.journal) == ("failed", [], waiting.journal)
    assert "no longer matches its journal" in report.error.message


class Quote(BaseModel):
    day: datetime.date


def quotes() -> list[Quote]:
    return [Quote(day=datetime.date(2026, 1, 2))]


@pytest.mark.parametrize(
    "function",
    [
        quotes,
        lambda: quotes()[0],
        lambda: b"\xff\x00",
        lambda: (1, "a"),
        lambda: File(b"%PDF", name="a.pdf", media_type="application/pdf"),
        lambda: {"n": [10**30, 0.1, None, "汉"]},
    ],
)
async def test_a_step_gives_the_same_value_and_type_in_every_run(function):
    seen = []

    async def job(task: TaskContext):
        seen.append(await task.step("make", function))

    await run_job(only(job), "job", crash_after=0)
    await run_job(only(job), "job")

    assert seen == [function(), function()]


async def test_what_a_step_raised_is_raised_again_and_the_step_is_not_run_again():
    ran = []

    class Declined(KeyError):
        def __init__(self, card, reason):
            super().__init__(f"{card} {reason}")

    def pay():
        ran.append(1)
        raise Declined("visa", "expired")

    async def job(task: TaskContext):
        try:
            await task.step("pay", pay)
        except Declined as error:
            return await task.ask(f"Another card? {error}")

    report = await run_job(only(job), "job", answers=["amex"])

    assert (report.result, report.runs, ran) == ("amex", 2, [1])


@pytest.mark.parametrize(
    ("value", "reason"),
    [(object(), "JSON"), (float("nan"), "JSON"), ("x" * 3_000_000, "2 MB")],
    ids=["object", "nan", "large"],
)
async def test_a_result_that_cannot_be_recorded_fails_its_step(value, reason):
    async def job(task: TaskContext):
        await task.step("make", lambda: value)

    assert reason in (await run_job(only(job), "job")).error.message


async def test_what_a_step_emits_and_starts_is_neither_repeated_nor_missed_in_a_replay():
    async def job(task: TaskContext):
        async def write():
            task.emit("in ")
            return (await task.mesh.call("echo", {"text": "x"})).result

        task.emit("before ")
        await task.step("write", write)
        await task.ask("Well?")
        task.emit("after")

    report = await run_job(only(job), "job", children={"echo": "x"}, answers=[1], crash_during="write")

    assert (report.emitted, len(report.children)) == (["before ", "in ", "after"], 1)


async def test_two_equal_children_are_two_and_a_failed_one_is_an_outcome():
    async def job(task: TaskContext):
        return [(await task.mesh.call(name)).status for name in ("pay", "pay", "broken", "unknown")]

    script = {"pay": 1, "broken": Error(code=Code.UPSTREAM_ERROR, message="It broke.")}
    report = await run_job(only(job), "job", children=script, crash_after=2)

    assert (report.result, len(report.children)) == (["ok", "ok", "failed", "no_route"], 4)


async def test_a_step_needs_a_durable_function():
    async def job(task: TaskContext):
        await task.step("make", int)

    assert "durable=True" in (await run_job(only(job, durable=False), "job")).error.message


async def test_a_sleep_inside_a_step_leaves_nothing_that_a_replay_would_miss():
    async def job(task: TaskContext):
        await task.step("pause", task.sleep, 0.001)
        return await task.ask("Well?")

    assert (await run_job(only(job), "job", answers=["yes"])).result == "yes"


async def test_a_step_that_lost_a_race_and_was_cancelled_is_not_started_again():
    started = []

    async def slow():
        started.append(1)
        await asyncio.Event().wait()

    async def job(task: TaskContext):
        loser = asyncio.create_task(task.step("slow", slow))
        await task.step("quick", asyncio.sleep, 0.01)
        loser.cancel()
        return [await task.ask("One?"), await task.ask("Two?")]

    assert ((await run_job(only(job), "job", answers=[1, 2])).result, started) == ([1, 2], [1])


@pytest.mark.parametrize("crash", [{}, {"crash_after": 0}])
@pytest.mark.parametrize("wrap", [lambda n: {"n": [n]}, lambda n: Quote(day=datetime.date(2026, 1, n))])
async def test_steps_that_differ_only_in_an_object_keep_their_own_results_in_any_order(wrap, crash):
    orders = itertools.chain([[1, 2, 3]], itertools.repeat([3, 1, 2]))

    async def job(task: TaskContext):
        results = {}

        async def branch(place, n):
            await asyncio.sleep(place / 50)
            results[n] = await task.step("show", repr, wrap(n))

        await asyncio.gather(*itertools.starmap(branch, enumerate(next(orders))))
        await task.ask("Go on?")
        return [results[n] for n in (1, 2, 3)]

    assert (await run_job(only(job), "job", answers=[1], **crash)).result == [repr(wrap(n)) for n in (1, 2, 3)]


async def test_a_step_whose_data_has_changed_is_changed_code_but_a_client_or_a_log_may_differ():
    log, items = [], ["kettle"]

    def price(client, log, items):
        log.append("priced")
        return len(items)

    async def job(task: TaskContext):
        await task.step("logged", price, object(), log, [])
        await task.step("price", lambda client, items: len(items), object(), items)
        return await task.ask("Buy?")

    waiting = await run_job(only(job), "job")
    assert ((await run_job(only(job), "job", journal=waiting.journal, answers=[1])).result, log) == (1, ["priced"])
    items.append("toaster")
    assert "no longer matches" in (await run_job(only(job), "job", journal=waiting.journal)).error.message


async def test_a_replayed_exception_has_the_attributes_that_the_function_decided_by():
    seen = []

    async def job(task: TaskContext):
        class Refused(OSError):  # a new class in each run
            def __init__(self):
                super().__init__(13, "refused")
                self.status, self.connection = 402, object()

        def pay():
            raise Refused

        try:
            await task.step("pay", pay)
        except Refused as error:
            seen.append((error.status, error.errno, error.args, str(error)))
        return await task.ask("Again?")

    assert (await run_job(only(job), "job", answers=["no"])).result == "no"
    assert seen == [(402, 13, (13, "refused"), "[Errno 13] refused")] * 2


async def test_sync_steps_run_side_by_side_in_a_function_with_one_slot():
    barrier = threading.Barrier(3, timeout=10)

    async def job(task: TaskContext):
        return sorted(await asyncio.gather(*(task.step("meet", barrier.wait) for _ in range(3))))

    assert (await run_job(only(job, concurrency=1), "job")).result == [0, 1, 2]


async def test_a_job_is_not_suspended_between_two_steps_of_a_busy_branch():
    async def job(task: TaskContext):
        async def work():
            for number in range(10):
                await asyncio.gather(task.step("block", block, number))

        async def block(_):
            asyncio.get_running_loop().call_soon(crowd, 8)

        def crowd(turns):
            time.sleep(0.002)  # as on a busy loop, where timers come due at any turn
            if turns:
                asyncio.get_running_loop().call_soon(crowd, turns - 1)

        working, limit = asyncio.create_task(work()), asyncio.create_task(task.sleep(3600))
        done, _ = await asyncio.wait([working, limit], return_when=asyncio.FIRST_COMPLETED)
        return working in done

    report = await run_job(only(job), "job")

    assert (report.result, report.runs) == (True, 1)


async def test_reads_end_in_their_first_order_and_keep_a_job_awake(monkeypatch):
    delays, read = iter([0.1, 0.03, 0, 0.05]), testing._ScriptedMesh.read

    async def slow_read(self, more):
        await asyncio.sleep(next(delays))
        return await read(self, more)

    monkeypatch.setattr(testing._ScriptedMesh, "read", slow_read)

    async def job(task: TaskContext):
        limit = asyncio.create_task(task.sleep(3600))
        files = [await task.mesh.call(name) for name in "ab"]
        reads = [asyncio.create_task(task.mesh.read(each.more)) for each in files]
        order = b"".join([await each for each in asyncio.as_completed(reads)]).decode()
        limit.cancel()
        return await task.ask(order)

    report = await run_job(only(job), "job", children={"a": File("a"), "b": File("b")}, answers=[1])

    assert (report.result, report.questions, report.runs) == (1, ["ba"], 2)


async def test_a_validation_error_and_a_group_are_caught_in_a_replay_as_they_were():
    seen = []

    def several():
        raise ExceptionGroup("both", [KeyError("a"), ValueError("b")])

    async def job(task: TaskContext):
        try:
            await task.step("parse", Quote.model_validate, {"day": "soon"})
        except ValidationError as error:
            facts = [str(error), [(each["loc"], each["type"]) for each in error.errors()]]
        try:
            await task.step("several", several)
        except* KeyError as errors:
            facts.append(errors.exceptions[0].args)
        except* ValueError:
            seen.append(facts)
        return await task.ask("Well?")

    assert (await run_job(only(job), "job", answers=[1])).result == 1
    assert seen == [seen[0]] * 2 and seen[0][2] == ("a",)


async def test_recording_an_exception_leaves_its_stream_unread():
    def fetch():
        error = OSError("refused")
        error.body = io.StringIO("why")
        raise error

    async def job(task: TaskContext):
        try:
            await task.step("fetch", fetch)
        except OSError as error:
            return error.body.read()

    assert (await run_job(only(job), "job")).result == "why"


async def test_a_failure_in_a_replay_is_reported_as_itself_and_not_as_changed_code():
    runs = itertools.count()

    async def job(logo: File, task: TaskContext):
        if next(runs):
            raise OSError("the disk is full")
        await task.step("draft", int)
        await task.ask("Well?")

    report = await run_job(only(job), "job", {"logo": File(b"x")}, answers=[1])

    assert (report.status, report.recorded) == ("failed", ["draft"])
    assert "the disk is full" in report.error.message


class Colour(enum.StrEnum):
    RED = "red"


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Kitten(Cat):
    weeks: int


class Login(BaseModel):
    password: SecretStr


class Renamed(BaseModel):
    user_id: int = Field(0, serialization_alias="userId")


async def through_a_step(value, annotation):
    """What the step gave in the first run and in a replay, and the report."""
    given = []

    def make():
        return value

    make.__annotations__ = {"return": annotation} if annotation else {}

    async def job(task: TaskContext):
        given.append(await task.step("make", make))
        await task.sleep(3600)

    return given, await run_job(only(job), "job")


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (Colour.RED, Colour),
        (Colour.RED, None),
        ([Colour.RED], list[Colour]),
        (Counter("aab"), Counter[str]),
        (Dog(name="Rex"), Cat | Dog),
        (Kitten(name="Mi", weeks=3), Cat),
    ],
)
async def test_a_step_gives_back_an_equal_value_of_the_same_class(value, annotation):
    given, _ = await through_a_step(value, annotation)
    assert [repr(each) for each in given] == [repr(value)] * 2


async def test_a_step_that_declares_nothing_gives_what_is_inside_its_dict_as_json():
    value = {"on": datetime.date(2026, 1, 2), "sum": decimal.Decimal("1.50"), "who": Renamed(user_id=5), "raw": b"hi"}
    given, _ = await through_a_step(value, None)
    assert given == [{"on": "2026-01-02", "sum": "1.50", "who": {"userId": 5}, "raw": "hi"}] * 2


class Written(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", ser_json_timedelta="float")

    price: Annotated[decimal.Decimal, PlainSerializer(float)] = decimal.Decimal("1.5")
    took: datetime.timedelta = datetime.timedelta(seconds=2)
    raw: bytes = b"\xff"


async def test_a_models_own_way_of_writing_a_value_is_no_loss():
    given, _ = await through_a_step([Written()], None)
    assert given == [[{"price": 1.5, "took": 2.0, "raw": "_w=="}]] * 2

    given, _ = await through_a_step([Cat(name="Mi")], Iterable[Cat])
    assert list(map(list, given)) == [[Cat(name="Mi")]] * 2


@pytest.mark.parametrize(
    ("value", "annotation", "said"),
    [
        (Login(password="s3cret"), Login, "would be lost"),
        ({"password": SecretStr("s3cret")}, None, "would be lost"),
        (Renamed(user_id=5), Renamed, "would be lost"),
        ([Kitten(name="Mi", weeks=3)], list[Cat], "would be lost"),
        ([File("a", name="a.txt")], list[File], "would be lost"),
        (float("nan"), float, "NaN"),
    ],
)
async def test_a_step_whose_result_the_journal_cannot_keep_fails(value, annotation, said):
    given, report = await through_a_step(value, annotation)
    assert given == [] and said in report.error.message and "s3cret" not in report.error.message


async def test_scripted_children_fail_take_and_give_files_and_are_empty_as_real_ones():
    async def job(task: TaskContext):
        broken, blank = await task.mesh.call("broken"), await task.mesh.call("blank")
        (file,) = (await task.mesh.call("shout", {"notes": [File("hi", name="n.txt")]})).response.files
        return [broken.error.code, blank.status, blank.result, file.name, (await task.mesh.read(file.more)).decode()]

    def shout(notes):
        return File(notes[0].content.upper(), name="loud.txt")

    report = await run_job(only(job), "job", children={"broken": lambda: 1 / 0, "blank": "", "shout": shout})

    assert report.result == ["upstream_error", "empty", None, "loud.txt", "HI"]
