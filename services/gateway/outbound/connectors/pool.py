"""A gateway's connectors. Whatever one of them raises becomes a `Failure`, and no secret leaves in its answer."""

import asyncio
import contextlib
import pkgutil
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import httpx

from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.http_client.sender import Sender
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send, T, or_failure
from agent_reach.gateway.outbound.security.egress import Egress
from agent_reach.gateway.outbound.security.secrets import Secrets, SecretUnusable
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.installed import PluginUnusable, installed
from agent_reach.shared.contracts.errors import InvalidInput, ReachError, TooLarge
from agent_reach.shared.contracts.outcome import Code, ResponseInfo
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.knowledge.collections import Collections
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.memory import ByteBudget, Hold, NoRoom, release, reserve
from agent_reach.shared.settings import Settings
from agent_reach.shared.telemetry.logs import log

#: For the answers that are being read or passed on. One capability may have half.
ANSWER_BYTES = 40 * limits.MB
#: A call stops waiting for memory this long before its deadline, while it can still report that it ran.
LAST_MOMENT_S = 0.5


class Connectors:
    def __init__(self, settings: Settings, collections: Collections, ledger: Ledger) -> None:
        egress = Egress(settings.gateway.egress, authenticated=settings.auth.enabled)
        self.secrets = Secrets(settings.gateway.secrets)
        sender = Sender(egress, self.secrets)
        self._context = ConnectorContext(settings, egress, self.secrets, sender, collections, ledger.has_ended)
        self._built: dict[str, Connector[Any]] = {}
        self._answers = ByteBudget(ANSWER_BYTES, share=ANSWER_BYTES // 2)
        for problem in installed().problems.values():
            log.error("plugin_unusable", reason=problem)

    def get(self, endpoint_type: str, package: object = None) -> Connector[Any]:
        """It is imported and built on first use. Raises `PluginUnusable`, naming `package` if it is missing."""
        if endpoint_type not in self._built:
            if not (model := installed().models.get(endpoint_type)):
                raise PluginUnusable(installed().why_missing(endpoint_type, package))
            with installed().loading(endpoint_type):
                self._built[endpoint_type] = pkgutil.resolve_name(model.plugin.connector or "")(self._context)
        return self._built[endpoint_type]

    def memory_for(self, job: Job) -> Hold:
        """To be held until the job's answer has been passed on. A write goes first: it cannot be asked for again."""
        until = job.deadline and job.deadline - LAST_MOMENT_S
        return self._answers.hold(job.name, urgent=not job.idempotent, until=until)

    def prepare(self, job: Job) -> Send | Failure:
        """A way to make attempts that raises nothing."""
        try:
            send = self.get(job.endpoint.type, getattr(job.endpoint, "provided_by", None)).prepare(job)
        except PluginUnusable as error:
            send = Failure.unsent(Code.UNREACHABLE, f"The gateway cannot call {job.name}. {error}")
        except InvalidInput as error:
            send = Failure.unsent(Code.INVALID_ARGUMENT, str(error), blame="caller")
        except SecretUnusable as error:
            send = Failure.unsent(Code.UPSTREAM_AUTH, f"{job.name} was not called. {error}")
        except Exception as error:
            send = replace(self._crashed(job, error), sent=False)
        return self._redacted(send) if isinstance(send, Failure) else partial(self._attempt, job, send)

    async def probe(self, job: Job) -> Failure | None:
        try:
            answer = await self._without_task(job, self.get(job.endpoint.type).probe(job))
        except ReachError as error:
            return Failure.unsent(Code.FORBIDDEN, str(error))
        return answer if isinstance(answer, Failure) else None

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        """Raises a `ReachError` for a source that is unsound, or whose plug-in cannot be used."""
        _, endpoint_type = installed().importer_for(source.type)
        return await self._without_task(job, self.get(endpoint_type).describe(source, job))

    async def close(self) -> None:
        async with contextlib.AsyncExitStack() as stack:  # each is closed, even if another raises
            stack.push_async_callback(self._context.sender.close)
            for each in self._built.values():
                stack.push_async_callback(each.close)

    async def _attempt(self, job: Job, send: Send) -> RawResult | Failure:
        answer = None
        try:
            answer = await send()
            if isinstance(answer, Failure):
                return self._redacted(answer)
            if len(answer.body) > limits.RESULT_BYTES:
                return Failure.too_large(job.name)
            await reserve(len(answer.body))  # for a connector that did not as it read
            return self._redacted_result(answer) if self.secrets.has_values else answer
        except NoRoom:
            return Failure.no_room(job)
        except TooLarge:
            return Failure.too_large(job.name)
        except Exception as error:
            return self._crashed(job, error)
        finally:
            if not isinstance(answer, RawResult):
                release()  # a retry waits for a permit, and the permits may all be with calls that wait for memory

    async def _without_task(self, job: Job, work: Awaitable[T]) -> T | Failure:
        try:
            with self.memory_for(job):
                async with asyncio.timeout(job.call.timeout_s):
                    answer = await or_failure(work)
        except TimeoutError:
            return Failure(Code.DEADLINE, f"{job.name} gave no answer in {job.call.timeout_s:g} s.")
        except httpx.InvalidURL as error:
            answer = Failure.unsent(Code.UNREACHABLE, f"The URL of {job.name} cannot be used: {error}.")
        except ReachError as error:
            error.args = (self.secrets.redact_text(str(error)),)
            raise
        except Exception as error:
            return self._crashed(job, error)
        return self._redacted(answer) if isinstance(answer, Failure) else answer

    def _redacted(self, failure: Failure) -> Failure:
        return replace(failure, message=self.secrets.redact_text(failure.message))

    def _redacted_result(self, raw: RawResult) -> RawResult:
        redact, response = self.secrets.redact_text, raw.response
        if response and self.secrets.redact(said := wire.dump_json(response)) != said:
            response = ResponseInfo.model_validate(_with_texts(response.model_dump(), redact))
        return replace(
            raw, body=self.secrets.redact(raw.body), content_type=redact(raw.content_type), response=response
        )

    def _crashed(self, job: Job, error: Exception) -> Failure:
        # A library's exception may quote a URL or a header, so it is not left to the logger to print.
        trace = self.secrets.redact_text("".join(traceback.format_exception(error)))
        log.error("connector_failed", capability=job.name, task_id=job.call.task_id, traceback=trace)
        return Failure(Code.INTERNAL_ERROR, f"Calling {job.name} raised {type(error).__name__}.", blame="neither")


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
