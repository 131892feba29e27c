"""The connector for GraphQL servers."""

from typing import Any

import httpx
from graphql import get_introspection_query

from agent_reach.gateway.outbound.connectors.answers.reading import read_answer
from agent_reach.gateway.outbound.connectors.base import Connector
from agent_reach.gateway.outbound.connectors.interface import EXCERPT_CHARS, Blame, Failure, Job, RawResult, Send
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.graphql import GraphqlEndpoint, signature_of
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.parsing.large_json import check_parsed_size
from agent_reach.shared.text.prompt_block import one_line

_HEADERS = {"Content-Type": "application/json", "Accept": "application/graphql-response+json, application/json"}
_SCHEMA_FILES = (".graphql", ".graphqls", ".gql", ".json")
_ERRORS_SHOWN = 5
#: The specification has no error codes. These are the ones with which servers commonly refuse a request.
_REFUSALS: dict[str, tuple[Code, Blame]] = {
    **dict.fromkeys(("UNAUTHENTICATED", "UNAUTHORIZED", "FORBIDDEN"), (Code.UPSTREAM_AUTH, "neither")),
    **dict.fromkeys(("RATE_LIMITED", "THROTTLED"), (Code.RATE_LIMITED, "neither")),
    **dict.fromkeys(("BAD_USER_INPUT", "BAD_REQUEST", "NOT_FOUND"), (Code.UPSTREAM_ERROR, "caller")),
}


class GraphqlConnector(Connector[GraphqlEndpoint]):
    def prepare(self, job: Job[GraphqlEndpoint]) -> Send:
        endpoint = job.endpoint
        # A server ignores a variable that the operation does not declare, and the caller would never know.
        if unknown := job.call.arguments.keys() - signature_of(endpoint.query).variables:
            raise InvalidInput(f'{job.name} has no variable "{min(unknown)}".')
        return self._post(job, endpoint.url, endpoint.headers, endpoint.query, job.call.arguments)

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        url = source.url or ""
        if source.base_url and httpx.URL(url).path.endswith(_SCHEMA_FILES):
            return await self.sender.send(job, httpx.Request("GET", url))
        return await self._post(job, url, None, get_introspection_query(), {})()

    async def probe(self, job: Job[GraphqlEndpoint]) -> RawResult | Failure:
        return await self._post(job, job.endpoint.url, job.endpoint.headers, "{__typename}", {})()

    def _post(self, job: Job, url: str, headers: dict[str, str] | None, query: str, variables: dict[str, Any]) -> Send:
        every = httpx.Headers(_HEADERS, encoding="utf-8")
        every.update(httpx.Headers(headers, encoding="utf-8"))
        body = wire.dump_json({"query": query, "variables": variables})
        send = self.sender.prepare(job, httpx.Request("POST", url, headers=every, content=body))

        async def attempt() -> RawResult | Failure:
            answer = await send()
            if isinstance(answer, Failure) or len(answer.body) > limits.RESULT_BYTES:
                return answer
            # Redacted before an error is shortened: half a secret is not recognised.
            return await read_answer(job, answer_in(self.secrets.redact(answer.body), job.name), self.secrets)

        return attempt


def answer_in(body: bytes, name: str) -> RawResult | Failure:
    check_parsed_size(body)
    try:
        reply = wire.parse_json(wire.exact_result(body))
    except InvalidInput:
        reply = None
    if not isinstance(reply, dict) or not (isinstance(reply.get("data"), dict) or reply.get("errors")):
        return Failure(Code.UPSTREAM_ERROR, f"{name} sent a reply that is not a GraphQL response.")
    data = reply["data"] if isinstance(reply.get("data"), dict) else {}
    result = next(iter(data.values())) if len(data) == 1 else data
    if listed := reply.get("errors"):
        listed = listed if isinstance(listed, list) else [listed]
        errors = [each if isinstance(each, dict) else {"message": each} for each in listed]
        if all(value is None for value in data.values()):
            return _failure(errors, name, executed="data" in reply)
        result = {"partial": True, "errors": _described(errors), "data": result}
    return RawResult.json(result)


def _failure(errors: list[dict[str, Any]], name: str, *, executed: bool) -> Failure:
    message = f"{name} answered with an error: {one_line('; '.join(_described(errors)), EXCERPT_CHARS).rstrip('.')}."
    codes = [_code(error) for error in errors]
    depth = max(len(_path(error)) for error in errors)
    if all(code in _REFUSALS for code in codes):
        code, blame = _REFUSALS[codes[0]]
        # An error below the top field arose in reading the result, after a mutation had run.
        return Failure(code, message, conclusive=depth <= 1, transient=code == Code.RATE_LIMITED, blame=blame)
    if any(code.startswith("INTERNAL") for code in codes):
        return Failure(Code.UPSTREAM_ERROR, message)
    if not executed and not depth:
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, blame="caller")
    return Failure(Code.UPSTREAM_ERROR, message, blame="neither")


def _described(errors: list[dict[str, Any]]) -> list[str]:
    lines = []
    for error in errors[:_ERRORS_SHOWN]:
        notes = ", ".join(filter(None, [_code(error), ".".join(map(str, _path(error)))]))
        lines.append(one_line(str(error.get("message")), EXCERPT_CHARS) + (f" ({notes})" if notes else ""))
    return lines + ([f"and {len(errors) - len(lines)} more"] if len(errors) > len(lines) else [])


def _code(error: dict[str, Any]) -> str:
    extensions = error.get("extensions")
    stated = extensions.get("code") if isinstance(extensions, dict) else None
    return str(stated or error.get("type") or "").upper()


def _path(error: dict[str, Any]) -> list[Any]:
    return path if isinstance(path := error.get("path"), list) else []
