from agent_reach.gateway.inbound.dead_letters.unmet_requests import unmet_requests


def letter(text=None, **fields):
    plain = {"reason": "no_match", "replay_of": None, "capability": None, "at": 1, "task_id": "t"}
    return {**plain, "text": text, **fields}


def test_requests_for_one_thing_are_grouped_in_english_and_chinese():
    groups = [
        ["book a flight to Paris", "Please book flights to Rome", "book flight BA117"],
        ["帮我订一张去北京的机票", "订一张去上海的机票"],
        ["book a table for two"],
        ["北京今天天气怎么样"],
    ]

    found = unmet_requests(letter(text) for group in groups for text in group)

    assert [[each["text"] for each in wish["examples"]] for wish in found] == groups


def test_a_missing_name_is_one_wish_whatever_the_words():
    asked = [letter(text, capability="refunds.create", reason="unknown_capability") for text in ("money back", None)]

    assert [(each["capability"], each["count"]) for each in unmet_requests(asked)] == [("refunds.create", 2)]


def test_replays_and_other_troubles_are_not_wishes():
    assert (
        unmet_requests([letter("a", replay_of="t0"), letter("b", reason="poison"), letter("c", reason="unavailable")])
        == []
    )
