"""The connector for command-line tools."""

import asyncio

from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.command.command_line import command_line
from agent_reach.gateway.outbound.connectors.command.processes import Launch, Processes, launch_for, locate
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send, or_failure
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.command import CommandEndpoint, Meaning
from agent_reach.shared.contracts.outcome import Code


class CommandConnector(Connector[CommandEndpoint]):
    def __init__(self, context: ConnectorContext) -> None:
        super().__init__(context)
        self._processes = Processes()

    def prepare(self, job: Job[CommandEndpoint]) -> Send:
        argv, stdin = command_line(job.endpoint, job.call.arguments)
        return lambda: or_failure(self._run(job, argv, stdin))

    async def probe(self, job: Job[CommandEndpoint]) -> None:
        """Nothing is run, since no way of running an unknown program is sure to have no effect."""
        locate(self._launch(job, [str(job.endpoint.argv[0])]), job.name)

    async def close(self) -> None:
        await self._processes.close()

    def _launch(self, job: Job[CommandEndpoint], argv: list[str]) -> Launch:
        return launch_for(job, argv, job.endpoint.env, job.endpoint.cwd, self.secrets)

    async def _run(self, job: Job[CommandEndpoint], argv: list[str], stdin: bytes) -> RawResult | Failure:
        endpoint = job.endpoint
        async with self._processes.running(self._launch(job, argv), job.name) as child:
            child.write(stdin)
            child.end_input()
            try:
                await child.stdout.readexactly(limits.RESULT_BYTES + 1)
            except asyncio.IncompleteReadError as whole:
                output = whole.partial
            else:
                message = f"{job.name} was stopped after {limits.RESULT_BYTES // limits.MB} MB of output; ask for less."
                return Failure(Code.TOO_LARGE, message, conclusive=job.capability.access == "read", blame="caller")
        code = child.exit_code or 0
        meaning = (endpoint.exit_codes or {}).get(code, None if code else "ok")
        if meaning in ("ok", "empty"):
            return RawResult(output if meaning == "ok" else b"", endpoint.content_type)
        return _failure(job, code, meaning, f"{job.name} {child.describe_exit(self.secrets)}")


def _failure(job: Job, exit_code: int, meaning: Meaning | None, message: str) -> Failure:
    if meaning == "temporary":
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, transient=True)
    if meaning:
        code = Code.INVALID_ARGUMENT if meaning == "invalid_argument" else Code.UPSTREAM_ERROR
        return Failure(code, message, conclusive=True, blame="caller")
    # Unless the operator says what a code means, it does not tell how far a write got, or whose fault it was.
    reads = job.capability.access == "read"
    return Failure(Code.UPSTREAM_ERROR, message, conclusive=reads, blame="tool" if exit_code < 0 else "neither")
