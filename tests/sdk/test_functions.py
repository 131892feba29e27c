"""Python functions as capabilities, on an embedded mesh."""

import asyncio
import datetime
import threading

import pytest
from pydantic import BaseModel

from agent_reach import InvalidInput, Mesh, ReachError, Registry, TaskContext
from tests.support import eventually, unique

registry = Registry()


class Trip(BaseModel):
    city: str
    day: datetime.date


@registry.register(name="text.sentiment", summary="Judge whether a text is positive or negative")
async def sentiment(text: str) -> dict[str, str]:
    return {"sentiment": "positive" if "love" in text else "negative"}


@registry.register
def weekday(trip: Trip, schema: str = "long") -> str:
    """Name the day of the week of a trip.

    The rest is the description.
    """
    return trip.day.strftime("%A" if schema == "long" else "%a")


@registry.register(summary="Always breaks", idempotent=True)
async def broken() -> None:
    raise TimeoutError("the database is slow")


@pytest.fixture(scope="module")
async def mesh():
    async with Mesh.embedded(registry) as embedded:
        yield embedded


async def test_a_function_is_found_by_words_or_by_name(mesh):
    by_name = await mesh.call("text.sentiment", {"text": "I love it"})
    by_words = await mesh.ask("is this text positive or negative?", arguments={"text": "awful"})

    assert (by_name.result, by_words.result) == ({"sentiment": "positive"}, {"sentiment": "negative"})


async def test_a_sync_function_gets_the_types_that_it_asks_for(mesh):
    outcome = await mesh.call("weekday", {"trip": Trip(city="杭州", day=datetime.date(2026, 1, 1)), "schema": "short"})

    assert outcome.result == "Thu"


async def test_the_type_hints_are_the_schema(mesh):
    assert [each.name for each in (await mesh.call("text.sentiment")).missing] == ["text"]
    assert (await mesh.call("text.sentiment", {"text": "x", "txet": 1})).error.code == "invalid_argument"


async def test_an_exception_becomes_a_failure(mesh):
    outcome = await mesh.call("broken")

    assert (outcome.status, outcome.error.code) == ("failed", "upstream_error")
    assert "the database is slow" in outcome.error.message


async def test_a_cancelled_task_that_was_queued_never_starts(mesh):
    started, release, one_at_a_time = [], asyncio.Event(), Registry()

    @one_at_a_time.register(summary="Takes its turn", concurrency=1)
    async def turn(number: int) -> int:
        started.append(number)
        await release.wait()
        return number

    serving = asyncio.create_task(mesh.serve(one_at_a_time))

    async def routable():
        return (await mesh.call("turn")).status == "needs_input"

    await eventually(routable)
    first, second, third = [await mesh.submit(capability="turn", arguments={"number": n}) for n in (1, 2, 3)]
    await eventually(lambda: started)
    await second.cancel()
    release.set()

    assert [(await task.outcome()).status for task in (first, second, third)] == ["ok", "cancelled", "ok"]
    assert started == [1, 3]
    serving.cancel()
    await asyncio.wait([serving])
    assert (await mesh.call("turn", {"number": 4})).error.code == "unavailable"


@pytest.mark.parametrize("first_ends_by", ["deadline", "cancel"])
@pytest.mark.parametrize(("ends_by", "ending"), [("deadline", "timed_out"), ("cancel", "cancelled")])
async def test_a_call_that_ends_behind_an_abandoned_thread_never_ran(mesh, first_ends_by, ends_by, ending):
    name, started, release, one_at_a_time = unique("blocking."), {}, threading.Event(), Registry()

    @one_at_a_time.register(name=name, summary="Blocks its thread", concurrency=1)
    def block(number: int, task: TaskContext) -> int:
        started[number] = task
        release.wait(60)
        return number

    async def submit(number, timeout_s):
        return await mesh.submit(capability=name, arguments={"number": number}, timeout_s=timeout_s)

    async with mesh.serving(one_at_a_time):
        try:
            first = await submit(1, 1.5 if first_ends_by == "deadline" else 60)
            await eventually(lambda: started)
            if first_ends_by == "cancel":
                await first.cancel()
            await eventually(lambda: started[1].cancelled)
            second = await submit(2, 1 if ends_by == "deadline" else 60)
            if ends_by == "cancel":
                await second.outcome(wait_s=0.5)  # a provider that thought it had room would claim it meanwhile
                await second.cancel()
            outcome = await second.outcome()
        finally:
            release.set()
        third = await mesh.call(name, {"number": 3})

    assert (await first.outcome()).error.code == "outcome_unknown"
    assert (outcome.status, outcome.error.code) == (ending, "deadline" if ends_by == "deadline" else "cancelled")
    assert (third.result, list(started)) == (3, [1, 3])


def test_the_summary_defaults_to_the_first_line_of_the_docstring():
    summaries = {function.capability.name: function.capability.summary for function in registry}

    assert summaries["weekday"] == "Name the day of the week of a trip."


def test_a_function_that_could_never_be_found_is_refused():
    with pytest.raises(InvalidInput, match="summary or a docstring"):
        Registry().register(name="mute")(lambda: None)


async def test_a_mesh_that_was_not_opened_says_so():
    with pytest.raises(ReachError, match="async with"):
        await Mesh.connect().ask("hello")
