"""When a replica stands by, and what its groups make of that."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from agent_reach.shared.bus.kafka.groups import StandbyAssignor
from agent_reach.shared.service import standby as module
from agent_reach.shared.service.standby import Standby, renew_lease_or_stand_by
from agent_reach.shared.state.store import StoreFull
from tests.support import eventually


def states(results, standby=None):
    """One attempt a second: "+" reached the store and "-" did not. Gives "S" for each second of standing by."""
    standby, seen = standby or Standby(0), ""
    for second, result in enumerate(results, 1):
        (standby.reached if result == "+" else standby.failed)(second)
        seen += "S" if standby.on else "."
    return seen


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("---+---+", "........"),
        ("-----+++", "...SSS.."),
        ("----+-+-++", "...SSSSSS."),
        ("----++----+++----+++++", "...SS....SSS....SSSSS."),
        ("----++" + 60 * "+" + "----++", "...SS." + 60 * "." + "...SS."),
    ],
    ids=["short outages", "a long one", "an unsteady return", "flapping", "long apart"],
)
def test_a_replica_stands_by_after_a_long_outage_and_returns_once_the_store_is_steady(results, expected):
    assert states(results) == expected


def test_a_replica_that_keeps_flapping_still_returns():
    assert states(10 * ("----" + 17 * "+")).endswith("S.")


async def renewing(renew, told):
    bus = SimpleNamespace(is_cut_off=False, stand_by=told.append)
    await renew_lease_or_stand_by(SimpleNamespace(renew_lease=renew), bus, Standby(time.monotonic() - 100))


async def test_a_store_that_is_silent_counts_as_away_before_its_client_gives_up(monkeypatch):
    monkeypatch.setattr(module, "AFTER_S", 0.05)
    monkeypatch.setattr(module, "FIRST_HOLD_S", 0)
    told = []

    await renewing(lambda **_: eventually(lambda: told), told)

    assert told == [True, False]


async def test_a_process_that_was_held_up_does_not_blame_the_store(monkeypatch):
    monkeypatch.setattr(module, "AFTER_S", 0.05)
    told = []

    async def renew(**_):
        for _ in range(3):
            time.sleep(0.06)  # noqa: ASYNC251 (the whole process stands still)
            await asyncio.sleep(0)

    await renewing(renew, told)

    assert told == []


async def test_a_full_store_is_no_reason_to_stand_by():
    told = []

    async def renew(**_):
        raise StoreFull("full")

    with pytest.raises(StoreFull):
        await renewing(renew, told)

    assert told == []


@pytest.mark.parametrize(
    ("members", "shares"),
    [("WW", [2, 2]), ("SW", [0, 4]), ("SS", [2, 2]), ("S", [4]), ("SOW", [0, 2, 2])],
)
def test_partitions_go_to_the_members_that_work_or_else_to_all(members, shares):
    """A member works, stands by, or is of an old release."""

    def stated(kind):
        assignor = RoundRobinPartitionAssignor() if kind == "O" else StandbyAssignor()
        assignor.standing_by = kind == "S"
        return assignor.metadata(["calls"])

    cluster = SimpleNamespace(partitions_for_topic=lambda _: {0, 1, 2, 3})
    given = StandbyAssignor.assign(cluster, {str(number): stated(kind) for number, kind in enumerate(members)})

    assert [len(given[name].partitions()) for name in sorted(given)] == shares
    assert StandbyAssignor.name == RoundRobinPartitionAssignor.name
