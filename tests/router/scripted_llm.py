"""An OpenAI-compatible server on loopback that answers as a test tells it to."""

import json

from aiohttp import web


class ScriptedLlm:
    """Each answer is the model's JSON, its raw text, or an async function that gives the whole response."""

    def __init__(self, tool, *answers, **settings):
        self._tool, self._answers = tool, list(answers)
        self._route = tool.capability(self._answer, method="POST")
        self.settings = {"url": self._route["endpoint"]["url"] + "/v1", "model": "scripted", **settings}

    @property
    def requests(self):
        return self._tool.requests(self._route)

    def material(self, number=0):
        return json.loads(json.loads(self.requests[number].body)["messages"][1]["content"])

    async def _answer(self, request):
        answer = self._answers.pop(0)
        if callable(answer):
            return await answer(request)
        content = answer if isinstance(answer, str) else json.dumps(answer)
        return {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": content}}]}


def picks(name, **arguments):
    return {"capability": name, "arguments": arguments}


def responds(body, status=200):
    async def respond(_):
        return web.Response(body=body if isinstance(body, bytes) else json.dumps(body).encode(), status=status)

    return respond
