"""Sessions as replicas share them, on both forms of Redis."""

from agent_reach.router.sessions import SessionStore, SessionTurn
from agent_reach.shared.contracts.principal import Principal
from tests.support.stores import keys_in, keys_that_never_expire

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
    assert len(await keys_in(store)) == 1 and not await keys_that_never_expire(store)
