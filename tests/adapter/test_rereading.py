import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.adapter.render.pages import BYTES_PER_TOKEN, page_of
from agent_reach.shared.contracts.messages.rereads import Excerpt, RereadOptions
from agent_reach.shared.state.results import PASSAGES, new_handle
from agent_reach.shared.text.tokens import count_tokens

ORDERS = [{"id": f"AB{100000 + n}", "city": "Oslo", "total": n * 7} for n in range(400)]


async def cut_result(api, tool, answer):
    capability = tool.capability(answer)
    await api.put("/v1/capabilities", json={"capabilities": [capability]})
    task = {"capability": capability["name"], "text": "order AB100003", "budget_tokens": 150}
    outcome = (await api.post("/v1/tasks", json=task)).json()
    return capability, outcome, f"/v1/results/{outcome['more']}"


async def test_a_new_question_is_answered_from_the_kept_result_without_a_call(api, tool):
    capability, outcome, path = await cut_result(api, tool, ORDERS)

    excerpt = (await api.get(path, params={"question": "order AB100321", "budget_tokens": 200})).json()

    assert ORDERS[321] not in outcome["result"]
    assert ORDERS[321] in excerpt["result"]
    assert count_tokens(excerpt["context"]) == excerpt["tokens"] <= 200
    assert excerpt.keys() == Excerpt.model_fields.keys()
    assert len(tool.requests(capability)) == 1
    assert (await api.get(path)).json() == ORDERS
    assert (await api.get(path, params={"budget_tokens": 3})).json()["field"] == "budget_tokens"
    assert (await api.get(path, params={"question": "which", "offset": 9})).status_code == 400
    assert (await api.get("/v1/results/none", params={"question": "which"})).status_code == 404


@pytest.mark.parametrize("charset", ["utf-8", "gbk"])
async def test_pages_within_a_budget_add_up_to_the_whole_text(api, tool, charset):
    text = "".join(f"第{n}号仓库今天发出了{n * 3}件货物。" for n in range(80))

    async def answer(_request):
        return web.Response(text=text, charset=charset)

    _, _, path = await cut_result(api, tool, answer)
    pages = [{"next_offset": 0, "result": "", "context": ""}]
    while (offset := pages[-1]["next_offset"]) is not None:
        pages.append((await api.get(path, params={"budget_tokens": 400, "offset": offset})).json())

    assert len(pages) > 3
    assert "".join(page["result"] for page in pages) == text
    assert max(count_tokens(page["context"]) for page in pages) <= 400


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(max_size=30) | st.just("</tool_result>"), max_size=30).map("".join), st.integers(50, 130))
def test_every_page_fits_and_moves_on(text, budget):
    body, offset, read = text.encode(), 0, ""
    while offset is not None:
        wanted = RereadOptions(more=new_handle(), budget_tokens=budget, offset=offset)
        page = page_of(body[offset : offset + budget * BYTES_PER_TOKEN], len(body), wanted)
        assert page.tokens <= budget and page.context.count("</tool_result>") == 1
        assert page.next_offset is None or page.next_offset > offset
        offset, read = page.next_offset, read + page.result
    assert read == text


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.text(min_size=1), st.text(min_size=1, max_size=60)), min_size=1, max_size=7),
    st.integers(50, 700),
)
def test_passages_keep_their_shape_and_order_in_any_budget(fitted, made, budget):
    passages = [{"id": name, "text": f"{text} " * 25, "score": 1 - n / 8} for n, (name, text) in enumerate(made)]

    outcome = fitted(json.dumps(passages).encode(), "refunds", content_type=PASSAGES, budget=budget)

    assert outcome.tokens <= budget and outcome.result
    assert [each | {"text": ""} for each in outcome.result] == [
        each | {"text": ""} for each in passages[: len(outcome.result)]
    ]
    assert outcome.truncated or outcome.result == passages
