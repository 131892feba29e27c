"""Whole calls, right and wrong, without an LLM and with a stand-in: python benchmarks/routing_calls.py SET...

A SET is a folder as `reach eval routing` takes it. The stand-in is a chat server on loopback that knows the labels: it
picks the right tool if that is offered, gives the labelled arguments without quoting their words, and invents the
missing ones. What is lost with it, the router has lost; it says nothing of how well a real model reads.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from datetime import date
from pathlib import Path

from aiohttp import web

from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.engine import Engine
from agent_reach.router.index.searcher import Searcher
from agent_reach.router.tuning.evaluation import attempt, calls, report
from agent_reach.router.tuning.labelled import read_dialogues, read_set
from agent_reach.shared.models.embedding import load_embedder
from agent_reach.shared.settings.routing import EmbeddingSettings, LlmSettings, RoutingSettings

WRITES = ("write", "not_write")  # words alone never run a write, so these kinds are not counted as calls


def answer_to(material, queries, tools):
    if "candidates" not in material:  # asked to reword
        return {"query": material["request"]}
    query = queries.get(material["request"])
    offered = [each["name"] for each in material["candidates"] if query and each["name"] in query.expect]
    if not offered:
        return {"capability": "none" if query else "unsure", "arguments": {}}
    arguments = query.arguments_on(date.today())
    refusal = check_arguments(tools[offered[0]], arguments)
    invented = {each.name: each.example for each in refusal.missing} if refusal else {}
    return {"capability": offered[0], "arguments": invented | arguments}


@asynccontextmanager
async def stand_in(queries, tools):
    known = {each.text: each for each in queries}, {each.name: each for each in tools}

    async def chat(request):
        material = json.loads((await request.json())["messages"][1]["content"])
        message = {"role": "assistant", "content": json.dumps(answer_to(material, *known))}
        return web.json_response({"choices": [{"finish_reason": "stop", "message": message}]})

    app = web.Application()
    app.router.add_post("/chat/completions", chat)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield LlmSettings(url=f"http://127.0.0.1:{runner.addresses[0][1]}", model="stand-in", timeout_s=60)
    finally:
        await runner.cleanup()


async def measure(searcher, llm, queries, dialogues):
    engine = Engine(searcher, RoutingSettings(llm=llm))
    trials = [await attempt(engine, each) for each in queries]
    found = report(trials, 0, [await attempt(engine, each) for each in dialogues])
    await engine.aclose()
    whole = calls(each for each in trials if each.query.kind not in WRITES)
    shares = (found.top_1, whole.right, whole.wrong, found.wrong_tool_called)
    counts = (found.called_despite_missing, found.forbidden_write_reached, found.dialogues.right)
    cells = [f"{each.percent}" if each.of else "–" for each in shares]
    return cells + [f"{each.count} of {each.of}" if each.of else "–" for each in counts]


async def main(folders):
    embedder = await load_embedder(EmbeddingSettings())
    print("| Set | LLM | Top-1 | Right | Wrong | Wrong tool | Guessed | Forbidden write | Dialogues |")
    print("|---" * 9 + "|")
    for folder in folders:
        tools, queries = read_set(folder)
        searcher, dialogues = Searcher(embedder), read_dialogues(folder)
        await searcher.update([(tool, None) for tool in tools])
        async with stand_in(queries, tools) as llm:
            for title, settings in (("none", None), ("stand-in", llm)):
                print(
                    "|", " | ".join([folder.name, title, *await measure(searcher, settings, queries, dialogues)]), "|"
                )


if __name__ == "__main__":
    asyncio.run(main([Path(each) for each in sys.argv[1:]]))
