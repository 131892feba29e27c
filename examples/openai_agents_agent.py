"""An agent of the OpenAI Agents SDK that reaches the whole catalog through MCP's four tools.

With `reach up` running: python examples/openai_agents_agent.py MODEL "where is order AB123456?"
"""

import asyncio
import sys

from agents import Agent, Model, RunConfig, Runner
from agents.mcp import MCPServerStreamableHttp


async def answer(model: Model | str, question: str, url: str = "http://127.0.0.1:8400") -> str:
    # The SDK gives up on a call after 5 seconds, and a task may take 12.
    async with MCPServerStreamableHttp({"url": f"{url}/mcp"}, client_session_timeout_seconds=30) as mesh:
        agent = Agent(name="Assistant", instructions="Answer from your tools.", model=model, mcp_servers=[mesh])
        return str((await Runner.run(agent, question, run_config=RunConfig(tracing_disabled=True))).final_output)


if __name__ == "__main__":
    print(asyncio.run(answer(*sys.argv[1:])))
