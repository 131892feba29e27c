"""A Pydantic AI agent that gets, for each question, the few tools that fit it.

With `reach up` running: python examples/pydantic_ai_agent.py PROVIDER:MODEL "where is order AB123456?"
"""

import asyncio
import sys
from typing import Any

from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.models import Model

from agent_reach import Mesh, Toolbox


async def answer(mesh: Mesh, model: Model | str, question: str) -> str:
    toolbox = Toolbox(mesh)

    async def run(context: RunContext[None], /, **arguments: Any) -> str:
        return await toolbox.run(context.tool_name or "", arguments, call_id=context.tool_call_id or "")

    tools = [
        Tool.from_schema(run, each["name"], each["description"], each["input_schema"], takes_ctx=True)
        for each in await toolbox.definitions(question, format="anthropic")
    ]
    return (await Agent(model, tools=tools).run(question)).output


async def main(model: str, question: str) -> None:
    async with Mesh.connect() as mesh:
        print(await answer(mesh, model, question))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
