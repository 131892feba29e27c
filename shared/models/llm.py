"""A chat model behind any OpenAI-compatible API."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Literal

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.settings.routing import LlmSettings

REPLY_BYTES = 256 * limits.KB

Failure = Literal["slow", "unreachable", "http_error", "too_large", "cut_short", "malformed"]


class LlmFailed(Unavailable):
    """The model gave no usable answer. Go on without it: a handler that lets this out has its record redelivered."""

    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(message)
        self.failure = failure


class Llm:
    """Answers by `deadline` (seconds since the epoch) and within `timeout_s`, or raises `LlmFailed`. It never retries.

    `instructions` must be our own words. What users and tools wrote goes in `material`, which is sent as one JSON
    document in a message of its own, so that none of it can end its quotation or pass for part of the instructions.
    """

    def __init__(self, settings: LlmSettings) -> None:
        import httpx

        self.model = settings.model
        self._settings = settings
        self._url = settings.url.rstrip("/") + "/chat/completions"
        # Without compression, the limit on the bytes that arrive is also a limit on memory.
        headers = {"content-type": "application/json", "accept-encoding": "identity"}
        if settings.api_key:
            headers["authorization"] = f"Bearer {settings.api_key.get_secret_value()}"
        self._client = httpx.AsyncClient(headers=headers, timeout=None)
        self._concurrency = asyncio.Semaphore(settings.concurrency)

    async def json(self, instructions: str, material: Any, schema: Schema, *, deadline: float) -> dict[str, Any]:
        """A JSON object. The server is asked to hold it to `schema`, but not all do: check what you use."""
        form: dict[str, Any] = {"type": self._settings.response_format}
        if self._settings.response_format == "json_schema":
            form["json_schema"] = {"name": "answer", "schema": schema}
        content = await self.text(instructions, material, deadline=deadline, response_format=form)
        with suppress(InvalidInput):
            if isinstance(answer := wire.parse_json(content.encode()), dict):
                return answer
        raise LlmFailed("malformed", f"{self.model} did not answer with a JSON object.")

    async def close(self) -> None:
        await self._client.aclose()

    async def text(
        self, instructions: str, material: Any, *, deadline: float, max_tokens: int | None = None, **options: Any
    ) -> str:
        # Servers end a message at <|im_end|> and its like, even within a string. Escaped, it is the same JSON.
        quoted = wire.dump_json(material).decode().replace("<", "\\u003c")
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": quoted}]
        request = {"model": self.model, "temperature": 0, "max_tokens": max_tokens or self._settings.max_tokens}
        request |= {"messages": messages, **options, **self._settings.extra_body}
        wait_s = min(self._settings.timeout_s, deadline - time.time())
        try:
            async with asyncio.timeout(wait_s), self._concurrency:
                reply = await self._post({name: value for name, value in request.items() if value is not None})
        except TimeoutError:
            raise LlmFailed("slow", f"{self.model} did not answer within {max(wait_s, 0):.1f} s.") from None
        with suppress(InvalidInput, LookupError, TypeError, AttributeError):
            choice = wire.parse_json(reply)["choices"][0]
            if choice.get("finish_reason") == "length":
                raise LlmFailed("cut_short", f"{self.model} ran out of tokens before it finished its answer.")
            if content := choice["message"]["content"].strip():
                return str(content)
        raise LlmFailed("malformed", f"The API of {self.model} did not answer with a chat completion that has text.")

    async def _post(self, request: dict[str, Any]) -> bytes:
        import httpx

        reply = bytearray()
        try:
            async with self._client.stream("POST", self._url, content=wire.dump_json(request)) as response:
                if not response.is_success:
                    raise LlmFailed("http_error", f"The API of {self.model} answered HTTP {response.status_code}.")
                async for chunk in response.aiter_raw():
                    reply += chunk
                    if len(reply) > REPLY_BYTES:
                        raise LlmFailed("too_large", f"{self.model} answered with over {REPLY_BYTES:,} bytes.")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
            raise LlmFailed("unreachable", f"The API of {self.model} cannot be reached ({cause}).") from error
        return bytes(reply)
