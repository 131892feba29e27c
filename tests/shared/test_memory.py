"""The budget of bytes, and the caches that are bounded in bytes."""

import asyncio
import time

import pytest

from agent_reach.shared.caching import LONGEST_WORD, text_cache, word_cache
from agent_reach.shared.contracts.limits import MB
from agent_reach.shared.memory import FREE_BYTES, ByteBudget, NoRoom, reserve


async def test_bodies_of_unknown_length_all_finish_within_the_limit_and_one_body():
    budget, peak = ByteBudget(8 * MB, share=4 * MB), 0

    async def read(owner):
        nonlocal peak
        with budget.hold(owner):
            for size in range(0, 6 * MB + 1, MB // 2):
                await reserve(size)
                peak = max(peak, budget.used)
                await asyncio.sleep(0)

    await asyncio.wait_for(asyncio.gather(*(read(number % 3) for number in range(60))), 60)

    assert 8 * MB < peak <= 14 * MB and budget.used == 0


async def test_an_owner_that_is_full_holds_up_neither_small_bodies_nor_other_owners():
    budget = ByteBudget(8 * MB, share=4 * MB)
    await budget.hold("flood").reserve(4 * MB)
    await budget.hold("flood").reserve(MB)  # the one that may go over

    await budget.hold("flood", until=time.time()).reserve(FREE_BYTES)
    await budget.hold("quiet", until=time.time()).reserve(2 * MB)
    with pytest.raises(NoRoom):
        await budget.hold("flood", until=time.time()).reserve(FREE_BYTES + 1)


async def test_urgent_work_goes_first_then_smaller_work_and_a_cancelled_waiter_takes_nothing():
    budget, order = ByteBudget(0, share=0), []

    async def work(name, size, urgent=False):
        with budget.hold(None, urgent=urgent):
            await reserve(size)
            order.append(name)

    with budget.hold(None):
        await reserve(MB)
        wanted = [("gone", MB), ("large", 9 * MB), ("small", MB), ("write", 9 * MB, True)]
        gone, *others = [asyncio.create_task(work(*each)) for each in wanted]
        await asyncio.sleep(0)
        gone.cancel()
    await asyncio.gather(*others)

    assert order == ["write", "small", "large"] and budget.used == 0


def test_a_cache_of_words_keeps_no_long_text():
    seen = []
    cached, long = word_cache(10)(seen.append), "x" * (LONGEST_WORD + 1)

    for text in ("word", "word", long, long):
        cached(text)

    assert seen == ["word", long, long]


def test_a_cache_of_texts_forgets_by_their_length():
    seen = []
    cached = text_cache(10_000)(lambda text: seen.append(text[0]))

    for text in ("a" * 6000, "a" * 6000, "b" * 6000, "a" * 6000, "c" * 20_000, "a" * 6000):
        cached(text)

    assert seen == ["a", "b", "a", "c"]
