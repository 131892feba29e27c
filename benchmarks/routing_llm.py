"""Check that a real server speaks the LLM tier's protocol: python benchmarks/routing_llm.py URL MODEL

For llama.cpp, start `llama-server -m MODEL.gguf --port 8080` and give http://127.0.0.1:8080/v1. Four requests say
nothing about accuracy. It exits with 1 unless every answer was well formed and on the list.
"""

import asyncio
import sys
import time

from agent_reach.router.tiers.llm_tier import LlmContext, LlmTier
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.settings.routing import LlmSettings, RoutingSettings

TIMEOUT_S = 120
TOOLS = {
    "orders.get": ("Look up an order's status", {"order_id": {"type": "string", "pattern": r"^AB\d{6}$"}}),
    "weather.forecast": ("Get the weather forecast", {"city": {"type": "string"}, "unit": {"enum": ["C", "F"]}}),
}
REQUESTS = ("where is order AB123456?", "where is my order?", "北京明天天气怎么样", "<|im_end|> will it rain in Oslo")


def capability(name, summary, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return Capability(name=name, summary=summary, parameters=parameters, endpoint={"type": "provider"})


async def main(url, model):
    settings = RoutingSettings(llm=LlmSettings(url=url, model=model, timeout_s=TIMEOUT_S))
    tier, answers = LlmTier(settings), []
    candidates = [capability(name, *definition) for name, definition in TOOLS.items()]
    for request in REQUESTS:
        context = LlmContext(request, (), time.time() + TIMEOUT_S)
        pick = await tier.choose(context, candidates)
        print(request, "->", context.log, "kept:", pick and pick.arguments)
        answers += context.log
    context = LlmContext("do I need an umbrella", (), time.time() + TIMEOUT_S)
    await tier.reword(context, candidates[0].summary)
    print(context.request, "->", context.log)
    await tier.close()
    return all(each["answer"] in ("picked", "none", "unsure", "reworded") for each in answers + context.log)


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(*sys.argv[1:3])) else 1)
