"""What a tool's answer says reaches the caller, through every door."""

import asyncio
import json
import re

import httpx
import pytest
from aiohttp import web

from agent_reach import Mesh
from tests.gateway.inbound.clients import http, mcp_client, register
from tests.support import unique

LONG = "1234.123456789012345678"


def answering(status=200, body=None, **headers):
    async def answer(_request):
        return web.Response(status=status, body=body, headers=headers, content_type=body and "application/json")

    return answer


async def tickets(request):
    page = int(request.query.get("page", 1))
    link = {"Link": f'<{request.url.update_query(page=3 - page)}>; rel="{"next" if page == 1 else "prev"}"'}
    rows = [{"id": number, "state": "open"} for number in range(42)][(page - 1) * 30 : page * 30]
    return web.json_response(rows, headers={"X-Total-Count": "42", **link})


@pytest.fixture
def call(embedded, tool):
    async def run(answer, *, task=None, times=1, **fields):
        capability = await register(embedded.url, tool.capability(answer, **fields))
        body = {"capability": capability["name"], "session": unique("s"), **(task or {})}
        outcomes = [(await http("POST", f"{embedded.url}/v1/tasks", body)).json() for _ in range(times)]
        return outcomes[0] if times == 1 else outcomes

    return run


@pytest.mark.parametrize("body", [None, b'{"queued": true}'])
async def test_a_job_that_was_only_accepted_is_not_done(call, body):
    outcome = await call(answering(202, body, Location="/jobs/j-77"), method="POST")

    assert outcome["summary"].startswith("Accepted, not finished. The job is at /jobs/j-77")
    assert "/jobs/j-77" in outcome["context"]
    assert "carried out" not in outcome["context"]
    assert (outcome["response"]["status"], outcome["response"]["location"]) == (202, "/jobs/j-77")


@pytest.mark.parametrize("header", ["Location", "Content-Location"])
async def test_what_was_made_is_named(call, header):
    outcome = await call(answering(201, **{header: "/tickets/t-991"}), method="POST")

    assert outcome["summary"] == "Created. It is at /tickets/t-991"
    assert outcome["summary"] in outcome["context"]


async def test_an_undescribed_204_is_success_and_not_a_search_that_found_nothing(call):
    read, written = await call(answering(204)), await call(answering(204), method="DELETE")

    assert (read["summary"], written["summary"]) == ("HTTP 204: success, with no content.", "Done.")


async def test_a_status_means_what_the_description_says(embedded, tool):
    follows, namespace = tool.capability(answering(204)), unique("n")
    responses = {"204": {"description": "The user is followed"}, "404": {"description": "The user is not followed"}}
    paths = {
        f"/{each['name']}": {"get": {"operationId": name, "responses": responses}}
        for name, each in [("yes", follows), ("no", tool.capability(answering(404)))]
    }
    document = json.dumps({"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "paths": paths})
    source = {"type": "openapi", "document": document, "namespace": namespace, "base_url": tool.url}
    (await http("POST", f"{embedded.url}/v1/imports", source)).raise_for_status()

    async with Mesh.connect(embedded.url) as mesh:
        yes, no = await mesh.call(f"{namespace}.yes"), await mesh.call(f"{namespace}.no")

    assert yes.summary == "HTTP 204: The user is followed."
    assert "The user is followed" in yes.context
    assert "nothing" not in yes.context.lower()
    assert "The user is not followed" in no.context


async def test_the_sdk_pages_through_a_list_and_a_cached_page_is_still_a_page(mesh, tool):
    await mesh.register(listing := tool.capability(tickets))
    session = unique("s")

    first, again = [await mesh.call(listing["name"], {"state": "open"}, session=session) for _ in range(2)]
    second = await mesh.call(first.capability, first.next_page)

    assert "30 of 42" in first.summary
    assert (again.source, again.response) == ("cache", first.response)
    assert [row["id"] for row in first.result + second.result] == list(range(42))
    assert tool.requests(listing)[-1].query == {"state": "open", "page": "2"}
    assert second.next_page is None


async def test_a_page_that_is_cut_sends_its_reader_to_more_before_the_next_page(call):
    cut, whole = [await call(tickets, task={"budget_tokens": 110, "whole": each}) for each in (False, True)]

    for said in (cut["summary"], cut["context"], whole["context"]):
        assert said.index("behind more") < said.index("call again")
    assert "behind more" not in whole["summary"]


async def test_a_model_gets_the_next_page_with_what_the_mcp_text_says(embedded, tool):
    name = (await register(embedded.url, tool.capability(tickets)))["name"]

    async with mcp_client(embedded.url) as client:
        first = (await client.call_tool("call_capability", {"name": name})).content[0].text
        arguments = json.loads(re.search(r"call again with (\{.*?\})", first)[1].replace("'", '"'))
        second = (await client.call_tool("call_capability", {"name": name, "arguments": arguments})).content[0].text

    assert "30 of 42" in first
    assert '"id":41' in second


@pytest.mark.parametrize("profile", [{}, {"keep": ["data.name"]}])
async def test_an_error_inside_a_200_is_shown_and_a_retry_reaches_the_api(call, profile):
    answers = iter([{"code": 50001, "msg": "系统繁忙", "data": None}, {"code": 0, "data": {"name": "Li"}}])

    async def answer(_request):
        return next(answers)

    busy, retried = await call(answer, output=profile, times=2)

    assert (busy["status"], busy["error"]["retryable"]) == ("failed", True)
    assert "系统繁忙" in busy["context"]
    assert (retried["source"], retried["result"]["data"]) == ("live", {"name": "Li"})


async def test_a_message_that_may_be_an_error_outlives_the_profile_and_is_not_cached(call):
    outcomes = await call({"id": 7, "success": False, "message": "Card declined"}, output={"keep": ["id"]}, times=2)

    assert [(each["source"], "Card declined" in each["context"]) for each in outcomes] == [("live", True)] * 2


async def test_a_long_decimal_in_a_result_keeps_every_digit(mesh, tool):
    await mesh.register(account := tool.capability(answering(body=f'{{"balance": {LONG}, "rate": 0.5}}'.encode())))

    outcome = await mesh.call(account["name"])

    assert outcome.result == {"balance": LONG, "rate": 0.5}
    assert LONG in outcome.context


@pytest.mark.parametrize("kind", ["number", "string"])
@pytest.mark.parametrize("door", ["/v1/tasks", "/mcp"])
async def test_a_long_decimal_in_a_write_is_sent_whole_or_refused(embedded, tool, door, kind):
    parameters = {"type": "object", "properties": {"amount": {"type": kind}}}
    pay = await register(embedded.url, tool.capability({}, method="POST", parameters=parameters))
    body = {"capability": pay["name"], "arguments": {"amount": "@"}}
    if door == "/mcp":
        params = {"name": "call_capability", "arguments": {"name": pay["name"], "arguments": {"amount": "@"}}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}

    async with httpx.AsyncClient(timeout=60) as client:
        answer = await client.post(embedded.url + door, content=json.dumps(body).replace('"@"', LONG), headers=headers)

    assert [json.loads(each.body) for each in tool.requests(pay)] == ([{"amount": LONG}] if kind == "string" else [])
    assert ("would lose digits" in answer.text) == (kind == "number")


async def test_a_422_says_to_correct_the_field_and_call_again(call):
    outcome = await call(answering(422, json.dumps({"due": "日期已过"}).encode()), method="POST")

    assert '{"due":"日期已过"}' in outcome["context"]
    assert 'note="Correct the arguments that the message names, then call again."' in outcome["context"]
    assert outcome["context"].count("call again") == outcome["summary"].count("call again") == 1


@pytest.mark.parametrize(
    ("method", "status", "code"),
    [
        ("GET", 301, "upstream_error"),
        *[("POST", status, "outcome_unknown") for status in (301, 302, 303)],
        *[("POST", status, "upstream_error") for status in (307, 308)],
    ],
)
async def test_a_redirect_says_where_it_points_and_whether_a_write_may_have_run(call, method, status, code):
    outcome = await call(answering(status, Location="/repos/new-name"), method=method)

    assert outcome["error"]["code"] == code
    assert "/repos/new-name" in outcome["context"]


def streaming(words):
    async def answer(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for word in words:
            await response.write(f"data: {word}\n\n".encode())
        await asyncio.Event().wait()

    return answer


async def test_a_stream_of_words_is_a_sentence(call):
    outcome = await call(streaming(["The", "parcel", "left", "the", "depot", "[DONE]"]))

    assert (outcome["result"], outcome["response"]["incomplete"]) == ("The parcel left the depot", None)


async def test_an_endless_stream_gives_what_came_until_the_deadline(call):
    outcome = await call(streaming(["Still", "going"]), task={"timeout_s": 3})

    assert (outcome["status"], outcome["result"]) == ("ok", "Still going")
    assert "Incomplete" in outcome["context"]


async def test_gbk_labelled_json_is_read(call):
    outcome = await call(answering(body='{"city": "杭州市西湖区"}'.encode("gbk")))

    assert outcome["result"] == {"city": "杭州市西湖区"}
