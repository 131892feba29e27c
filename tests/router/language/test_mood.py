import pytest

from agent_reach.router.language.mood import reason_not_to_act
from agent_reach.router.language.vocabulary import Vocabulary

CANCEL = Vocabulary("cancel order. Cancel an order / 取消订单")
MOODS = {
    None: [
        "cancel order AB1",
        "Could you please cancel AB1?",
        "cancel it, it never came",
        "I want order AB1 cancelled",
        "the parcel was damaged. cancel the order",
        "帮我取消订单AB1",
        "能帮我取消订单AB1吗",
        "东西不想要了，取消订单AB1",
        "把订单AB1取消了吧",
    ],
    "a negation": [
        "don't cancel AB1",
        "do not cancel AB1",
        "remind me to cancel AB1",
        "cancel AB1... never mind",
        "不要取消订单AB1",
        "先别取消AB1",
    ],
    "a question": ["How do I cancel AB1?", "Was AB1 cancelled?", "can I cancel AB1", "AB1怎么取消", "AB1取消了吗"],
    "a supposition": ["if it is late, cancel AB1", "I might cancel AB1", "如果取消订单AB1会扣钱", "我在考虑取消AB1"],
    "about the past": ["I cancelled AB1 yesterday", "AB1 has been cancelled", "订单AB1已经取消了", "我昨天取消了AB1"],
}


@pytest.mark.parametrize(("text", "mood"), [(text, mood) for mood, texts in MOODS.items() for text in texts])
def test_only_a_request_asks_for_the_action(text, mood):
    assert reason_not_to_act(text, CANCEL) == mood
