"""The connector for command-line tools. A task's arguments become the command's words and its standard input."""

import asyncio
import io
import re
from collections.abc import Mapping
from typing import Any

from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.command.processes import Processes, launch_for, locate
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send, or_failure
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.command import PLACEHOLDER, CommandEndpoint, Meaning, Switch, fields_in
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.memory import NoRoom, reserve

#: Linux takes no single word of 128 KB.
WORDS_BYTES = 100 * limits.KB
#: An option, an option of `vim`, `less` or `tail`, and a file of further options.
_OPTION_STARTS = ("-", "+", "@")


class CommandConnector(Connector[CommandEndpoint]):
    def __init__(self, context: ConnectorContext) -> None:
        super().__init__(context)
        self._processes = Processes()

    def prepare(self, job: Job[CommandEndpoint]) -> Send:
        argv, stdin = command_line(job.endpoint, job.call.arguments)
        return lambda: or_failure(self._run(job, argv, stdin))

    async def probe(self, job: Job[CommandEndpoint]) -> None:
        """Nothing is run, since no way of running an unknown program is sure to have no effect."""
        locate(launch_for(job, [str(job.endpoint.argv[0])], self.secrets), job.name)

    async def close(self) -> None:
        await self._processes.close()

    async def _run(self, job: Job[CommandEndpoint], argv: list[str], stdin: bytes) -> RawResult | Failure:
        endpoint = job.endpoint
        async with self._processes.running(launch_for(job, argv, self.secrets), job.name) as child:
            child.write(stdin)
            child.end_input()
            output, size = await _output(child.stdout)
            if size > limits.RESULT_BYTES:
                message = f"{job.name} was stopped after {limits.RESULT_BYTES // limits.MB} MB of output; ask for less."
                return Failure(Code.TOO_LARGE, message, conclusive=job.capability.access == "read", blame="caller")
        code = child.exit_code or 0
        meaning = (endpoint.exit_codes or {}).get(code, None if code else "ok")
        if meaning == "ok":
            return Failure.no_room(job) if output is None else RawResult(output, endpoint.content_type)
        if meaning == "empty":
            return RawResult(b"", endpoint.content_type)
        return _failure(job, code, meaning, f"{job.name} {child.describe_exit(self.secrets)}")


async def _output(stdout: asyncio.StreamReader) -> tuple[bytes | None, int]:
    """The output and its size. With no memory for it, it is read and dropped, so that the command can still finish."""
    output, size = io.BytesIO(), 0
    while size <= limits.RESULT_BYTES and (piece := await stdout.read(64 * limits.KB)):
        size += len(piece)
        if not output.closed:
            try:
                await reserve(size)
                output.write(piece)
            except NoRoom:
                output.close()
    return None if output.closed else output.getvalue(), size


def _failure(job: Job, exit_code: int, meaning: Meaning | None, message: str) -> Failure:
    if meaning == "temporary":
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, transient=True)
    if meaning:
        code = Code.INVALID_ARGUMENT if meaning == "invalid_argument" else Code.UPSTREAM_ERROR
        return Failure(code, message, conclusive=True, blame="caller")
    # Unless the operator says what a code means, it does not tell how far a write got, or whose fault it was.
    reads = job.capability.access == "read"
    return Failure(Code.UPSTREAM_ERROR, message, conclusive=reads, blame="tool" if exit_code < 0 else "neither")


def command_line(endpoint: CommandEndpoint, arguments: Mapping[str, Any]) -> tuple[list[str], bytes]:
    """Raises `InvalidInput` for an argument that is missing, has no place, or could be read as an option."""
    given = {name: value for name, value in arguments.items() if value is not None}
    argv: list[str] = []
    placed = {endpoint.stdin}
    for item in endpoint.argv:
        if isinstance(item, Switch):
            placed.add(item.when)
            if not isinstance(given.get(item.when, False), bool):
                raise InvalidInput(f'"{item.when}" must be true or false.')
            argv += [item.flag] if given.get(item.when) else []
            continue
        templates = item if isinstance(item, list) else [item]
        names = [name for template in templates for name in fields_in(template)]
        placed.update(names)
        if isinstance(item, list) and all(given.get(name, []) == [] for name in names):
            continue
        if missing := [name for name in names if name not in given]:
            raise InvalidInput(f'The command needs the argument "{missing[0]}".')
        for template in templates:
            argv += _words(template, given, endpoint.allow_dash or [])
    if unplaced := [name for name in given if name not in placed]:
        raise InvalidInput(f'The command has no place for the argument "{unplaced[0]}".')
    if sum(len(word.encode()) + 9 for word in argv) > WORDS_BYTES:  # with its pointer and terminator
        raise InvalidInput(f"The command's words are over the limit of {WORDS_BYTES // limits.KB} KB.")
    return argv, wire.written(given.get(endpoint.stdin or "", "")).encode()


def _words(template: str, given: Mapping[str, Any], allow_dash: list[str]) -> list[str]:
    """One word, or one for each item where the template's only argument is a list."""
    names = fields_in(template)
    if len(names) == 1 and isinstance(items := given[names[0]], list):
        return [_word(template, {names[0]: item}, allow_dash) for item in items]
    return [_word(template, given, allow_dash)]


def _word(template: str, given: Mapping[str, Any], allow_dash: list[str]) -> str:
    def fill(found: re.Match[str]) -> str:
        if "\0" in (text := found["literal"] or wire.written(given[found["name"]])):
            raise InvalidInput(f'"{found["name"]}" holds a NUL character, which a command cannot be given.')
        return text

    word = PLACEHOLDER.sub(fill, template)
    guarded = [name for name in fields_in(template) if name not in allow_dash]
    if guarded and word.startswith(_OPTION_STARTS):
        if not template.startswith(_OPTION_STARTS):
            raise InvalidInput(f'"{guarded[0]}" must not start with "{word[0]}": it could be read as an option.')
        if word == PLACEHOLDER.sub("", template) and "=" not in word:
            raise InvalidInput(f'"{guarded[0]}" must not be empty: {word} would take the next word as its value.')
    return word
