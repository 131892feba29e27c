import re

import pytest

from agent_reach.router.language.mood import reason_not_to_act

REQUESTS = """
    cancel order AB1 | Could you please cancel AB1? | cancel it, it never came | I want order AB1 cancelled
    the parcel was damaged. cancel the order | cancel AB1 because it hasn't shipped | cancel AB1 if possible
    I was charged twice so please cancel AB1 | Would you mind cancelling AB1? | I'd like a cancellation of AB1
    Cancel AB1. Let me know if you need more | AB1 cancel | cancel the order which I placed two days ago
    帮我取消订单AB1 | 能帮我取消订单AB1吗 | 东西不想要了，取消订单AB1 | 把订单AB1取消了吧 | 我买错了要取消AB1
    取消已付款的订单AB1 | 不想要了帮我取消AB1 | 那么取消AB1吧 | 把刚才的订单AB1取消
"""
OTHERS = {
    "a negation": "don't cancel AB1 | I cannot cancel AB1 | cancel AB1. Wait, no. | 不要取消订单AB1 | 没让你取消AB1",
    "a question": "How do I cancel? Order AB1 | Was AB1 cancelled? | can I cancel AB1 | AB1，怎么取消 | 取消了吗",
    "a supposition": "if it is late, cancel AB1 | cancel AB1 only after it ships | 如果取消AB1会扣钱 | 我在考虑取消AB1",
    "about the past": "I cancelled AB1 | order AB1 got cancelled | thanks for cancelling AB1 | 订单AB1取消了",
    "no request for that": "cancellation fee for AB1 | remind me to cancel AB1 | AB1取消失败 | 查一下AB1的取消原因",
}
MOODS = {mood: re.split(r" \| |\n +", texts.strip()) for mood, texts in {None: REQUESTS, **OTHERS}.items()}


@pytest.mark.parametrize(("text", "mood"), [(text, mood) for mood, texts in MOODS.items() for text in texts])
def test_only_a_request_asks_for_the_action(text, mood):
    assert reason_not_to_act(text, ["cancel", "取消"]) == mood
