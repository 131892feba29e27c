"""The prompt tokens in docs/explanation/prompt-size.md: python benchmarks/prompt_tokens.py DATA/routing/seal

Counts o200k tokens of compact JSON. The official client finds, and then calls, the tool that each request expects.
"""

import asyncio
import statistics
import sys
from pathlib import Path

from aiohttp import web
from mcp import Client

from agent_reach import host
from agent_reach.gateway.inbound.mcp.results import META_KEY
from agent_reach.gateway.inbound.mcp.server import server_for
from agent_reach.gateway.inbound.mcp.tools import INSTRUCTIONS
from agent_reach.router.tuning.labelled import read_set
from agent_reach.shared.contracts.outcome import Candidate
from agent_reach.shared.contracts.wire import dump_json
from agent_reach.shared.settings import Settings
from agent_reach.shared.text.function_calling import definition
from agent_reach.shared.text.tokens import count_tokens


def tokens(value):
    return count_tokens(value if isinstance(value, str) else dump_json(value).decode())


def defined(name, description, schema):
    return definition(Candidate(name=name, summary=description, score=0, parameters=schema), "anthropic")


def exchange(name, arguments, result):
    """What a call adds to the prompt, for a client that shows its model both text and structured content."""
    data = tokens(result.structured_content) if result.structured_content else 0
    return tokens({"name": name, "input": arguments}) + tokens(result.content[0].text) + data


async def acknowledge(_request):
    return web.json_response({"ok": True})


async def main(folder):
    tools, queries = read_set(folder)
    definitions = {each.name: defined(each.name, each.summary, each.parameters) for each in tools}
    runner = web.ServerRunner(web.Server(acknowledge))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    endpoint = {"type": "http", "method": "POST", "url": f"http://127.0.0.1:{runner.addresses[0][1]}/"}
    rows = {"find": [], "call": [], "offered": [], "found": []}
    async with (
        host.start(Settings()) as node,
        Client(server_for(node.gateway.client, node.gateway.mcp_calls)) as client,
    ):
        await node.gateway.client.register(capabilities=[each.as_json() | {"endpoint": endpoint} for each in tools])
        listed = (await client.list_tools()).tools
        fixed = tokens(INSTRUCTIONS) + tokens([defined(t.name, t.description, t.input_schema) for t in listed])
        for query in (each for each in queries if each.expect):
            find, call = {"text": query.text}, {"name": query.expect[0], "arguments": query.arguments or {}}
            found = await client.call_tool("find_capabilities", find)
            names = found.meta[META_KEY]["candidates"]
            rows["find"].append(exchange("find_capabilities", find, found))
            rows["call"].append(exchange("call_capability", call, await client.call_tool("call_capability", call)))
            rows["offered"].append(tokens([definitions[name] for name in names]))
            rows["found"].append(query.expect[0] in names)
    await runner.cleanup()

    totals = [fixed + find + call for find, call in zip(rows["find"], rows["call"], strict=True)]
    print(f"All {len(tools):,} definitions: {tokens(list(definitions.values())):,}")
    print(f"Four tools and the instructions: {fixed:,}")
    titled = {"A find": rows["find"], "A call": rows["call"], "All three": totals, "Five functions": rows["offered"]}
    for title, counts in titled.items():
        print(f"{title}: median {statistics.median(counts):,.0f}, most {max(counts):,}")
    print(f"The expected tool was among those found for {sum(rows['found'])} of {len(totals)} requests")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
