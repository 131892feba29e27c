"""Sessions as replicas share them, on both forms of Redis."""

from agent_reach.router.sessions import SessionStore, SessionTurn
from agent_reach.shared.contracts.principal import Principal

ANN, BOB = Principal(name="ann"), Principal(name="bob")


async def test_a_session_is_its_principals_and_a_question_is_answered_once(store):
    one, other = SessionStore(store, idle_s=60), SessionStore(store, idle_s=60)
    asks, answers = (
        SessionTurn(task_id="a", text="x y", asks="missing_argument"),
        SessionTurn(task_id="b", resumed=True),
    )
    await one.add(asks, ANN, "s", resumes=None)
    assert (await other.before("b", BOB, "s")).waiting is None

    for _ in range(2):  # the second is a redelivery
        assert (await other.before("b", ANN, "s")).waiting == asks
        assert await other.add(answers, ANN, "s", resumes="a")
    assert not await one.add(SessionTurn(task_id="c"), ANN, "s", resumes="a")
    assert (await one.before("c", ANN, "s")).turns == (asks, answers)
    assert [await store.call("TTL", key) > 0 for key in await store.call("KEYS", f"{store.prefix}*")] == [True]
